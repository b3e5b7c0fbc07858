//go:build linux

// Package judge runs programs against their tests in VMs, and gives verdicts.
package judge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"math"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/language"
)

// jobsPerCore is more than one because a VM spends some of its life waiting. That does
// not affect verdicts: waiting for a core is never counted.
const jobsPerCore = 1.5

// Judge serves every caller's batches from one set of slots.
type Judge struct {
	control *control.Control
	slots   slots
	workers *workers

	mu          sync.Mutex
	queued      int // programs accepted and not yet judged
	queuedBytes int
}

// New returns a judge that runs programs through c.
func New(c *control.Control) *Judge {
	count := func() int { return jobsFor(c.Room()) }
	return &Judge{control: c, slots: newSlots(count), workers: &workers{control: c, most: count}}
}

// Close destroys the VMs that are waiting for more programs. No batch may be running.
func (j *Judge) Close() { j.workers.close() }

func jobsFor(room control.Room) int {
	return max(1, min(int(math.Round(jobsPerCore*room.Cores)), room.Fit))
}

// Prepare checks a request, and waits for what it needs as Accept does.
func (j *Judge) Prepare(ctx context.Context, owner string, request api.JudgeRequest, wait time.Duration) (api.JudgeStart, error) {
	b, err := j.prepare(ctx, owner, request, wait)
	if err != nil {
		return api.JudgeStart{}, err
	}
	b.bench.Release()
	return b.JudgeStart, nil
}

// Accept checks a request and queues it. It waits as control.PrepareBench does,
// and fails with api.ReasonBusy if the queue is full. On failure nothing has run.
func (j *Judge) Accept(ctx context.Context, owner string, request api.JudgeRequest, wait time.Duration) (*Batch, error) {
	if len(request.Programs) == 0 {
		return nil, errBatchSize(0)
	}
	b, err := j.prepare(ctx, owner, request, wait)
	if err != nil {
		return nil, err
	}
	if err := j.enqueue(request.Programs); err != nil {
		b.bench.Release()
		return nil, err
	}
	return b, nil
}

func (j *Judge) prepare(ctx context.Context, owner string, request api.JudgeRequest, wait time.Duration) (*Batch, error) {
	b, err := j.check(owner, request)
	if err != nil {
		return nil, err
	}
	runner := b.runner()
	if b.bench, err = j.control.PrepareBench(ctx, owner, b.request, runner, wait); err != nil {
		return nil, err
	}
	most := min(jobsFor(b.bench.Room), j.slots.count())
	b.JudgeStart = b.bench.Facts
	b.Jobs, b.TimeLimitMS, b.Isolation = min(cmp.Or(request.Jobs, most), most), b.request.TimeLimitMS, b.request.Isolation
	b.kind = digest(owner, b.ImageDigest, b.Shape, runner)
	return b, nil
}

func (b *Batch) runner() control.Runner {
	l := b.language
	if l == nil {
		return control.Runner{}
	}
	runner := control.Runner{Confined: true, Env: l.Env, Version: l.Version, Warm: l.Warm}
	if l == language.Python {
		runner.Forker = append([]string{"python3", "-c", runnerScript}, b.request.Preload...)
	}
	return runner
}

func digest(parts ...any) (sum [sha256.Size]byte) {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(parts) // only plain data comes here
	hash.Sum(sum[:0])
	return sum
}

func (j *Judge) enqueue(programs []api.Program) error {
	bytes := 0
	for _, p := range programs {
		bytes += p.Bytes()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.queued+len(programs) > api.MaxJudgeQueue || j.queuedBytes+bytes > api.MaxJudgeQueueBytes {
		return api.Errorf(api.ReasonBusy, "the judge's queue is full, with %d programs waiting; try again shortly", j.queued)
	}
	j.queued, j.queuedBytes = j.queued+len(programs), j.queuedBytes+bytes
	return nil
}

func (j *Judge) dequeue(p api.Program) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queued, j.queuedBytes = j.queued-1, j.queuedBytes-p.Bytes()
}
