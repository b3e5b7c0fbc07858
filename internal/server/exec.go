//go:build linux

package server

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// ExecBody is the body of an exec.
type ExecBody struct {
	_ struct{} `additionalProperties:"true"`
	api.ExecRequest
	Envs    any `json:"envs,omitempty" hidden:"true"`
	Timeout any `json:"timeout,omitempty" hidden:"true"`
}

type execInput struct {
	InSandbox
	Stream bool `query:"stream" doc:"The same as stream in the body"`
	Body   ExecBody
}

// InExec is the path of a route under one streamed command.
type InExec struct {
	InSandbox
	ExecID string `path:"exec_id" maxLength:"64" doc:"The X-Exec-Id header of the stream"`
}

type stdinInput struct {
	InExec
	KeepOpen bool `query:"keep_open" doc:"Leave stdin open after this body"`
}

type signalInput struct {
	InExec
	Body api.SignalRequest
}

func (s *server) execRoutes() {
	op := operation("exec", http.MethodPost, sandboxPath+"/exec", "Run a command, buffered or streamed")
	op.MaxBodyBytes = api.MaxExecBodyBytes
	content := jsonOf[api.ExecResponse](s)
	content[typeNDJSON] = described[api.ExecFrame](s)
	rawRoute(s, op, content, func(x *exchange, in *execInput) error {
		if err := cmp.Or(misnamed(in.Body.Envs, "envs", "env"), misnamed(in.Body.Timeout, "timeout", "timeout_ms")); err != nil {
			return err
		}
		request := in.Body.ExecRequest
		if request.Stream = request.Stream || in.Stream; request.Stream {
			return s.execStreamed(x, in.ID, request)
		}
		return s.execBuffered(x, in.ID, request)
	})

	op = operation("exec-stdin", http.MethodPost, sandboxPath+"/exec/{exec_id}/stdin", "Feed a streamed command that has keep_stdin")
	rawRoute(s, withBody(op, typeBytes), jsonOf[api.Done](s), func(x *exchange, in *stdinInput) error {
		return answer(x, api.Done{OK: true}, s.control.WriteStdin(x.ctx, x.owner, in.ID, in.ExecID, x.body(0), in.KeepOpen))
	})

	route(s, operation("exec-signal", http.MethodPost, sandboxPath+"/exec/{exec_id}/signal", "Signal a streamed command's process group"),
		func(ctx context.Context, owner string, in *signalInput) (api.Done, error) {
			return done(s.control.Signal(ctx, owner, in.ID, in.ExecID, in.Body.Signal))
		})
}

func (s *server) execBuffered(x *exchange, id string, request api.ExecRequest) error {
	var stdout, stderr bytes.Buffer
	began := time.Now()
	// One byte past the limit shows that there was more.
	exit, err := s.control.Exec(x.ctx, x.owner, id, request, control.Output{Stdout: &stdout, Stderr: &stderr, Limit: api.MaxOutputBytes + 1})
	return answer(x, api.ExecResponse{ExecMS: api.Millis(time.Since(began)), Result: api.ExecResult{
		Stdout:    encodeCapped(stdout.Bytes(), request.Encoding),
		Stderr:    encodeCapped(stderr.Bytes(), request.Encoding),
		Truncated: max(stdout.Len(), stderr.Len()) > api.MaxOutputBytes,
		Exit:      exit,
	}}, err)
}

func (s *server) execStreamed(x *exchange, id string, request api.ExecRequest) error {
	var out *lines
	stdout := &chunkEncoder{encoding: request.Encoding, emit: func(text string) error { return out.send(api.ExecFrame{Stdout: text}) }}
	stderr := &chunkEncoder{encoding: request.Encoding, emit: func(text string) error { return out.send(api.ExecFrame{Stderr: text}) }}
	exit, err := s.control.Exec(x.ctx, x.owner, id, request, control.Output{Stdout: stdout, Stderr: stderr, Started: func(execID string) error {
		x.w.Header().Set(api.ExecIDHeader, execID)
		out = x.beginLines()
		return nil
	}})
	if out == nil {
		if err != nil {
			return err
		}
		out = x.beginLines()
	}
	_, _ = stdout.finish(), stderr.finish() // the last frames will fail too

	var last []any
	if err != nil {
		f := s.failureOf(x.ctx, x.r.Pattern, err)
		last, exit.ExitCode = append(last, api.ExecFrame{Error: f.Message, Reason: f.Reason}), -1
	} else if exit.Error != "" {
		last = append(last, api.ExecFrame{Error: exit.Error, Errno: exit.Errno})
	}
	return out.close(append(last, api.ExecFrame{ExitCode: &exit.ExitCode, Signal: exit.Signal, TimedOut: exit.TimedOut, OOMKilled: exit.OOMKilled})...)
}
