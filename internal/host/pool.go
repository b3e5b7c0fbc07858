//go:build linux

package host

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	// A VM that is warming yields the CPU to those that serve sandboxes.
	warmingWeight = 5
	normalWeight  = 100

	// A pool grows by one each time a create finds it empty, and shrinks by one
	// after each shrinkAfter without that. Its last VM goes after drainAfter unused.
	shrinkAfter = time.Minute
	drainAfter  = 10 * time.Minute
	// poolTick is how often pools are looked at unprompted, and retried after a failure.
	poolTick = 5 * time.Second
	// refillDelay keeps the start of a monitor, which no cgroup's weight holds back, out of the way of
	// a create's commit and its first command.
	refillDelay = 50 * time.Millisecond

	userWarmTimeout = 20 * time.Second
)

// pool holds VMs of one template that are restored, warmed and idle. A VM leaves
// it once, and never returns. Host.mu guards it.
type pool struct {
	idle    []*vm
	warming int
	// queued counts the creates that have missed it, and wait for a turn. They need the cores more than it does.
	queued int

	floor, demand     int
	lastMiss, lastUse time.Time
	holdOff           time.Time // no warming before this
}

func (p *pool) target() int { return max(p.floor, p.demand) }

func (p *pool) hungry(now time.Time) bool {
	return len(p.idle)+p.warming < p.target() && p.queued == 0 && now.After(p.holdOff)
}

func (p *pool) drop(v *vm) {
	p.idle = slices.DeleteFunc(p.idle, func(other *vm) bool { return other == v })
	v.pooledIn = nil
}

// decay lowers the demand that has not been seen again.
func (p *pool) decay(now time.Time) {
	if (p.demand > 1 && now.Sub(p.lastMiss) > shrinkAfter) || (p.demand == 1 && now.Sub(p.lastUse) > drainAfter) {
		p.demand--
		p.lastMiss = now
	}
}

// takePooled returns an idle VM, or notes the miss and returns nil.
func (h *Host) takePooled(t *template) *vm {
	h.mu.Lock()
	defer h.mu.Unlock()
	t.lastUse = time.Now()
	if len(t.idle) > 0 {
		v := t.idle[0]
		t.drop(v)
		return v
	}
	if t.pooled() {
		t.demand, t.lastMiss = min(t.target()+1, h.PoolMax), t.lastUse
	}
	return nil
}

// Expect has a VM of a prepared template warmed, for a create that is likely to come.
func (h *Host) Expect(_ context.Context, spec Template) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if t := h.templates[digest(spec)]; t != nil {
		t.demand, t.lastUse = min(max(t.demand, 1), h.PoolMax), time.Now()
	}
	h.pokePool()
	return nil
}

// takeSpare removes a VM from the pool that was used longest ago, among those
// that spare accepts. The caller holds h.mu, and must discard the VM.
func (h *Host) takeSpare(spare func(*template) bool) *vm {
	var from *template
	for _, t := range h.templates {
		if len(t.idle) > 0 && spare(t) && (from == nil || t.lastUse.Before(from.lastUse)) {
			from = t
		}
	}
	if from == nil {
		return nil
	}
	v := from.idle[0]
	from.drop(v)
	return v
}

