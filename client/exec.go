package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/mayfly-vm/mayfly/api"
)

// execRequest asks for base64, so that input and output are exact.
func execRequest(id string, exec api.ExecRequest, stream bool) (request, error) {
	if exec.Encoding != api.EncodingBase64 {
		exec.Stdin, exec.Encoding = base64.StdEncoding.EncodeToString([]byte(exec.Stdin)), api.EncodingBase64
	}
	exec.Stream = stream
	err := checkUTF8(append([]string{exec.Cmd, exec.Cwd}, exec.Args...), exec.Env)
	return request{method: http.MethodPost, path: sandboxPath(id, "/exec"), json: exec}, err
}

// Exec runs a command to its end, and returns up to api.MaxOutputBytes of each
// stream: the exact bytes, or base64 if the request asks for that. A command
// that fails is not an error. Cancelling ctx kills it.
func (c *Client) Exec(ctx context.Context, id string, exec api.ExecRequest) (api.ExecResponse, error) {
	r, err := execRequest(id, exec, false)
	if err != nil {
		return api.ExecResponse{}, err
	}
	response, err := call[api.ExecResponse](ctx, c, r)
	if err != nil || exec.Encoding == api.EncodingBase64 {
		return response, err
	}
	stdout, outErr := base64.StdEncoding.DecodeString(response.Result.Stdout)
	stderr, errErr := base64.StdEncoding.DecodeString(response.Result.Stderr)
	response.Result.Stdout, response.Result.Stderr = string(stdout), string(stderr)
	return response, errors.Join(outErr, errErr)
}

// Command is a streamed command.
type Command struct {
	client *Client
	ctx    context.Context
	path   string // empty if it did not start
	body   io.ReadCloser
}

// Start runs a command whose output is streamed. The caller must call Wait.
// Cancelling ctx kills the command's process tree.
func (c *Client) Start(ctx context.Context, id string, exec api.ExecRequest) (*Command, error) {
	r, err := execRequest(id, exec, true)
	if err != nil {
		return nil, err
	}
	response, err := c.send(ctx, r) //nolint:bodyclose // Wait closes it
	if err != nil {
		return nil, err
	}
	command := &Command{client: c, ctx: ctx, body: response.Body}
	if execID := response.Header.Get(api.ExecIDHeader); execID != "" {
		command.path = sandboxPath(id, "/exec/"+url.PathEscape(execID))
	}
	return command, nil
}

// Wait copies the command's output, exactly and without limit, until it ends. If
// a write fails, the command is killed.
func (cmd *Command) Wait(stdout, stderr io.Writer) (api.Exit, error) {
	defer cmd.body.Close()
	var failure api.ExecFrame
	for frames := json.NewDecoder(cmd.body); ; {
		var frame api.ExecFrame
		if err := frames.Decode(&frame); err != nil {
			return api.Exit{}, brokenStream(cmd.ctx, err)
		}
		if err := errors.Join(writeBase64(stdout, frame.Stdout), writeBase64(stderr, frame.Stderr)); err != nil {
			return api.Exit{}, err
		}
		if frame.Error != "" {
			failure = frame
		}
		if frame.ExitCode == nil {
			continue
		}
		_, _ = io.Copy(io.Discard, cmd.body) // so that the connection can be used again
		if failure.Reason != "" {
			return api.Exit{}, &api.Error{Reason: failure.Reason, Message: failure.Error}
		}
		return api.Exit{
			ExitCode: *frame.ExitCode, Signal: frame.Signal, TimedOut: frame.TimedOut, OOMKilled: frame.OOMKilled,
			Error: failure.Error, Errno: failure.Errno,
		}, nil
	}
}

func writeBase64(w io.Writer, text string) error {
	data, err := base64.StdEncoding.DecodeString(text)
	if err == nil && len(data) > 0 {
		_, err = w.Write(data)
	}
	return err
}

// Feed copies in to the stdin of a command that was started with KeepStdin, and
// then closes that. Run it beside Wait.
func (cmd *Command) Feed(ctx context.Context, in io.Reader) error {
	return cmd.post(ctx, request{path: "/stdin", raw: io.NopCloser(in), contentType: "application/octet-stream"})
}

// Signal sends a signal, such as "SIGINT", to the command's process group.
func (cmd *Command) Signal(ctx context.Context, signal string) error {
	return cmd.post(ctx, request{path: "/signal", json: api.SignalRequest{Signal: signal}})
}

func (cmd *Command) post(ctx context.Context, r request) error {
	if cmd.path == "" {
		return api.Errorf(api.ReasonNotFound, "the command did not start")
	}
	r.method, r.path = http.MethodPost, cmd.path+r.path
	_, err := call[api.Done](ctx, cmd.client, r)
	return err
}
