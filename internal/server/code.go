//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

type codeInput struct {
	InSandbox
	Body api.CodeRequest
}

func (s *server) codeRoutes() {
	const code = sandboxPath + "/code"
	op := operation("run-code", http.MethodPost, code, "Run Python in an interpreter whose variables last between calls")
	op.MaxBodyBytes = api.MaxExecBodyBytes
	route(s, op, func(ctx context.Context, owner string, in *codeInput) (api.CodeResult, error) {
		return s.control.RunCode(ctx, owner, in.ID, in.Body)
	})
	route(s, operation("interrupt-code", http.MethodPost, code+"/interrupt", "Raise KeyboardInterrupt in the running code; its variables stay"),
		func(ctx context.Context, owner string, in *InSandbox) (api.Interrupted, error) {
			return s.control.InterruptCode(ctx, owner, in.ID)
		})
	route(s, operation("reset-code", http.MethodDelete, code, "Kill the interpreter; the next call starts a new one"),
		func(ctx context.Context, owner string, in *InSandbox) (api.Done, error) {
			return done(s.control.ResetInterpreter(ctx, owner, in.ID))
		})
}
