//go:build linux

package control

import (
	"context"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// locks makes the changes of one sandbox's status take turns. So a record that is
// between two states while its lock is free was abandoned there.
type locks struct {
	mu   sync.Mutex
	held map[string]chan struct{} // closed on release

	// In a cluster each lock is a lease too, which keeps the other replicas out.
	leases *store.Store
	ctx    context.Context // ends the tries at giving up a lease
}

// local takes this server's lock if it is free. Otherwise it returns what to wait for.
func (l *locks) local(id string) (unlock func(), busy <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if busy, ok := l.held[id]; ok {
		return nil, busy
	}
	released := make(chan struct{})
	l.held[id] = released
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, id)
		close(released)
	}, nil
}

func (l *locks) lease(ids ...string) (bool, error) {
	if l.leases == nil {
		return true, nil
	}
	held, err := l.leases.Lease(context.WithoutCancel(l.ctx), ids...)
	return held == len(ids), err
}

// unlocker gives up leases, and only then the local locks. It may be called more than once.
func (l *locks) unlocker(ids []string, locals ...func()) func() {
	finish := func() {
		for _, unlock := range locals {
			unlock()
		}
	}
	return sync.OnceFunc(func() {
		if l.leases == nil || l.leases.Release(context.WithoutCancel(l.ctx), ids...) == nil {
			finish()
			return
		}
		go func() {
			defer finish()
			for delay(l.ctx, time.Second) == nil && l.leases.Release(l.ctx, ids...) != nil {
			}
		}()
	})
}

// try takes some locks if all are free. Otherwise unlock is nil.
func (l *locks) try(ids ...string) (unlock func(), _ error) {
	var locals []func()
	for _, id := range ids {
		one, _ := l.local(id)
		if one == nil {
			for _, taken := range locals {
				taken()
			}
			return nil, nil
		}
		locals = append(locals, one)
	}
	unlock = l.unlocker(ids, locals...)
	if got, err := l.lease(ids...); !got {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// take waits for a lock.
func (l *locks) take(ctx context.Context, id string) (unlock func(), err error) {
	local, busy := l.local(id)
	for ; local == nil; local, busy = l.local(id) {
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	unlock = l.unlocker([]string{id}, local)
	for rest := 2 * time.Millisecond; err == nil; rest = min(2*rest, 100*time.Millisecond) {
		var got bool
		if got, err = l.lease(id); got {
			return unlock, nil
		} else if err == nil {
			err = delay(ctx, rest)
		}
	}
	unlock()
	return nil, err
}

// meanwhile has act run under a sandbox's lock in the background, if that is free now. Whoever calls it will again.
func (c *Control) meanwhile(id string, act func()) {
	c.workers.Go(func() {
		if unlock, _ := c.locks.try(id); unlock != nil {
			defer unlock()
			act()
		}
	})
}

// hold locks a sandbox, whoever owns it, and returns its record as it then is.
func (c *Control) hold(ctx context.Context, id string) (sb *store.Sandbox, unlock func(), err error) {
	if unlock, err = c.locks.take(ctx, id); err != nil {
		return nil, nil, err
	}
	if sb, err = c.store.AnySandbox(ctx, id); err != nil {
		unlock()
		return nil, nil, missing(id, err)
	}
	return sb, unlock, nil
}

// holdOwn is hold for a request.
func (c *Control) holdOwn(ctx context.Context, owner, id string) (sb *store.Sandbox, unlock func(), err error) {
	if _, err := c.record(ctx, owner, id); err != nil {
		return nil, nil, err
	}
	return c.hold(ctx, id)
}

// change runs act on an owner's sandbox under its lock, and describes the result.
func (c *Control) change(ctx context.Context, owner, id string, act func(*store.Sandbox) (*store.Sandbox, error)) (api.Sandbox, error) {
	sb, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	return c.viewOf(act(sb))
}
