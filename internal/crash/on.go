//go:build faults

package crash

import (
	"os"
	"strconv"
	"sync"
	"syscall"
)

var mu sync.Mutex

// Point counts down, and at zero ends the process with SIGKILL.
func Point(name string) {
	mu.Lock()
	defer mu.Unlock()
	path := os.Getenv(FileVariable)
	text, _ := os.ReadFile(path)
	switch left, _ := strconv.Atoi(string(text)); {
	case left > 1:
		_ = os.WriteFile(path, []byte(strconv.Itoa(left-1)), 0o600)
	case left == 1:
		_ = os.WriteFile(path, []byte(name), 0o600)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
