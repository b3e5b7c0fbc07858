//go:build linux

package agent

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// heapLimit is the size at which the agent collects garbage.
	heapLimit = 20 << 20

	agentTimerSlack  = 20 * time.Millisecond
	normalTimerSlack = 50 * time.Microsecond
)

// quietenRuntime stops Go's runtime from waking up for nothing, which is dear in a VM.
func quietenRuntime() error {
	// With a percentage set, Go also collects every two minutes.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(heapLimit)
	// While any goroutine runs, Go's monitor thread polls every 20 µs. Emulated,
	// a poll takes several times that. New threads inherit the slack.
	threads, err := os.ReadDir("/proc/self/task")
	if err != nil {
		return err
	}
	for _, thread := range threads {
		err := os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", strconv.AppendInt(nil, agentTimerSlack.Nanoseconds(), 10), 0)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// withNormalTimers runs fork so that its child does not inherit the agent's slack.
func withNormalTimers(fork func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(normalTimerSlack), 0, 0, 0) // it cannot fail
	fork()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(agentTimerSlack), 0, 0, 0)
}
