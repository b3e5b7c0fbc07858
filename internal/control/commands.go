//go:build linux

package control

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// slot is a command that is running in a VM. Its id is that of its event, and of its managed process if it is one.
type slot struct {
	vm host.Ref
	id string
}

// commands counts those by account. It is not stored: guests know their managed processes, and
// nothing else outlives the server. In a cluster, those of an account that has a limit are leases too.
type commands struct {
	mu     sync.Mutex
	owners map[slot]string
	counts map[string]int64

	shared *store.Store
	leased sync.Map // of slots
}

func (s slot) lease() string { return fmt.Sprint("command ", s.vm.ID, " ", s.vm.Generation, " ", s.id) }

// take fails only for a limit, or the database. It reports whether the slot is new.
func (cs *commands) take(ctx context.Context, owner string, s slot, quotas api.Quotas) (bool, error) {
	limit, limited := quotas.Limit(api.QuotaCommands)
	if limited && cs.shared != nil {
		if before, err := cs.shared.LeaseOneOf(ctx, owner, s.lease(), limit); err != nil {
			return false, err
		} else if before >= limit {
			return false, store.ErrOverQuota(api.QuotaCommands, limit, float64(before), 1)
		}
		cs.leased.Store(s, nil)
		limited = false
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if _, taken := cs.owners[s]; taken {
		return false, nil
	}
	if limited && cs.counts[owner] >= limit {
		return false, store.ErrOverQuota(api.QuotaCommands, limit, float64(cs.counts[owner]), 1)
	}
	cs.owners[s] = owner
	cs.counts[owner]++
	return true, nil
}

func (cs *commands) free(s slot) {
	cs.mu.Lock()
	if owner, taken := cs.owners[s]; taken {
		delete(cs.owners, s)
		cs.counts[owner]--
	}
	cs.mu.Unlock()
	if _, leased := cs.leased.LoadAndDelete(s); leased {
		release := func() bool { return cs.shared.Release(context.Background(), s.lease()) == nil }
		for try := 0; !release() && try < 20; try++ { // each waits out much of an outage
		}
	}
}

// freeAll is for a VM that has gone, so that its owner need not wait for each call to find that out.
func (cs *commands) freeAll(vm host.Ref) {
	cs.mu.Lock()
	all := slices.DeleteFunc(slices.Collect(maps.Keys(cs.owners)), func(s slot) bool { return s.vm != vm })
	cs.mu.Unlock()
	for _, s := range all {
		cs.free(s)
	}
}

func (cs *commands) count(ctx context.Context, owner string) (count int64) {
	if cs.shared != nil {
		count, _ = cs.shared.Tally(ctx, owner) // or this replica's own will do
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return max(count, cs.counts[owner])
}

func (c *Control) takeSlot(ctx context.Context, owner string, kind api.EventKind, s slot) error {
	if !slices.Contains([]api.EventKind{api.EventCommand, api.EventProcess, api.EventShell, api.EventCode, api.EventSSH}, kind) {
		return nil
	}
	quotas, err := c.store.Quotas(ctx, owner)
	if err == nil {
		_, err = c.commands.take(ctx, owner, s, quotas)
	}
	return err
}

// watchProcess holds a managed process's slot until it exits, and completes its event.
func (c *Control) watchProcess(s slot, event store.Event) {
	defer c.commands.free(s)
	request := protocol.Request{Op: protocol.OpAwait, Upkeep: true, Process: &protocol.Process{ID: s.id, WaitMS: time.Hour.Milliseconds()}}
	for {
		reply, err := c.host.Call(c.ctx, s.vm, request, protocol.Streams{Budget: time.Hour + protocol.StallTimeout})
		if err == nil && reply.Process != nil && reply.Process.LeaderExited {
			c.noteExit(event, *reply.Process)
			return
		}
		if reason := api.ReasonOf(err); reason == api.ReasonConflict || reason == api.ReasonNotFound || !c.sleep(listenEvery) {
			return
		}
	}
}

func (c *Control) noteExit(event store.Event, p api.Process) {
	event.EventEnd = endOf(protocol.Reply{Process: &p}, nil)
	if p.FinishedAt != nil {
		event.DurationMS = new(api.Millis(max(0, p.FinishedAt.Sub(p.CreatedAt.Time))))
	}
	c.noteEvent(event)
}

// adoptProcesses takes up the managed processes that a VM already has. own says that they were
// started in this very sandbox, so that the ends of those that have exited belong in its timeline.
func (c *Control) adoptProcesses(sb *store.Sandbox, own bool) {
	c.workers.Go(func() {
		quotas, _ := c.store.Quotas(c.ctx, sb.Owner)
		if _, limited := quotas.Limit(api.QuotaCommands); !limited && !c.sleep(listenEvery) { // out of the way of its first command
			return
		}
		all, _ := listProcesses(func(request protocol.Request, streams protocol.Streams) (protocol.Reply, error) {
			request.Upkeep = true
			return c.host.Call(c.ctx, refOf(sb), request, streams)
		}) // an old agent has none
		var uncapped api.Quotas // they are running, so they count whatever the limit
		if _, limited := quotas.Limit(api.QuotaCommands); limited {
			uncapped = api.Quotas{api.QuotaCommands: math.MaxInt64}
		}
		for _, p := range all {
			// Its arguments might have values of its own env, which is not known here.
			event, s := c.eventOf(sb, deed{kind: api.EventProcess, ref: word(p.ID), text: p.Cmd}), slot{refOf(sb), word(p.ID)}
			if p.LeaderExited {
				if own {
					c.noteExit(event, p)
				}
			} else if added, _ := c.commands.take(c.ctx, sb.Owner, s, uncapped); added {
				c.noteEvent(event)
				c.workers.Go(func() { c.watchProcess(s, event) })
			}
		}
	})
}
