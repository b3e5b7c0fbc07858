//go:build linux

package judge

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

const (
	tokenSize      = 26 // as in runner.py
	maxAttempts    = 3
	maxReportBytes = 256 << 10
	// A full host is waited out for this long, or for as long as the judge's own
	// VMs are among what fills it.
	capacityWait  = 2 * time.Minute
	capacityRetry = 200 * time.Millisecond
)

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// judgeProgram retries what is not the program's fault.
func (b *Batch) judgeProgram(ctx context.Context, p api.Program) api.Verdict {
	deadline := time.Now().Add(capacityWait)
	for attempt := 1; ; {
		verdict, err := b.attempt(ctx, p)
		reason := api.ReasonOf(err)
		if b.judge.running.Load() > 0 {
			deadline = time.Now().Add(capacityWait)
		}
		switch {
		case err == nil:
			verdict.Attempts = attempt
			return verdict
		case (reason == api.ReasonPreparing || reason == api.ReasonNoCapacity) && ctx.Err() == nil && time.Now().Before(deadline):
			time.Sleep(capacityRetry)
		case attempt < maxAttempts && ctx.Err() == nil:
			attempt++
		default:
			return api.Verdict{Outcome: api.OutcomeSystemError, Detail: err.Error(), Attempts: attempt}
		}
	}
}

func (b *Batch) attempt(ctx context.Context, p api.Program) (api.Verdict, error) {
	report := &reportReader{token: rand.Text()[:tokenSize]}
	seed := rand.Text()[:tokenSize]
	source := p.Code + "\n" + p.Tests
	var started int64
	defer func() { b.judge.running.Add(-started) }()
	result, err := b.judge.control.RunTrial(ctx, b.owner, b.bench, control.Trial{
		Started: func() { started = 1; b.judge.running.Add(1) },
		Stdin:   append(binary.BigEndian.AppendUint32([]byte(report.token+seed), uint32(len(source))), source...),
		Stdout:  report, MaxOutput: maxReportBytes,
		Limit: time.Duration(b.TimeLimitMS) * time.Millisecond,
	})
	verdict := api.Verdict{Outcome: api.OutcomeFailed, TimeMS: api.Millis(result.Spent)}
	switch exit := result.Exit; {
	case result.TimedOut:
		verdict.Outcome = api.OutcomeTimedOut
	case errors.Is(err, errReported):
		verdict.Outcome, verdict.Exception, verdict.Detail = report.outcome, report.exception, report.detail
	case err != nil:
		return verdict, err
	case exit.Error != "" || exit.TimedOut:
		return verdict, fmt.Errorf("the runner did not run: %s", exit.Error)
	case exit.OOMKilled:
		verdict.Outcome = api.OutcomeOutOfMemory
	case exit.Signal != "":
		verdict.Detail = fmt.Sprintf("the process was ended by %s before the tests finished", exit.Signal)
	default:
		verdict.Detail = fmt.Sprintf("the process exited with status %d before the tests finished", exit.ExitCode)
	}
	return verdict, nil
}

// errReported ends a trial as soon as its report is in.
var errReported = errors.New("the runner has reported")

// reportReader finds the runner's report, ignoring what a program may have written around it.
type reportReader struct {
	token string
	seen  []byte

	outcome           api.Outcome
	exception, detail string
}

func (r *reportReader) Write(p []byte) (int, error) {
	r.seen = append(r.seen, p...)
	_, rest, _ := bytes.Cut(r.seen, []byte(r.token+"\x00"))
	fields := bytes.SplitN(rest, []byte{0}, 4)
	if len(fields) < 4 {
		return len(p), nil
	}
	r.outcome = api.OutcomeFailed
	if string(fields[0]) == string(api.OutcomePassed) {
		r.outcome = api.OutcomePassed
	}
	r.exception, r.detail = clip(fields[1]), clip(fields[2])
	return len(p), errReported
}

func clip(text []byte) string {
	return strings.ToValidUTF8(string(text[:min(len(text), api.MaxVerdictDetailBytes)]), "")
}
