//go:build linux

package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// maxTries is how many hosts may refuse one thing.
	maxTries = 4
	// A VM may be placed on another host than was prepared for it. A create can wait only so long for that;
	// a fork or a resume would have to begin again.
	createWait = 30 * time.Second
	resumeWait = 10 * time.Minute
	widenEvery = 2 * time.Second
	// JudgeHosts is the most that one batch is prepared on at first. stragglerWait is how long it waits for the rest, once one is ready.
	JudgeHosts    = 16
	stragglerWait = 10 * time.Second
)

func (f *Fleet) demandOf(t host.Template) store.Demand {
	d := store.Demand{Placement: t.Where, VCPUs: t.VCPUs, MemMiB: t.MemMiB, Quiet: f.quiet(), Ready: t.Key(), Copy: t.Saved}
	if t.Saved == "" && image.IsUsers(t.Image) {
		d.Copy = t.Image
	} else if !t.Cold {
		d.MemoryOf = t.Saved
	}
	return d
}

// elsewhere reports whether another host might not refuse as one has.
func elsewhere(err error) bool {
	return slices.Contains([]api.Reason{api.ReasonNoCapacity, api.ReasonDiskFull}, api.ReasonOf(err)) || Unreachable(err)
}

// onBest has the best host for a demand do something, or the next if that refuses.
func onBest[R any](ctx context.Context, f *Fleet, d store.Demand, do func(*store.Choice) (R, error)) (result R, _ error) {
	choices, err := f.store.Choose(ctx, d, maxTries)
	if err == nil && len(choices) == 0 {
		err = f.noHost(ctx, d)
	}
	for _, c := range choices {
		if err = f.answers(ctx, peerOf(&c.Host)); err == nil {
			result, err = do(c)
		}
		if !elsewhere(err) {
			break
		}
	}
	return result, repeatable(err)
}

// noHost says which part of a demand no host meets.
func (f *Fleet) noHost(ctx context.Context, d store.Demand) error {
	hosts, err := f.store.Hosts(ctx)
	machine, _, factsErr := f.store.StoredFacts(ctx, d.MemoryOf)
	if err := cmp.Or(err, factsErr); err != nil {
		return err
	}
	keep := func(fits func(*store.Host) bool) bool {
		hosts = slices.DeleteFunc(hosts, func(h *store.Host) bool { return !fits(h) })
		return len(hosts) > 0
	}
	why := fmt.Sprintf("no host has room for a sandbox of %d MiB; destroy one, choose a smaller shape, or add a host", d.MemMiB)
	switch {
	case !keep(func(h *store.Host) bool { return d.HostID == "" || h.ID == d.HostID }):
		if d.HostID != "" {
			return NoHost(d.HostID)
		}
		why = "no host has joined the cluster; add one with `mayfly host`"
	case !keep(func(h *store.Host) bool { return hasLabels(h, d.NodeSelector) }):
		why = "no host has the labels that node_selector asks for"
	case !keep(func(h *store.Host) bool { return machine == "" || h.CPUs == 0 || slices.Contains(h.Machines, machine) }):
		return api.Errorf(api.ReasonUnrestorable, "the saved memory needs %s, which no host that it may run on has; it is left as it is, and a resume, create or rollback with cold_boot starts from its disk instead", machine)
	case !keep(func(h *store.Host) bool { return !h.Lost && !h.Draining && !h.Leaving && h.CPUs > 0 }):
		which := "every host that it may run on"
		if d.HostID != "" {
			which = "the host " + d.HostID
		}
		why = which + " is draining, dead or still starting"
	}
	return api.Errorf(api.ReasonNoCapacity, "no capacity: %s", why)
}

func hasLabels(h *store.Host, selector map[string]string) bool {
	for key, value := range selector {
		if has, ok := h.Labels[key]; !ok || has != value {
			return false
		}
	}
	return true
}

// NoHost is the answer about one that has not joined.
func NoHost(id string) error {
	return api.Errorf(api.ReasonNotFound, "no host has the id %.64q; list them to find it", id)
}

