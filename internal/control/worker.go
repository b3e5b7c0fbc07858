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
