//go:build linux

package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// ResumeBody is the body of a resume.
type ResumeBody struct {
	_ struct{} `additionalProperties:"true"`
	api.ResumeRequest
}

// ForkBody is the body of a fork.
type ForkBody struct {
	_ struct{} `additionalProperties:"true"`
	api.ForkRequest
	Unsupported
	MisnamedEgress
	Env      any   `json:"env,omitempty" hidden:"true"`
	Paused   any   `json:"paused,omitempty" hidden:"true"`
	Networks []any `json:"networks,omitempty" hidden:"true"`
	Disks    []any `json:"disks,omitempty" hidden:"true"`
}

type resumeInput struct {
	InSandbox
	Patience
	Body *ResumeBody
}

type forkInput struct {
	InSandbox
	Patience
	Repeatable
	Body *ForkBody
}

type resizeInput struct {
	InSandbox
	Body api.ResizeRequest
}

type rollbackInput struct {
	InSandbox
	Patience
	Body api.RollbackRequest
}

func (s *server) lifecycleRoutes() {
	route(s, accepted(tokens(operation("pause-sandbox", http.MethodPost, sandboxPath+"/pause", "Save a running sandbox to disk, and end its VM"))),
		func(ctx context.Context, owner string, in *InSandbox) (api.Sandbox, error) {
			return s.control.Pause(ctx, owner, in.ID)
		})
	route(s, accepted(tokens(operation("resume-sandbox", http.MethodPost, sandboxPath+"/resume", "Resume a paused sandbox"))),
		func(ctx context.Context, owner string, in *resumeInput) (api.Sandbox, error) {
			request := cmp.Or(in.Body, new(ResumeBody)).ResumeRequest
			if err := mayPlace(ctx, api.Placement{HostID: request.HostID}); err != nil {
				return api.Sandbox{}, err
			}
			return s.control.Resume(ctx, owner, in.ID, request, in.wait())
		})
	route(s, accepted(operation("fork-sandbox", http.MethodPost, sandboxPath+"/fork", "Make copies of a running or paused sandbox")),
		func(ctx context.Context, owner string, in *forkInput) (api.Forked, error) {
			body := cmp.Or(in.Body, new(ForkBody))
			body.IdempotencyKey = in.IdempotencyKey
			if err := cmp.Or(body.refuse(), body.refuseGuesses(), misnamed(body.Env, "env", "envs"), misnamed(body.Paused, "paused", "start_paused")); err != nil {
				return api.Forked{}, err
			}
			if err := mayPlace(ctx, body.Placement); err != nil {
				return api.Forked{}, err
			}
			if len(body.Disks) > 0 {
				return api.Forked{}, api.Errorf(api.ReasonInvalid, "a fork has its source's disks; leave disks out, and attach or detach them afterwards")
			}
			if len(body.Networks) > 0 {
				return api.Forked{}, api.Errorf(api.ReasonInvalid, "a fork is in its source's networks; leave networks out, and attach or detach it afterwards")
			}
			return s.control.Fork(ctx, owner, in.ID, body.ForkRequest, in.wait())
		})
	route(s, operation("rollback-sandbox", http.MethodPost, sandboxPath+"/rollback", "Put a snapshot's state in a sandbox's place"),
		func(ctx context.Context, owner string, in *rollbackInput) (api.Sandbox, error) {
			return s.control.Rollback(ctx, owner, in.ID, in.Body, in.wait())
		})
	route(s, operation("resize-sandbox", http.MethodPost, sandboxPath+"/resize", "Grow a running sandbox's disk"),
		func(ctx context.Context, owner string, in *resizeInput) (api.Sandbox, error) {
			return s.control.Resize(ctx, owner, in.ID, in.Body.DiskMiB)
		})
}