// CheckRoom refuses more sandboxes than all the hosts could take. Each looks at its own disk when it is asked to use that.
func (f *Fleet) CheckRoom(ctx context.Context, count, memMiB int) error {
	if count == 0 {
		return nil
	}
	room, err := f.store.Room(ctx, memMiB)
	if err == nil && count > room {
		err = api.Errorf(api.ReasonNoCapacity, "no capacity: the hosts have room for %d more sandboxes of %d MiB, not %d; ask for fewer, destroy some, or add a host", room, memMiB, count)
	}
	return err
}

// HasRoom reports whether a host other than its own could take a running sandbox, memory and all.
func (f *Fleet) HasRoom(ctx context.Context, sb *store.Sandbox, from *store.Host) (bool, error) {
	const few = 64
	others, err := f.store.Choose(ctx, store.Demand{Placement: api.Placement{NodeSelector: sb.NodeSelector}, Not: []string{from.ID}, MemMiB: sb.MemMiB, Quiet: f.quiet()}, few)
	return slices.ContainsFunc(others, func(c *store.Choice) bool {
		return c.Silence < f.quiet() && len(from.Machines) > 0 && slices.Contains(c.Machines, from.Machines[0])
	}), err
}

// Prepare makes a template ready on the host that would now be chosen for it.
func (f *Fleet) Prepare(ctx context.Context, t host.Template, wait time.Duration) error {
	d, deadline := f.demandOf(t), time.Now().Add(wait)
	best, err := f.store.Choose(ctx, d, 1)
	if err != nil || (len(best) > 0 && best[0].IsReady) {
		return err
	}
	if len(best) == 0 && t.Saved == "" { // there may be room by the time that it is asked for
		d.MemMiB = 0
	}
	return errorOf(onBest(ctx, f, d, func(c *store.Choice) (node.None, error) { return node.None{}, f.prepareOn(ctx, c, t, deadline) }))
}

func (f *Fleet) prepareOn(ctx context.Context, c *store.Choice, t host.Template, deadline time.Time) error {
	err := f.supply(ctx, c, f.demandOf(t).Copy, time.Until(deadline))
	if err == nil {
		_, err = call(ctx, f, peerOf(&c.Host), node.Prepare, node.Waiting[host.Template]{Arg: t, Wait: time.Until(deadline)})
	}
	if err == nil && !t.Unpooled && !c.IsReady {
		err = f.store.NoteReady(ctx, c.ID, t.Key())
	}
	return err
}

// Expect warms a VM on the host that has just prepared a template.
func (f *Fleet) Expect(ctx context.Context, t host.Template) error {
	d := f.demandOf(t)
	d.MemMiB = 0
	return errorOf(onBest(ctx, f, d, func(c *store.Choice) (node.None, error) { return call(ctx, f, peerOf(&c.Host), node.Expect, t) }))
}

