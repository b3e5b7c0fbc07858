//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// JudgeLabel marks the sandboxes that the judge runs programs in.
const JudgeLabel = "mayfly.judge"

// TrialDir is where a confined step runs.
const TrialDir = protocol.TrialDir

// haltTimeout bounds the wait for the last words of a step that has run out of time.
const haltTimeout = 20 * time.Second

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

// Worker is a sandbox that takes steps, one at a time. It must be closed.
type Worker struct {
	control *Control
	sb      *store.Sandbox
	// charged is its cost up to usedUntil, which is when Charge was last called.
	charged   api.Credits
	usedUntil time.Time
}

// StartWorker restores a bench.
func (c *Control) StartWorker(ctx context.Context, owner string, bench *Bench) (*Worker, error) {
	sb := &store.Sandbox{Owner: owner, Kind: store.KindJudge, Egress: []string{api.EgressNone}, Labels: map[string]string{JudgeLabel: "true"}}
	setSize(sb, bench.size, bench.Facts.Rootfs, 0)
	sb, err := c.start(ctx, sb, bench.template, nil)
	if err != nil {
		return nil, err
	}
	return &Worker{control: c, sb: sb}, nil
}

// Charge returns what the worker has cost since it was last asked.
func (w *Worker) Charge(ctx context.Context) api.Credits {
	sb, _ := w.control.store.AnySandbox(context.WithoutCancel(ctx), w.sb.ID) // the price may have changed
	before := w.charged
	w.usedUntil = time.Now()
	w.charged = cmp.Or(sb, w.sb).Meter.At(w.usedUntil).Cost
	return w.charged - before
}

// Close destroys the sandbox. The time since the last Charge is free.
func (w *Worker) Close() {
	ctx := context.Background()
	_, err := w.control.change(ctx, w.sb.Owner, w.sb.ID, func(sb *store.Sandbox) (*store.Sandbox, error) {
		sb.StoppedAt = w.usedUntil
		return w.control.destroy(ctx, sb, "")
	})
	if err != nil {
		w.control.log.Error("cannot destroy a judge's sandbox", "sandbox", w.sb.ID, "error", err)
	}
}

// Renew removes every trace of a program. If it fails, the worker can only be closed.
func (w *Worker) Renew(ctx context.Context) error {
	_, err := w.control.host.Call(ctx, refOf(w.sb), protocol.Request{Op: protocol.OpRenew}, protocol.Streams{})
	return err
}

// Step is one process of a program's; see protocol.Step.
type Step struct {
	Argv  []string
	Dir   string
	Files map[string]string
	Stdin string
	// Job is for the forker, which starts a step that has no Argv.
	Job       []byte
	Capture   bool
	Until     string
	MaxAnswer int64
	Limit     Limit
}

// StepResult says how a step went. Spent is set even with an error.
type StepResult struct {
	host.Spent
	protocol.StepEnd
	Answer []byte
}

// Take runs a step.
func (w *Worker) Take(ctx context.Context, step Step) (result StepResult, _ error) {
	spec := &protocol.Step{
		Argv: step.Argv, Dir: step.Dir, StdinBytes: int64(len(step.Stdin)), Capture: step.Capture, Until: step.Until, MaxAnswer: step.MaxAnswer,
	}
	var (
		parts  []io.Reader
		answer bytes.Buffer
	)
	for _, path := range slices.Sorted(maps.Keys(step.Files)) {
		spec.Files, parts = append(spec.Files, protocol.StepFile{Path: path, Size: int64(len(step.Files[path]))}), append(parts, strings.NewReader(step.Files[path]))
	}
	// The budget is only a backstop against a VM that gets no CPU at all.
	reply, spent, err := w.control.host.CallTimed(ctx, refOf(w.sb), protocol.Request{Op: protocol.OpStep, Step: spec}, protocol.Streams{
		In: io.MultiReader(append(parts, strings.NewReader(step.Stdin), bytes.NewReader(step.Job))...), Out: &answer, MaxOut: step.MaxAnswer, Budget: api.MaxExecTimeout,
	}, step.Limit)
	result.Spent, result.Answer = spent, answer.Bytes()
	if spent.Exceeded { // and that is the verdict, whether or not the guest has more to say
		bounded, cancel := context.WithTimeout(ctx, haltTimeout)
		defer cancel()
		reply, _ = w.control.host.Call(bounded, refOf(w.sb), protocol.Request{Op: protocol.OpHalt}, protocol.Streams{})
		reply.Ended = cmp.Or(reply.Ended, new(protocol.StepEnd))
	}
	if err != nil {
		return result, err
	}
	if reply.Ended == nil {
		return result, errNonsense
	}
	result.StepEnd = *reply.Ended
	result.PeakBytes = min(max(result.PeakBytes, 0), int64(w.sb.MemMiB)<<20)
	_, err = exitOf(protocol.Reply{Exit: &result.Exit})
	return result, err
}
