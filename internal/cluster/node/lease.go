//go:build linux

package node

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A host may run sandboxes only while it has a lease. That counts from a moment on its own clock that
// came before the database last noted it as heard, and is shorter than the silence after which it is
// given up on. So however late a message is, its sandboxes stand still before they can start elsewhere.
type lease struct {
	From Stamp
	For  time.Duration
}

// Stamp is a time since the host's machine booted, which is never set and goes on while that is suspended.
type Stamp time.Duration

func now() Stamp {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // every supported kernel has it
	return Stamp(t.Nano())
}

func (l lease) left() time.Duration {
	if since := time.Duration(now() - l.From); since >= 0 {
		return l.For - since
	}
	return 0 // it is from before a reboot
}

func loadLease(dataDir string) (l lease) {
	text, _ := os.ReadFile(filepath.Join(dataDir, leaseFile))
	_ = json.Unmarshal(text, &l) // or it waits for the next
	return l
}

func (n *Node) leased() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.lease.left() > 0
}

// renew takes a lease if it is longer. The file, which lets sandboxes run on through a restart of the daemon, needs no sync.
func (n *Node) renew(l lease) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.left() <= max(0, n.lease.left()) {
		return nil
	}
	n.lease = l
	text, _ := json.Marshal(l) // numbers always encode
	_ = os.WriteFile(filepath.Join(n.host.DataDir, leaseFile), text, 0o600)
	return n.host.Lease(time.Now().Add(l.left()))
}

func (n *Node) keepLease(ctx context.Context, timeout time.Duration) {
	alone := time.NewTimer(timeout)
	defer alone.Stop()
	for was := n.leased(); ; {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-alone.C:
			n.log.Warn("no replica calls this host; check that they can reach it, and if it has been removed, stop it or start it with --join and --token")
		case <-ctx.Done():
			return
		}
		is := n.leased()
		if is {
			alone.Reset(timeout / 4)
		}
		if n.host.StandStill(ctx, !is); is && !was {
			n.log.Info("in touch with the cluster")
		} else if was && !is {
			n.log.Warn("no replica has been heard from, so sandboxes stand still until one is")
		}
		was = is
	}
}