func (h *Host) pokePool() {
	for _, wake := range []chan struct{}{h.wakePool, h.wakeStandbys} {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

func (h *Host) tendPools() {
	ticker := time.NewTicker(poolTick)
	defer ticker.Stop()
	for {
		select {
		case <-h.wakePool:
		case <-ticker.C:
		case <-h.ctx.Done():
			return
		}
		if surplus := h.balance(time.Now()); surplus != nil {
			h.discard(surplus) // which pokes the pool again
		}
	}
}

// balance starts warming the VMs that pools lack, and returns one that is surplus.
func (h *Host) balance(now time.Time) (surplus *vm) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var pooled, warming int
	var hungry *template // the most recently used of those below their target
	for _, t := range h.templates {
		t.decay(now)
		pooled, warming = pooled+len(t.idle), warming+t.warming
		if t.ready() != nil && t.hungry(now) && (hungry == nil || t.lastUse.After(hungry.lastUse)) {
			hungry = t
		}
	}
	if v := h.takeSpare(func(t *template) bool { return len(t.idle) > t.target() }); v != nil || hungry == nil {
		return v
	}
	if pooled+warming >= h.PoolMax {
		return h.takeSpare(func(t *template) bool { return len(t.idle) > t.floor && t.lastUse.Before(hungry.lastUse) })
	}
	if b := hungry.ready(); warming < max(1, runtime.NumCPU()/2) && h.background(func() { h.fill(hungry, b) }) {
		hungry.warming++
		h.pokePool()
	}
	return nil
}

// fill adds one VM to a pool.
func (h *Host) fill(t *template, b *base) {
	defer h.pokePool()
	began := time.Now()
	v, err := h.warmed(t, b)
	if err != nil && h.ctx.Err() == nil && api.ReasonOf(err) == "" && !h.forgetIfDamaged(t, b) {
		h.Log.Warn("cannot fill the pool", "error", err)
	}
	h.mu.Lock()
	t.warming--
	unwanted := err == nil && t.dropped
	if err != nil {
		t.holdOff = time.Now().Add(retryAfter(time.Since(began), b.theirs(t)))
	} else if !v.ending && !unwanted {
		t.idle, v.pooledIn = append(t.idle, v), t
	}
	h.mu.Unlock()
	if unwanted {
		h.discard(v)
	}
}

// retryAfter is how long a pool waits after a failure to warm. A user's guest may stall on purpose, so
// the longer it held a slot, the longer it leaves that to other pools. One of ours is slow only while
// sandboxes take the CPU from it, and its pool should be full again soon after they stop.
func retryAfter(took time.Duration, theirs bool) time.Duration {
	if !theirs {
		return poolTick
	}
	return poolTick + 3*min(took, userWarmTimeout)
}

// warmed returns a VM for a pool. One with a user's state is not trusted to be quick
// or to stay idle, so it is timed, and then stopped until it is claimed.
func (h *Host) warmed(t *template, b *base) (*vm, error) {
	ctx := h.ctx
	if b.theirs(t) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, userWarmTimeout)
		defer cancel()
	}
	if err := h.spareRoomFor(b.snapshot.Disk()); err != nil {
		return nil, err
	}
	v, err := h.restore(ctx, t, b, false)
	if err != nil {
		return nil, err
	}
	// A longer name and a shorter, each on a disk that has been written out, as a create will find it.
	for _, name := range []string{"warming", "mayfly"} {
		if err == nil {
			err = warm(ctx, v, name)
		}
		if err == nil && t.Saved == "" && b.start == nil { // it would thaw them
			err = warmPause(ctx, v)
		}
	}
	if err == nil && b.theirs(t) {
		v.parked, err = true, v.Stop(ctx)
	}
	if err != nil {
		h.discard(v)
	}
	return v, err
}

// warm goes through what a create and its first command will do. A restored VM
// has none of its memory mapped and, when emulated, none of its code translated.
func warm(ctx context.Context, v *vm, name string) error {
	if err := v.claim(ctx, protocol.Claim{Hostname: name, Env: map[string]string{"WARM": "1"}}); err != nil {
		return err
	}
	return v.rehearse(ctx, "sh", "-c", "echo; exec true")
}

// warmPause goes through the guest's part in a pause, which is mostly writing out
// its disk. The guest would soon do that unasked, while a command was running.
func warmPause(ctx context.Context, v *vm) error {
	_, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpQuiesce, SyncMS: syncWithMemory.Milliseconds()}, protocol.Streams{})
	if err == nil && !v.wake(ctx) {
		err = errors.New("the guest does not wake")
	}
	return err
}
