//go:build linux

package server

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// InProcess is the path of a route under one managed process.
type InProcess struct {
	InSandbox
	ProcessID string `path:"process_id" maxLength:"64"`
}

func (p InProcess) of(owner string) control.Process {
	return control.Process{Owner: owner, Sandbox: p.ID, ID: p.ProcessID}
}

// ProcessBody is the body of a request for a process. As in CreateOS, it takes no unknown field.
type ProcessBody struct {
	api.ProcessRequest
	Envs      any `json:"envs,omitempty" hidden:"true"`
	TimeoutMS any `json:"timeout_ms,omitempty" hidden:"true"`
}

type startProcessInput struct {
	InSandbox
	Body ProcessBody
}

type stopInput struct {
	InProcess
	GraceMS int `query:"grace_ms" default:"1000" minimum:"0" maximum:"60000" doc:"Between SIGTERM and SIGKILL"`
}

type waitInput struct {
	InProcess
	Scope     string `query:"scope" enum:"leader,tree" doc:"tree waits for all that it started too"`
	TimeoutMS int64  `query:"timeout_ms" minimum:"0" doc:"Then the answer is 408; 30000 is the default and the most"`
}

type toProcess[T any] struct {
	InProcess
	Body T
}

type followInput struct {
	InProcess
	After int64 `query:"after" minimum:"0" maximum:"9007199254740991" doc:"The seq of the last output that you have"`
}

func (s *server) processRoutes() {
	const all, one = sandboxPath + "/processes", sandboxPath + "/processes/{process_id}"
	op := operation("start-process", http.MethodPost, all, "Start a process that outlives the request")
	op.MaxBodyBytes = api.MaxExecBodyBytes
	route(s, op, s.startProcess)
	route(s, operation("list-processes", http.MethodGet, all, "List managed processes and shells, oldest first"),
		func(ctx context.Context, owner string, in *InSandbox) (api.Processes, error) {
			found, err := s.control.Processes(ctx, owner, in.ID)
			return api.Processes{Processes: found}, err
		})
	route(s, operation("get-process", http.MethodGet, one, "Describe a process"),
		func(ctx context.Context, owner string, in *InProcess) (api.Process, error) {
			return s.control.Process(ctx, in.of(owner))
		})
	route(s, operation("stop-process", http.MethodDelete, one, "End a process and all that it started"),
		func(ctx context.Context, owner string, in *stopInput) (api.Process, error) {
			return s.control.StopProcess(ctx, in.of(owner), time.Duration(in.GraceMS)*time.Millisecond)
		})
	route(s, operation("wait-for-process", http.MethodGet, one+"/wait", "Wait for a process to exit"),
		func(ctx context.Context, owner string, in *waitInput) (api.Process, error) {
			most := api.MaxProcessWait.Milliseconds()
			return s.control.WaitForProcess(ctx, in.of(owner), in.Scope == api.ScopeTree, time.Duration(min(cmp.Or(in.TimeoutMS, most), most))*time.Millisecond)
		})
	op = operation("process-input", http.MethodPost, one+"/input", "Write to a process's stdin or terminal")
	op.MaxBodyBytes = 2 * api.MaxProcessInputBytes
	route(s, op, func(ctx context.Context, owner string, in *toProcess[api.ProcessInput]) (api.InputTaken, error) {
		return s.control.FeedProcess(ctx, in.of(owner), in.Body.Data)
	})
	route(s, operation("close-process-stdin", http.MethodPost, one+"/stdin/close", "End the input of a process that has pipes"),
		func(ctx context.Context, owner string, in *InProcess) (api.Done, error) {
			return done(s.control.CloseProcessStdin(ctx, in.of(owner)))
		})
	route(s, operation("resize-process", http.MethodPost, one+"/resize", "Resize a process's terminal"),
		func(ctx context.Context, owner string, in *toProcess[api.TerminalSize]) (api.Done, error) {
			return done(s.control.ResizeProcess(ctx, in.of(owner), in.Body))
		})
	route(s, operation("signal-process", http.MethodPost, one+"/signal", "Signal a process's group, or the group that has its terminal"),
		func(ctx context.Context, owner string, in *toProcess[api.SignalRequest]) (api.Done, error) {
			return done(s.control.SignalProcess(ctx, in.of(owner), in.Body.Signal))
		})
	rawRoute(s, operation("follow-process", http.MethodGet, one+"/connect", "Replay a process's output, and follow it until it exits"),
		map[string]*huma.MediaType{typeNDJSON: described[api.ProcessFrame](s)}, s.followProcess)
}

func (s *server) startProcess(ctx context.Context, owner string, in *startProcessInput) (api.Process, error) {
	if in.Body.TimeoutMS != nil {
		return api.Process{}, api.Errorf(api.ReasonInvalid, "a managed process has no timeout_ms; use exec, or stop it yourself")
	}
	if err := misnamed(in.Body.Envs, "envs", "env"); err != nil {
		return api.Process{}, err
	}
	return s.control.StartProcess(ctx, owner, in.ID, in.Body.ProcessRequest)
}

func (s *server) followProcess(x *exchange, in *followInput) error {
	var out *lines
	begin := func() { out = x.beginLinesWith(api.ProcessFrame{Type: api.FrameHeartbeat}) }
	hurry := func() { _ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(lingerTime)) }
	ended, err := s.control.FollowProcess(x.ctx, in.of(x.owner), in.After, begin, hurry, func(frame api.ProcessFrame) error { return out.send(frame) })
	if out == nil {
		if err != nil {
			return err
		}
		begin()
	}
	if err == nil {
		return out.close(api.ProcessFrame{Type: api.FrameExit, ExitCode: ended.ExitCode, Signal: ended.Signal, OOMKilled: ended.OOMKilled})
	}
	f := s.failureOf(x.ctx, x.r.Pattern, err)
	last := api.ProcessFrame{Type: api.FrameError, Error: f.Message, Reason: f.Reason}
	if last.OldestSeq = api.OldestSeq(err); last.OldestSeq > 0 {
		last.Error = string(f.Reason) // which is what CreateOS's clients look for
	}
	return out.close(last)
}
