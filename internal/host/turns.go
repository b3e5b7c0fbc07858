//go:build linux

package host

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// longestTurn is many times what a restore takes. It keeps a guest that stalls from holding up others.
const longestTurn = 5 * time.Second

// restoresAtOnce allows, on KVM, for a restore's waiting. An emulated one only computes, and a guest that
// waits for a core pays for its timer's ticks meanwhile.
func restoresAtOnce(monitor vmm.Info) int {
	if monitor.Emulated {
		return runtime.NumCPU()
	}
	return 2 * runtime.NumCPU()
}

// takeTurn waits for a place in a semaphore, and holds that until end is called, or for longest.
func takeTurn(ctx context.Context, turns chan struct{}, longest time.Duration) (end func(), _ error) {
	release, err := acquire(ctx, turns)
	if err != nil {
		return nil, err
	}
	release = sync.OnceFunc(release)
	overdue := time.AfterFunc(longest, release)
	return func() {
		overdue.Stop()
		release()
	}, nil
}
