//go:build linux

package agent

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// sleep is whether the guest has been readied for a capture. Its commands stay
// frozen in every copy until that copy has its own clock and randomness, however
// long it waits in a pool.
type sleep struct {
	sync.Mutex // held throughout, so that a wake cannot overtake a slow quiesce
	asleep     bool
}

func (a *agent) quiesce(call *protocol.Call) (reply protocol.Reply, _ error) {
	a.sleep.Lock()
	defer a.sleep.Unlock()
	if !a.sleep.asleep {
		a.sleep.asleep = true
		a.runPrePauseHooks()
		a.cgroups.freeze()
	}
	// Memory has all that is unwritten, but a cold boot gets only the disk.
	synced := make(chan bool, 1)
	go func() { synced <- unix.Syncfs(a.disk) == nil }()
	select {
	case reply.Synced = <-synced:
	case <-time.After(time.Duration(call.Request.SyncMS) * time.Millisecond):
	}
	return reply, nil
}

// wake is for the original, whose clock stood still during the capture.
func (a *agent) wake(call *protocol.Call) (protocol.Reply, error) {
	err := setClock(call.Request.UnixNano)
	a.rise()
	return protocol.Reply{}, err
}

func (a *agent) rise() {
	a.sleep.Lock()
	defer a.sleep.Unlock()
	if a.sleep.asleep {
		a.sleep.asleep = false
		a.cgroups.thaw()
		a.runPostResumeHooks()
	}
}
