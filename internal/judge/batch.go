//go:build linux

package judge

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/language"
)

const (
	maxAttempts = 3
	// A full host is waited out for this long, or for as long as the judge's own
	// VMs are among what fills it.
	capacityWait  = 2 * time.Minute
	capacityRetry = 200 * time.Millisecond
)

// The refusals that are waited out, and those that end a batch.
var (
	passing = []api.Reason{api.ReasonPreparing, api.ReasonNoCapacity, api.ReasonOverQuota, api.ReasonUnavailable}
	barring = []api.Reason{api.ReasonNoCredit, api.ReasonOverQuota, api.ReasonForbidden}
)

// Batch is a request that has been accepted. Run must be called.
type Batch struct {
	api.JudgeStart
	judge    *Judge
	owner    string
	request  api.JudgeRequest
	language *language.Language // nil for commands
	bench    *control.Bench
	kind     [sha256.Size]byte // batches of one kind may use each other's VMs
	cost     atomic.Int64
	stop     atomic.Pointer[api.JudgeStop]
}

// Cost is what the batch has been charged.
func (b *Batch) Cost() api.Credits { return api.Credits(b.cost.Load()) }

// Stopped says why some programs got no verdict, if that was for their owner's account.
func (b *Batch) Stopped() *api.JudgeStop { return b.stop.Load() }

// Run judges every program, and reports each verdict as it comes, possibly from
// several goroutines at once. If ctx ends or the batch is Stopped, the remaining programs get none.
func (b *Batch) Run(ctx context.Context, report func(api.Verdict)) {
	var (
		next atomic.Int64
		jobs sync.WaitGroup
	)
	defer b.bench.Release()
	programs, groups := b.request.Programs, b.identical()
	for range min(b.Jobs, len(groups)) {
		jobs.Go(func() {
			for n := int(next.Add(1) - 1); n < len(groups); n = int(next.Add(1) - 1) {
				verdict, ok := b.inTurn(ctx, programs[groups[n][0]])
				for _, i := range groups[n] {
					b.judge.dequeue(programs[i])
					if ok {
						verdict.Index, verdict.ID = i, programs[i].ID
						report(verdict)
					}
					programs[i] = api.Program{}
				}
			}
		})
	}
	jobs.Wait()
}

// identical groups the positions of programs that need to be run only once.
func (b *Batch) identical() (groups [][]int) {
	first := map[[sha256.Size]byte]int{}
	for i, p := range b.request.Programs {
		if b.request.Deduplicate {
			p.ID = ""
			sum := digest(p)
			if n, ok := first[sum]; ok {
				groups[n] = append(groups[n], i)
				continue
			}
			first[sum] = len(groups)
		}
		groups = append(groups, []int{i})
	}
	return groups
}

// seed depends on nothing but the request's and the code, so not on the order or the isolation.
func (b *Batch) seed(p api.Program) uint64 {
	if b.request.Seed == nil {
		return rand.Uint64()
	}
	sum := digest(*b.request.Seed, p.Code)
	return binary.BigEndian.Uint64(sum[:])
}

// inTurn judges a program once a slot is free. ok is false if it gets no verdict.
func (b *Batch) inTurn(ctx context.Context, p api.Program) (verdict api.Verdict, ok bool) {
	if ctx.Err() != nil || b.Stopped() != nil {
		return verdict, false
	}
	if held, err := b.judge.slots.take(ctx); err == nil {
		defer held.release()
		verdict = b.judgeProgram(ctx, p, held)
	}
	return verdict, ctx.Err() == nil && verdict.Outcome != ""
}

// judgeProgram retries what is not the program's fault, in a fresh VM.
func (b *Batch) judgeProgram(ctx context.Context, p api.Program, held slot) api.Verdict {
	deadline, crashes := time.Now().Add(capacityWait), 0
	for attempt := 1; ; {
		t, err := b.attempt(ctx, p, attempt == 1 && b.Isolation == api.IsolationProcess)
		reason := api.ReasonOf(err)
		whose := "" // anybody's VMs make room on a host
		if reason == api.ReasonOverQuota {
			whose = b.owner
		}
		if b.judge.workers.busy(whose) {
			deadline = time.Now().Add(capacityWait)
		}
		if t.verdict.Attempts = attempt; t.crashed {
			crashes++
		}
		switch {
		case err == nil:
			return t.verdict
		case slices.Contains(passing, reason) && ctx.Err() == nil && time.Now().Before(deadline):
			if !b.judge.workers.retireOldest(whose) {
				held.lend(func() { time.Sleep(capacityRetry) }) // another's program may be able to run
			}
		case !t.placed && slices.Contains(barring, reason):
			b.stop.Store(&api.JudgeStop{Reason: reason, Message: err.Error()})
			return api.Verdict{}
		case attempt < maxAttempts && ctx.Err() == nil && !isBlameless(err):
			attempt++
		case crashes == maxAttempts: // or a program could keep itself out of the score
			return api.Verdict{Outcome: api.OutcomeFailed, Detail: "it crashed or shut down each VM that it ran in", Attempts: attempt}
		default:
			return api.Verdict{Outcome: api.OutcomeSystemError, Detail: err.Error(), Attempts: attempt}
		}
	}
}

func (b *Batch) attempt(ctx context.Context, p api.Program, shared bool) (*trial, error) {
	t := b.newTrial(p)
	w, err := b.judge.workers.take(ctx, b, shared)
	if err != nil {
		return t, err
	}
	t.placed = true
	err = t.run(ctx, w.Worker)
	b.cost.Add(int64(b.judge.workers.release(ctx, w, shared && err == nil && !t.rough)))
	return t, err
}
