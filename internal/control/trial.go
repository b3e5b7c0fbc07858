//go:build linux

package control

import (
	"cmp"
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// The judge's part of a host's and a guest's vocabulary.
type (
	// Runner says how a guest is equipped.
	Runner = protocol.Runner
	// Limit bounds a step's time.
	Limit = host.Limit
)

// Room is how many VMs of a shape could use all their vCPUs at once, and how many all their memory.
type Room struct {
	Cores float64
	Fit   int
}

// Room is that for the default shape. In a cluster it changes.
func (c *Control) Room() Room { return c.roomFor(defaultShape()) }

func (c *Control) roomFor(size api.Shape) Room {
	machine := c.host.Status()
	return Room{Cores: float64(machine.CPUs) / float64(size.VCPU), Fit: machine.MemMiB / size.MemMiB}
}

// roomOf is roomFor within an owner's credit and quotas. What the judge holds already does not count, since that is soon given up.
func (c *Control) roomOf(ctx context.Context, owner string, size api.Shape) (Room, error) {
	st, err := c.store.Standing(ctx, owner)
	if err != nil {
		return Room{}, err
	}
	if c.fleet != nil { // a host may just have joined
		_, _ = c.fleet.Refresh(ctx)
	}
	room := c.roomFor(size)
	fit, err := st.Fits(st.Held, store.Footprint{Sandboxes: 1, CPUMillis: int64(cpuMillisOf(size)), MemMiB: int64(size.MemMiB)})
	room.Fit = min(room.Fit, fit)
	return room, cmp.Or(st.MayRun(), err)
}

// Bench is a snapshot of an equipped guest.
type Bench struct {
	// Release must be called once no more VMs will be started from it.
	Release func()
	// Facts lacks what only the judge knows.
	Facts api.JudgeStart
	Room  Room

	size     api.Shape
	template host.Template
}

// PrepareBench takes a runner's snapshot and measures the guest's speed. If that
// takes longer than wait, it fails with api.ReasonPreparing.
func (c *Control) PrepareBench(ctx context.Context, owner string, request api.JudgeRequest, runner Runner, wait time.Duration) (*Bench, error) {
	deadline := time.Now().Add(wait)
	size, err := FindShape(cmp.Or(request.Shape, api.DefaultShape))
	if err != nil {
		return nil, err
	}
	room, err := c.roomOf(ctx, owner, size)
	if err != nil {
		return nil, err
	}
	_, image, err := c.SetUp(ctx, owner, request, deadline)
	if err != nil {
		return nil, err
	}
	bench := &Bench{Release: c.pin(image), Room: room, size: size, template: templateOf(image, size, 0)}
	bench.template.Runner = &runner
	holds, err := c.host.Describe(ctx, bench.template, time.Until(deadline))
	bench.Facts = api.JudgeStart{
		Rootfs: request.Rootfs, ImageDigest: holds.ImageDigest, Interpreter: holds.ToolVersion,
		Shape: size.ID, MemMiB: size.MemMiB, VMM: c.System().VMM, Version: c.System().Version,
	}
	if err == nil {
		bench.Facts.Slowdown, err = c.host.Slowdown(ctx, time.Until(deadline))
	}
	if err != nil {
		bench.Release()
		return nil, err
	}
	return bench, nil
}
