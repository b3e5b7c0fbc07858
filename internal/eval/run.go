package eval

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// maxBatchBytes leaves room for JSON to spell every byte with six.
const maxBatchBytes = api.MaxJudgeBodyBytes / 8

// Options sets up a run. Zero values mean the server's defaults.
type Options struct {
	Rootfs      string
	Jobs        int
	TimeLimitMS int64
	// OnStart is called once, before any verdict.
	OnStart func(api.JudgeStart)
	// OnVerdict is called for each sample, by one goroutine at a time.
	OnVerdict func(api.Verdict)
}

// Run judges every sample, and returns verdicts in the same order.
//
// If it fails after the judge has started, the verdicts are returned too, with a
// system error for each sample that has none.
func Run(ctx context.Context, c *client.Client, samples []Sample, options Options) (api.JudgeStart, []api.Verdict, error) {
	r := &run{Options: options, verdicts: make([]api.Verdict, len(samples))}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		start     api.JudgeStart
		receivers sync.WaitGroup
	)
	for first := 0; first < len(samples) && ctx.Err() == nil; {
		programs := nextBatch(samples[first:])
		stream, err := c.Judge(ctx, api.JudgeRequest{
			Programs: programs, Rootfs: options.Rootfs, Jobs: options.Jobs, TimeLimitMS: options.TimeLimitMS, DisableOSCalls: true,
		})
		if err != nil && first == 0 {
			return start, nil, err
		}
		if err != nil {
			cancel(err)
			break
		}
		if first == 0 {
			start = stream.JudgeStart
			r.OnStart(start)
		}
		// The next batch goes in as this one tails off, so that a slow sample does
		// not leave the other cores idle.
		tailing, offset := make(chan struct{}), first
		receivers.Go(func() {
			if err := r.receive(stream, offset, len(programs), tailing); err != nil {
				cancel(err)
			}
		})
		select {
		case <-tailing:
		case <-ctx.Done():
		}
		first += len(programs)
	}
	receivers.Wait()
	return start, r.verdicts, r.finish(context.Cause(ctx))
}

func nextBatch(samples []Sample) (programs []api.Program) {
	size := 0
	for _, sample := range samples[:min(len(samples), api.MaxJudgeBatch)] {
		program := sample.Problem.program(sample.Completion)
		if size += programSize(program); size > maxBatchBytes && len(programs) > 0 {
			break
		}
		programs = append(programs, program)
	}
	return programs
}

type run struct {
	Options
	mu       sync.Mutex
	verdicts []api.Verdict
}

// receive collects the verdicts of count samples from first on, and closes
// tailing once too few are left to keep the judge busy.
func (r *run) receive(stream *client.Verdicts, first, count int, tailing chan<- struct{}) error {
	defer stream.Close()
	tail := sync.OnceFunc(func() { close(tailing) })
	for left := count; left > 0; {
		verdict, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("the judge left %d samples without a verdict", left)
		}
		if err != nil {
			return err
		}
		if verdict.Index < 0 || verdict.Index >= count || !r.record(first+verdict.Index, verdict) {
			return fmt.Errorf("the judge gave an unexpected verdict, for program %d", verdict.Index)
		}
		if left--; left < stream.Jobs {
			tail()
		}
	}
	tail()
	return nil
}

func (r *run) record(i int, verdict api.Verdict) (fresh bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.verdicts[i].Outcome != "" {
		return false
	}
	verdict.Index = i
	r.verdicts[i] = verdict
	r.OnVerdict(verdict)
	return true
}

// finish marks the samples that cause left unjudged, and returns it if there are any.
func (r *run) finish(cause error) (err error) {
	for i := range r.verdicts {
		if r.verdicts[i].Outcome == "" {
			err = cause
			r.verdicts[i] = api.Verdict{Index: i, Outcome: api.OutcomeSystemError, Detail: fmt.Sprint("not run: ", cause)}
		}
	}
	return err
}
