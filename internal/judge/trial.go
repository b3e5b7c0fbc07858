//go:build linux

package judge

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// trial is one attempt at a program.
type trial struct {
	*Batch
	steps   []step
	names   []string
	results []api.TestResult
	verdict api.Verdict

	spent     time.Duration
	reference time.Duration // its slowest call
	placed    bool          // it has had a VM
	begun     bool          // the program's own code has run
	// rough says that a step ran out of time or memory, after which a VM is not used again.
	rough   bool
	crashed bool
}

func (b *Batch) newTrial(p api.Program) *trial {
	t := &trial{Batch: b}
	t.steps, t.names = b.plan(p, rand.Text())
	return t
}

func notPassed(r api.TestResult) bool { return r.Outcome != api.OutcomePassed }

// run takes the steps, and leaves a verdict unless it fails.
func (t *trial) run(ctx context.Context, w *control.Worker) error {
	for i := 0; i < len(t.steps); i++ {
		s := t.steps[i]
		failedBefore := slices.ContainsFunc(t.results, notPassed)
		if failedBefore && t.request.FailFast && s.Limit.Lap == 0 { // suites are scored apart, so each runs
			break
		}
		results, output, err := t.take(ctx, w, s)
		if err != nil {
			return err
		}
		if !failedBefore {
			t.verdict.Output = output
		}
		switch first := results[0]; {
		case s.role == checking:
			t.results = append(t.results, results...)
		case first.Outcome == api.OutcomePassed:
		case s.role == referring:
			return blameless{fmt.Errorf("the reference did not pass: %s %s %s", first.Outcome, first.Exception, clip(first.Detail, api.MaxTestDetailBytes))}
		default:
			t.results, i = append(t.results, slices.Repeat(results[:1], s.tests)...), i+s.tests
		}
	}
	t.conclude()
	return nil
}

// take returns at least one result, and one for each of a checking step's tests.
func (t *trial) take(ctx context.Context, w *control.Worker, s step) (results []api.TestResult, output string, err error) {
	if s.job != nil {
		if s.Job, err = json.Marshal(s.job); err != nil {
			return nil, "", err
		}
	}
	if s.Limit.Lap > 0 {
		s.Limit.Lap = max(s.Limit.Lap, referenceFactor*t.reference)
	}
	r, err := w.Take(ctx, s.Step)
	t.crashed = r.EndedGuest
	if err != nil && r.Refused && (t.begun || api.ReasonOf(err) == api.ReasonInvalid) { // as when it has deleted its own files
		t.rough = true
		return slices.Repeat(failure("it could not be started: %v", err), s.tests), "", nil
	} else if err != nil {
		return nil, "", err
	}
	results = s.read(r)
	// A report that came in as the time ran out is too late.
	if results = results[:min(len(results), s.tests)]; r.Exceeded && len(results) == s.tests {
		results = results[:s.tests-1]
	}
	stoppedEarly := t.request.FailFast && slices.ContainsFunc(results, notPassed)
	if len(results) == 0 || (s.role == checking && len(results) < s.tests && !stoppedEarly) {
		results = append(results, cutShort(r, s.Limit))
	}
	last := &results[len(results)-1]
	if l := t.language; last.Outcome == api.OutcomeFailed && l != nil && l.OutOfMemory != nil && l.OutOfMemory.Match(r.Output) {
		*last = api.TestResult{Outcome: api.OutcomeOutOfMemory}
	}
	t.rough = t.rough || r.Exceeded || r.Exit.OOMKilled
	switch s.role {
	case referring:
		t.reference = r.LongestLap
	case checking:
		if s.tests == 1 {
			results = slices.Clone(results)
			results[0].TimeMS = api.Millis(r.Time)
		}
		t.begun, t.spent, t.verdict.MemoryBytes = true, t.spent+r.Time, max(t.verdict.MemoryBytes, r.PeakBytes)
		results = padded(results, s.tests)
	}
	if s.Capture {
		r.Output = append(r.Answer[max(0, len(r.Answer)-api.MaxVerdictOutputBytes):], r.Output...)
	}
	return results, strings.ToValidUTF8(string(r.Output[max(0, len(r.Output)-api.MaxVerdictOutputBytes):]), "?"), nil
}

func padded(results []api.TestResult, count int) []api.TestResult {
	return append(results, slices.Repeat([]api.TestResult{{Outcome: api.OutcomeSkipped}}, max(0, count-len(results)))...)
}

func (t *trial) conclude() {
	v, deciding := &t.verdict, t.results[max(0, slices.IndexFunc(t.results, notPassed))]
	v.Outcome, v.Exception, v.Detail, v.TimeMS = deciding.Outcome, deciding.Exception, clip(deciding.Detail, api.MaxVerdictDetailBytes), api.Millis(t.spent)
	if t.names == nil {
		return
	}
	v.Tests = &api.TestResults{Results: padded(t.results, len(t.names))}
	for i := range v.Tests.Results {
		r := &v.Tests.Results[i]
		if r.Name, r.Detail = t.names[i], clip(r.Detail, api.MaxTestDetailBytes); r.Outcome == api.OutcomePassed {
			v.Tests.Passed++
		}
	}
}

func clip(text string, most int) string { return strings.ToValidUTF8(text[:min(len(text), most)], "") }