// Describe prepares a template of the judge's on several hosts at once, so that a batch is spread over them from its start.
func (f *Fleet) Describe(ctx context.Context, t host.Template, wait time.Duration) (host.Description, error) {
	d, deadline := f.demandOf(t), time.Now().Add(wait)
	d.MemMiB = 0
	choices, err := f.store.Choose(ctx, d, JudgeHosts)
	if err != nil || len(choices) == 0 {
		return host.Description{}, cmp.Or(err, f.noHost(ctx, d))
	}
	type outcome struct {
		node.Bench
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome, len(choices))
	for _, c := range choices {
		go func() {
			var o outcome
			if o.err = cmp.Or(f.answers(ctx, peerOf(&c.Host)), f.supply(ctx, c, d.Copy, wait)); o.err == nil {
				o.Bench, o.err = call(ctx, f, peerOf(&c.Host), node.Describe, node.Waiting[host.Template]{Arg: t, Wait: time.Until(deadline)})
			}
			if o.err == nil && !c.IsReady {
				o.err = f.store.NoteReady(ctx, c.ID, t.Key())
			}
			outcomes <- o
		}()
	}
	best := <-outcomes
	for range len(choices) - 1 {
		if best.err == nil {
			defer time.AfterFunc(stragglerWait, cancel).Stop()
		}
		if next := <-outcomes; best.err != nil && (next.err == nil || elsewhere(best.err)) {
			best = next
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.slowdown = cmp.Or(best.Slowdown, f.slowdown)
	return best.Description, repeatable(best.err)
}

// Slowdown follows Describe, and is that of one of its hosts. Each times programs by its own.
func (f *Fleet) Slowdown(context.Context, time.Duration) (float64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.slowdown, nil
}

// Start places a VM, and starts it there. If it fails, Stop must follow.
func (f *Fleet) Start(ctx context.Context, ref host.Ref, spec host.Spec) (started host.Started, refusal error) {
	d := f.demandOf(spec.Template)
	for range maxTries {
		c, err := f.store.Place(context.WithoutCancel(ctx), ref.ID, ref.Generation, d)
		switch {
		case errors.Is(err, store.ErrNotFound) && refusal == nil:
			return started, f.noHost(ctx, d)
		case errors.Is(err, store.ErrNotFound):
			return started, refusal
		case errors.Is(err, store.ErrInUse): // an earlier try may have started it, so that must first be known to be gone
			if _, refusal = f.Stop(ctx, ref, "did not start"); refusal != nil {
				return started, refusal
			}
			refusal = api.Errorf(api.ReasonUnavailable, "an earlier start of it is being undone; try again")
			continue
		case err != nil:
			return started, err
		}
		if started, err = f.startOn(ctx, c, ref, spec); err == nil {
			f.widen(ctx, c, spec.Template)
			return started, nil
		}
		if refusal = repeatable(err); !elsewhere(err) || api.ReasonOf(err) == api.ReasonGuestUnreachable {
			return started, refusal
		}
		if err := f.store.Unplace(ctx, &store.VM{SandboxID: ref.ID, Generation: ref.Generation, Host: c.ID}); err != nil {
			return started, err
		}
		d.Not = append(d.Not, c.ID)
	}
	return started, refusal
}

func (f *Fleet) startOn(ctx context.Context, c *store.Choice, ref host.Ref, spec host.Spec) (started host.Started, err error) {
	launch := node.Launch{Ref: ref, Spec: spec, Epoch: c.Epoch, Wait: createWait}
	if spec.Template.Unpooled {
		launch.Wait = resumeWait
	}
	if err = f.answers(ctx, peerOf(&c.Host)); err == nil && !c.IsReady {
		err = f.supply(ctx, c, f.demandOf(spec.Template).Copy, launch.Wait)
	}
	if err == nil {
		started, err = call(ctx, f, peerOf(&c.Host), node.Start, launch)
	}
	if started.Host = c.ID; err == nil && len(spec.Policy.Networks) > 0 {
		err = f.setMember(ctx, &store.VM{SandboxID: ref.ID, Generation: ref.Generation, Host: c.ID}, started.Address, spec.Policy)
	}
	return started, err
}

// widen has the least loaded host prepare a template, once the best that has it has a VM for each core.
func (f *Fleet) widen(ctx context.Context, c *store.Choice, t host.Template) {
	if t.Unpooled || c.VCPUs+t.VCPUs < c.CPUs || t.Where.HostID != "" {
		return
	}
	d := f.demandOf(t)
	key := d.Ready
	if known := f.census.Load(); known.live < 2 || known.ready[key] == known.live {
		return
	}
	if _, lately := f.widened.LoadOrStore(key, nil); lately {
		return
	}
	f.workers.Go(func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), widenEvery)
		defer time.AfterFunc(widenEvery, func() { f.widened.Delete(key) })
		defer cancel()
		d.Ready, d.Copy = "", ""
		if idlest, _ := f.store.Choose(ctx, d, 1); len(idlest) > 0 && !slices.Contains(idlest[0].Ready, key) {
			_ = f.prepareOn(ctx, idlest[0], t, time.Now()) // it goes on there, and its host reports it
		}
	})
}
