package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const (
	// These leave room for JSON to spell every byte with six, and for a workspace's files.
	maxBatchBytes  = api.MaxJudgeBodyBytes / 8
	maxBatchValues = api.MaxJSONValues / 2
)

// Run judges samples.
type Run struct {
	Client  *client.Client
	Samples *Samples
	Journal *Journal
	Jobs    int
	// FindRootfs returns what to call an image in a request.
	FindRootfs func(context.Context, string) (string, error)
	// OnStart is called once, before any verdict.
	OnStart func()
	// OnVerdict is told of each program's, and how many samples share it, by one goroutine at a time.
	OnVerdict func(outcome api.Outcome, samples int, reused bool)

	// Environments has what the samples have been judged on so far.
	Environments []Environment
	// Cost is what the batches that have ended were charged, if the server bills.
	Cost *api.Credits

	refused   int // settings
	receivers sync.WaitGroup
	fail      context.CancelCauseFunc
	mu        sync.Mutex
}

// Environment is where some samples were judged.
type Environment struct {
	Language string `json:"language,omitempty"`
	api.JudgeStart
	Samples int `json:"samples"`
}

// Do gives every sample a verdict, unless it fails.
func (r *Run) Do(ctx context.Context) error {
	ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	r.OnStart = sync.OnceFunc(r.OnStart)
	for _, s := range r.Samples.settings {
		if err := r.judge(ctx, s); err != nil {
			r.fail(err)
			break
		}
	}
	r.receivers.Wait()
	for _, p := range r.Samples.programs {
		if p.verdict.size == 0 {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (r *Run) judge(ctx context.Context, s *setting) (err error) {
	request := s.request
	request.Jobs = r.Jobs
	var start api.JudgeStart
	if request.Rootfs, err = r.FindRootfs(ctx, request.Rootfs); err == nil {
		start, err = r.Client.PrepareJudge(ctx, request)
	}
	if r.mayGoOn(s, err) {
		return r.giveUp(s, err)
	} else if err != nil {
		return err
	}
	r.Environments = append(r.Environments, Environment{request.Language, start, s.samples})
	r.OnStart()
	where := keyOf(start.ImageDigest, start.Shape, start.Version, start.TimeLimitMS)
	var (
		batch        []int32
		size, values int
	)
	for _, n := range s.programs {
		p := r.Samples.programs[n]
		if at, ok := r.Journal.earlier[keyOf(where, p.key)]; ok {
			if err := r.reuse(n, at); err != nil {
				return err
			}
			continue
		}
		one, err := r.Samples.sample(p)
		if err != nil {
			return err
		}
		size, values = size+one.program.Bytes(), values+valuesIn(one.program)
		if len(batch) == api.MaxJudgeBatch || (len(batch) > 0 && (size > maxBatchBytes || values > maxBatchValues)) {
			if err := r.submit(ctx, request, start, where, batch); err != nil {
				return err
			}
			request.Programs, batch, size, values = nil, nil, one.program.Bytes(), valuesIn(one.program)
		}
		request.Programs, batch = append(request.Programs, one.program), append(batch, n)
	}
	if len(batch) == 0 {
		return nil
	}
	return r.submit(ctx, request, start, where, batch)
}

// mayGoOn reports whether a refusal could be for a task's own image, shape or setup, which need not stop the others.
// If the first few are all refused, the fault is likely to be one that they share.
func (r *Run) mayGoOn(s *setting, err error) bool {
	const few = 5
	request, options, reason := s.request, r.Samples.options, api.ReasonOf(err)
	own := request.Rootfs != options.Rootfs || request.Shape != options.Shape || (request.Workspace != nil && request.Workspace.Setup != "")
	if !own || slices.Contains([]api.Reason{"", api.ReasonUnauthorized, api.ReasonNoCredit, api.ReasonOverQuota}, reason) {
		return false
	}
	r.refused++
	return len(r.Environments) > 0 || r.refused < min(few, len(r.Samples.settings))
}

// valuesIn is at least how many JSON values a program has.
func valuesIn(p api.Program) int {
	n := 32 + 7*len(p.Cases.All())
	if p.Command != nil {
		n += len(p.Command.Files)
	}
	return n
}

// submit returns as a batch tails off, so that a slow sample does not leave the other cores idle.
func (r *Run) submit(ctx context.Context, request api.JudgeRequest, start api.JudgeStart, where key, batch []int32) error {
	stream, err := r.Client.Judge(ctx, request)
	if err != nil {
		return err
	}
	if stream.ImageDigest != start.ImageDigest || stream.Version != start.Version {
		return errors.Join(errors.New("the image or the server changed during the run"), stream.Close())
	}
	tailing := make(chan struct{})
	r.receivers.Go(func() {
		defer stream.Close()
		defer r.addCost(stream)
		if err := r.receive(stream, where, batch, sync.OnceFunc(func() { close(tailing) })); err != nil {
			r.fail(err)
		}
	})
	select {
	case <-tailing:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// receive collects a batch's verdicts, and calls tail once too few are left to keep the judge busy.
func (r *Run) receive(stream *client.Verdicts, where key, batch []int32, tail func()) error {
	seen := make([]bool, len(batch))
	for left := len(batch); left > 0; left-- {
		if left < stream.Jobs {
			tail()
		}
		verdict, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("the judge left %d samples without a verdict", left)
		} else if err != nil {
			return err
		}
		i := verdict.Index
		if i < 0 || i >= len(batch) || seen[i] {
			return fmt.Errorf("the judge gave an unexpected verdict, for program %d", i)
		}
		seen[i] = true
		if err := r.record(batch[i], where, verdict); err != nil {
			return err
		}
	}
	tail()
	_, _ = stream.Next() // the last frame has only the cost
	return nil
}

func (r *Run) addCost(stream *client.Verdicts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if stream.Cost != nil {
		r.Cost = new(*cmp.Or(r.Cost, new(api.Credits)) + *stream.Cost)
	}
}

func (r *Run) giveUp(s *setting, cause error) error {
	r.OnStart()
	for _, n := range s.programs {
		if err := r.record(n, key{}, api.Verdict{Outcome: api.OutcomeSystemError, Detail: cause.Error()}); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) record(n int32, where key, verdict api.Verdict) error {
	at, err := r.Journal.add(keyOf(where, r.Samples.programs[n].key), verdict)
	if err == nil {
		r.note(n, at, verdict.Outcome, false)
	}
	return err
}

func (r *Run) reuse(n int32, at span) error {
	verdict, err := r.Journal.verdict(at)
	if err == nil {
		r.note(n, at, verdict.Outcome, true)
	}
	return err
}

func (r *Run) note(n int32, at span, outcome api.Outcome, reused bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.Samples.programs[n]
	p.verdict = at
	r.OnVerdict(outcome, int(p.copies), reused)
}
