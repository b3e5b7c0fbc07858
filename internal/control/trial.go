//go:build linux

package control

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// JudgeLabel marks the sandboxes that the judge runs programs in.
const JudgeLabel = "mayfly.judge"

// Runner is a program that is started once, before a snapshot, and that every
// trial finds waiting for its stdin. It says that it is ready by printing one byte.
type Runner struct {
	Rootfs string
	Argv   []string
	User   string
}

// Bench is a prepared Runner.
type Bench struct {
	// Release must be called once there will be no more trials.
	Release  func()
	rootfs   string
	template host.Template
	// Slowdown is what a trial's CPU time is divided by.
	Slowdown float64
	// CPUs is how many cores there are, and Fit how many trials could use all
	// their memory at once.
	CPUs, Fit int
}

// PrepareBench takes a runner's snapshot and measures the guest's speed. If that
// takes longer than wait, it fails with api.ReasonPreparing.
func (c *Control) PrepareBench(ctx context.Context, owner string, runner Runner, wait time.Duration) (*Bench, error) {
	deadline, machine, size := time.Now().Add(wait), c.host.Status(), defaultShape()
	found, err := c.withRootfs(ctx, host.Template{}, owner, runner.Rootfs, nil, deadline)
	if err != nil {
		return nil, err
	}
	bench := &Bench{
		Release: c.pin(found.Image), rootfs: cmp.Or(runner.Rootfs, api.DefaultRootfs), template: templateOf(found.Image, size, 0),
		CPUs: machine.CPUs, Fit: max(1, machine.MemMiB/size.MemMiB),
	}
	bench.template.Preload = &protocol.Exec{Argv: runner.Argv, User: runner.User, Cwd: "/"}
	if err = c.host.Prepare(ctx, bench.template, time.Until(deadline)); err == nil {
		bench.Slowdown, err = c.host.Slowdown(ctx, time.Until(deadline))
	}
	if err != nil {
		bench.Release()
		return nil, err
	}
	return bench, nil
}

// Trial is one use of a runner, in a sandbox of its own.
type Trial struct {
	// Started is called once the trial has its sandbox.
	Started func()
	// Stdin is not closed afterwards.
	Stdin []byte
	// Stdout gets at most MaxOutput bytes. An error from it ends the trial.
	Stdout    io.Writer
	MaxOutput int64
	// Limit is spent as host.Host.CallTimed describes.
	Limit time.Duration
}

// TrialResult says how a trial ended. Spent is set even with an error.
type TrialResult struct {
	Spent    time.Duration
	TimedOut bool
	Exit     api.Exit
}

// RunTrial creates a sandbox, runs the trial in it, and destroys it.
func (c *Control) RunTrial(ctx context.Context, owner string, bench *Bench, trial Trial) (result TrialResult, err error) {
	sb := &store.Sandbox{Owner: owner, Kind: store.KindJudge, Egress: []string{api.EgressNone}, Labels: map[string]string{JudgeLabel: "true"}}
	setSize(sb, defaultShape(), bench.rootfs, 0)
	if sb, err = c.start(ctx, sb, bench.template, nil); err != nil {
		return result, err
	}
	defer func() {
		if _, err := c.Destroy(context.WithoutCancel(ctx), owner, sb.ID); err != nil {
			c.log.Error("cannot destroy a judge's sandbox", "sandbox", sb.ID, "error", err)
		}
	}()
	trial.Started()
	// The wall-clock limit is only a backstop against a VM that gets no CPU at all.
	request := protocol.Request{Op: protocol.OpExec, Exec: &protocol.Exec{
		Held: true, HasStdin: true, KeepStdin: true, MaxOutput: trial.MaxOutput, TimeoutMS: api.MaxExecTimeout.Milliseconds(),
	}}
	streams := protocol.Streams{
		In: bytes.NewReader(trial.Stdin), Out: trial.Stdout, Stderr: io.Discard, MaxOut: trial.MaxOutput, Budget: api.MaxExecTimeout,
	}
	reply, spent, err := c.host.CallTimed(ctx, refOf(sb), request, streams, trial.Limit)
	result.Spent, result.TimedOut = spent.Time, spent.Exceeded
	if err == nil && !result.TimedOut {
		result.Exit, err = exitOf(reply)
	}
	return result, err
}
