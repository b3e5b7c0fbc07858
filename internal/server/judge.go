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
	op := operation("judge", http.MethodPost, "/v1/judge", "Run programs against their tests, each in a fresh VM, and stream the verdicts")
	op.MaxBodyBytes = api.MaxJudgeBodyBytes
	rawRoute(s, op, map[string]*huma.MediaType{typeNDJSON: described[api.JudgeFrame](s)}, s.runJudge)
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
	batch.Run(ctx, func(verdict api.Verdict) { send(api.JudgeFrame{Verdict: &verdict}) })
	if ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), out.close())
	}
	return out.close(api.JudgeFrame{Done: true})
}
