package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func processPath(id, process, rest string) string {
	return sandboxPath(id, "/processes/"+segment(process)+rest)
}

func checkProcess(process api.ProcessRequest) error {
	return checkUTF8(append([]string{process.Cmd, process.Cwd}, process.Args...), process.Env)
}

// StartProcess starts a process that outlives the call, and goes through pauses and forks.
func (c *Client) StartProcess(ctx context.Context, id string, process api.ProcessRequest) (api.Process, error) {
	if err := checkProcess(process); err != nil {
		return api.Process{}, err
	}
	return call[api.Process](ctx, c, post(sandboxPath(id, "/processes"), process))
}

// Processes lists a sandbox's managed processes and shells, oldest first, with those that have exited.
func (c *Client) Processes(ctx context.Context, id string) ([]api.Process, error) {
	list, err := call[api.Processes](ctx, c, get(sandboxPath(id, "/processes")))
	return list.Processes, err
}

// Process describes a managed process.
func (c *Client) Process(ctx context.Context, id, process string) (api.Process, error) {
	return call[api.Process](ctx, c, get(processPath(id, process, "")))
}

// WaitProcess waits, for as long as ctx allows, until a process has exited. With tree it
// waits for all that the process started too.
func (c *Client) WaitProcess(ctx context.Context, id, process string, tree bool) (api.Process, error) {
	r := get(processPath(id, process, "/wait"))
	if tree {
		r.query.Set("scope", api.ScopeTree)
	}
	for {
		if view, err := call[api.Process](ctx, c, r); api.ReasonOf(err) != api.ReasonRequestTimeout {
			return view, err
		}
	}
}

// StopProcess sends SIGTERM to a process's whole tree, and SIGKILL to what is left after grace.
func (c *Client) StopProcess(ctx context.Context, id, process string, grace time.Duration) (api.Process, error) {
	r := get(processPath(id, process, ""))
	r.method = http.MethodDelete
	r.query.Set("grace_ms", fmt.Sprint(grace.Milliseconds()))
	return call[api.Process](ctx, c, r)
}

// WriteProcess returns once a process's stdin or terminal has taken all of data.
func (c *Client) WriteProcess(ctx context.Context, id, process string, data []byte) error {
	for part := range slices.Chunk(data, api.MaxProcessInputBytes) {
		if err := c.tellProcess(ctx, id, process, "/input", api.ProcessInput{Data: part}); err != nil {
			return err
		}
	}
	return nil
}

// CloseProcessStdin ends the input of a process that has no terminal.
func (c *Client) CloseProcessStdin(ctx context.Context, id, process string) error {
	return c.tellProcess(ctx, id, process, "/stdin/close", nil)
}

// ResizeProcess sets the size of a process's terminal.
func (c *Client) ResizeProcess(ctx context.Context, id, process string, size api.TerminalSize) error {
	return c.tellProcess(ctx, id, process, "/resize", size)
}

// SignalProcess sends a signal, such as "SIGINT", to a process's group, or to the group that has its terminal.
func (c *Client) SignalProcess(ctx context.Context, id, process, signal string) error {
	return c.tellProcess(ctx, id, process, "/signal", api.SignalRequest{Signal: signal})
}

func (c *Client) tellProcess(ctx context.Context, id, process, route string, body any) error {
	_, err := call[struct{}](ctx, c, post(processPath(id, process, route), body))
	return err
}

// FollowProcess passes on each piece of a process's output whose Seq is over after, and returns
// the frame that says how it exited. If some is no longer kept, api.OldestSeq of the error
// says where to go on from.
func (c *Client) FollowProcess(ctx context.Context, id, process string, after int64, each func(api.ProcessFrame) error) (api.ProcessFrame, error) {
	r := get(processPath(id, process, "/connect"))
	r.query.Set("after", fmt.Sprint(after))
	response, err := c.send(ctx, r)
	if err != nil {
		return api.ProcessFrame{}, err
	}
	defer response.Body.Close()
	for frames := json.NewDecoder(response.Body); ; {
		var frame api.ProcessFrame
		switch err = frames.Decode(&frame); {
		case err != nil:
			err = brokenStream(ctx, err)
		case frame.Type == api.FrameExit:
			return frame, nil
		case frame.Reason == api.ReasonOutputExpired:
			err = api.OutputExpired(frame.OldestSeq)
		case frame.Type == api.FrameError:
			err = &api.Error{Reason: frame.Reason, Message: frame.Error}
		case frame.Type == api.FrameData:
			err = each(frame)
		}
		if err != nil {
			return api.ProcessFrame{}, err
		}
	}
}
