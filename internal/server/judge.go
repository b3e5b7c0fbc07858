//go:build linux

package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

type judgeInput struct {
	Patience
	Body api.JudgeRequest
}

func (s *server) judgeRoutes() {
	post := func(id, path, summary string) huma.Operation {
		op := operation(id, http.MethodPost, path, summary)
		op.MaxBodyBytes = api.MaxJudgeBodyBytes
		return op
	}
	rawRoute(s, post("judge", "/v1/judge", "Run programs against their tests, and stream the verdicts"),
		map[string]*huma.MediaType{typeNDJSON: described[api.JudgeFrame](s)}, s.runJudge)
	s.unaudited["prepare-judge"] = true
	route(s, post("prepare-judge", "/v1/judge/prepare", "Check a batch, and make what it would run on"),
		func(ctx context.Context, owner string, in *judgeInput) (api.JudgeStart, error) {
			return s.judge.Prepare(ctx, owner, in.Body, in.wait())
		})
	route(s, post("debug-program", "/v1/judge/debug", "Create a sandbox that holds one program, ready to be run by hand"),
		func(ctx context.Context, owner string, in *judgeInput) (api.DebugSandbox, error) {
			return s.judge.Debug(ctx, owner, in.Body, in.wait())
		})
}

func (s *server) runJudge(x *exchange, in *judgeInput) error {
	batch, err := s.judge.Accept(x.ctx, x.owner, in.Body, in.wait())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(x.ctx)
	defer cancel(nil)
	out := x.beginLines()
	send := func(frame api.JudgeFrame) {
		if err := out.send(frame); err != nil {
			cancel(err)
		}
	}
	send(api.JudgeFrame{Start: &batch.JudgeStart})
	batch.Run(ctx, func(verdict api.Verdict) {
		s.telemetry.Verdict(verdict.Outcome)
		send(api.JudgeFrame{Verdict: &verdict})
	})
	if ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), out.close())
	}
	last := api.JudgeFrame{Done: batch.Stopped() == nil, Stopped: batch.Stopped()}
	if prices, _ := s.control.Prices(ctx); prices.Billing || batch.Cost() > 0 {
		last.Cost = new(batch.Cost())
	}
	return out.close(last)
}
