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

// restoresAtOnce allows, on KVM, for a restore's waiting. An emulated one only computes, and so do the first
// command that follows it and the next monitor's start. Guests that share a core spoil each other's caches.
func restoresAtOnce(monitor vmm.Info) int {
	if monitor.Emulated {
		return max(1, runtime.NumCPU()/2)
	}
	return 2 * runtime.NumCPU()
}

// queue waits for a turn to restore a template.
func (h *Host) queue(ctx context.Context, t *template) (endTurn func(), _ error) {
	count := func(change int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		t.queued += change
	}
	count(1)
	defer count(-1)
	return takeTurn(ctx, h.restores, longestTurn)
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
