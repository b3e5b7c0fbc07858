//go:build linux

package network

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Lease lets sandboxes' packets through until a time, which may be earlier than the last
// one given. After that the kernel drops them, with or without a daemon, and the resolver
// and the proxy wait. Open takes over what is left of an earlier daemon's lease.
//
// A single machine needs none, and there it does nothing.
func (n *Network) Lease(until time.Time) error {
	if n.lease == nil {
		return nil
	}
	n.lease.renewing.Lock()
	defer n.lease.renewing.Unlock()
	n.lease.set(until)
	if err := n.firewall.Lease(until); err != nil {
		return fmt.Errorf("renew the network's lease: %w", err)
	}
	return nil
}

// lease holds back what the daemon itself sends for sandboxes. A nil one never ends.
type lease struct {
	renewing sync.Mutex // keeps it the same as the firewall's

	mu      sync.Mutex
	until   time.Time
	changed chan struct{} // closed when until is set
}

func newLease(until time.Time) *lease { return &lease{until: until, changed: make(chan struct{})} }

func (l *lease) set(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	l.until, l.changed = until, make(chan struct{})
}

// await returns once the lease is in force.
func (l *lease) await(ctx context.Context) error {
	for l != nil {
		l.mu.Lock()
		until, changed := l.until, l.changed
		l.mu.Unlock()
		if time.Now().Before(until) {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("the network's lease has ended: %w", ctx.Err())
		}
	}
	return nil
}
