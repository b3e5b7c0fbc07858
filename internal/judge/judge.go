//go:build linux

// Package judge runs programs against their tests, each in a fresh VM, and gives verdicts.
package judge

import (
	"cmp"
	"context"
	_ "embed"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

//go:embed runner.py
var runnerScript string

// Judge serves every caller's batches from one set of slots.
type Judge struct {
	control *control.Control
	running atomic.Int64 // programs that have a VM

	mu          sync.Mutex
	slots       chan struct{} // made on first use; its waiters are served in turn
	queued      int           // programs accepted and not yet judged
	queuedBytes int
}

// New returns a judge that runs programs through c.
func New(c *control.Control) *Judge { return &Judge{control: c} }

// Batch is a request that has been accepted. Run must be called.
type Batch struct {
	api.JudgeStart
	judge   *Judge
	owner   string
	request api.JudgeRequest
	bench   *control.Bench
}

func size(p api.Program) int { return len(p.Code) + len(p.Tests) }

func check(request api.JudgeRequest) error {
	if n := len(request.Programs); n == 0 || n > api.MaxJudgeBatch {
		return api.Errorf(api.ReasonInvalid, "a batch must have 1 to %d programs, and this has %d", api.MaxJudgeBatch, n)
	}
	if limit := api.MaxJudgeTimeLimit.Milliseconds(); request.TimeLimitMS < 0 || request.TimeLimitMS > limit {
		return api.Errorf(api.ReasonInvalid, "time_limit_ms must be between 1 and %d", limit)
	}
	for i, p := range request.Programs {
		switch {
		case size(p) > api.MaxProgramBytes:
			return api.Errorf(api.ReasonInvalid, "program %d has %d bytes with its tests; the limit is %d", i, size(p), api.MaxProgramBytes)
		case len(p.ID) > api.MaxProgramIDBytes:
			return api.Errorf(api.ReasonInvalid, "program %d has an id over the limit of %d bytes", i, api.MaxProgramIDBytes)
		case isBlank(p.Tests):
			return api.Errorf(api.ReasonInvalid, "program %d has no tests, so a pass would mean nothing; put its assertions in tests", i)
		}
	}
	return nil
}

// Accept checks a request and queues it. It waits as control.PrepareBench does,
// and fails with api.ReasonBusy if the queue is full. On failure nothing has run.
func (j *Judge) Accept(ctx context.Context, owner string, request api.JudgeRequest, wait time.Duration) (*Batch, error) {
	if err := check(request); err != nil {
		return nil, err
	}
	mode := "plain"
	if request.DisableOSCalls {
		mode = "disable-os-calls"
	}
	runner := control.Runner{Rootfs: request.Rootfs, Argv: []string{"python3", "-c", runnerScript, mode}, User: "65534:65534"}
	bench, err := j.control.PrepareBench(ctx, owner, runner, wait)
	if err != nil {
		return nil, err
	}
	// More than one a core, because a VM spends some of its life waiting. That does
	// not affect verdicts: waiting for a core is never counted.
	slots := min((3*bench.CPUs+1)/2, bench.Fit)
	if err := j.enqueue(request.Programs, slots); err != nil {
		bench.Release()
		return nil, err
	}
	return &Batch{judge: j, owner: owner, request: request, bench: bench, JudgeStart: api.JudgeStart{
		Slowdown:    bench.Slowdown,
		Jobs:        min(cmp.Or(request.Jobs, slots), slots),
		TimeLimitMS: cmp.Or(request.TimeLimitMS, api.DefaultJudgeTimeLimit.Milliseconds()),
	}}, nil
}

func (j *Judge) enqueue(programs []api.Program, slots int) error {
	bytes := 0
	for _, p := range programs {
		bytes += size(p)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.queued+len(programs) > api.MaxJudgeQueue || j.queuedBytes+bytes > api.MaxJudgeQueueBytes {
		return api.Errorf(api.ReasonBusy, "the judge's queue is full, with %d programs waiting; try again shortly", j.queued)
	}
	j.queued, j.queuedBytes = j.queued+len(programs), j.queuedBytes+bytes
	if j.slots == nil {
		j.slots = make(chan struct{}, slots)
	}
	return nil
}

func (j *Judge) dequeue(p api.Program) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queued, j.queuedBytes = j.queued-1, j.queuedBytes-size(p)
}

// Run judges every program, and reports each verdict as it comes, possibly from
// several goroutines at once. If ctx ends, the remaining programs get none.
func (b *Batch) Run(ctx context.Context, report func(api.Verdict)) {
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	defer b.bench.Release()
	programs := b.request.Programs
	for range min(b.Jobs, len(programs)) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(programs); i = int(next.Add(1) - 1) {
				verdict, ok := b.inTurn(ctx, programs[i])
				b.judge.dequeue(programs[i])
				if ok {
					verdict.Index, verdict.ID = i, programs[i].ID
					report(verdict)
				}
				programs[i] = api.Program{}
			}
		})
	}
	workers.Wait()
}

// inTurn judges a program once a slot is free. ok is false if ctx ended first.
func (b *Batch) inTurn(ctx context.Context, p api.Program) (verdict api.Verdict, ok bool) {
	if ctx.Err() != nil {
		return verdict, false
	}
	select {
	case b.judge.slots <- struct{}{}:
		defer func() { <-b.judge.slots }()
		verdict = b.judgeProgram(ctx, p)
	case <-ctx.Done():
	}
	return verdict, ctx.Err() == nil
}
