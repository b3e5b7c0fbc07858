package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

var judgeWaits = []api.Reason{api.ReasonPreparing, api.ReasonBusy}

// Verdicts is a batch that the judge is working on.
type Verdicts struct {
	api.JudgeStart
	// Cost is what the batch was charged, once Next has reached its end, if billing is on.
	Cost *api.Credits

	ctx    context.Context
	body   io.ReadCloser
	frames *json.Decoder
}

// Judge submits a batch, waiting out a first-use build or a full queue. The caller
// must close the result; doing so early, or cancelling ctx, withdraws what is left.
func (c *Client) Judge(ctx context.Context, batch api.JudgeRequest) (*Verdicts, error) {
	response, err := c.send(ctx, request{ //nolint:bodyclose // Close closes it
		method: http.MethodPost, path: "/v1/judge", json: batch, waitFor: judgeWaits,
	})
	if err != nil {
		return nil, err
	}
	v := &Verdicts{ctx: ctx, body: response.Body, frames: json.NewDecoder(response.Body)}
	first := api.JudgeFrame{Start: &v.JudgeStart}
	if err := v.frames.Decode(&first); err != nil {
		return nil, errors.Join(brokenStream(ctx, err), v.Close())
	}
	return v, nil
}

// PrepareJudge checks a batch, and makes what its programs would run on, without running
// them. It needs no programs.
func (c *Client) PrepareJudge(ctx context.Context, batch api.JudgeRequest) (api.JudgeStart, error) {
	return call[api.JudgeStart](ctx, c, request{method: http.MethodPost, path: "/v1/judge/prepare", json: batch, waitFor: judgeWaits})
}

// DebugProgram creates a sandbox that holds a batch's only program. The caller must destroy it.
func (c *Client) DebugProgram(ctx context.Context, batch api.JudgeRequest) (api.DebugSandbox, error) {
	return call[api.DebugSandbox](ctx, c, request{method: http.MethodPost, path: "/v1/judge/debug", json: batch, waitFor: judgeWaits})
}

// Next returns the next verdict to be reached, or io.EOF after the last.
func (v *Verdicts) Next() (api.Verdict, error) {
	for {
		var frame api.JudgeFrame
		switch err := v.frames.Decode(&frame); {
		case err != nil:
			return api.Verdict{}, brokenStream(v.ctx, err)
		case frame.Verdict != nil:
			return *frame.Verdict, nil
		case frame.Stopped != nil:
			v.Cost = frame.Cost
			return api.Verdict{}, &api.Error{Reason: frame.Stopped.Reason, Message: frame.Stopped.Message}
		case frame.Done:
			v.Cost = frame.Cost
			return api.Verdict{}, io.EOF
		}
	}
}

// Close ends the stream.
func (v *Verdicts) Close() error { return v.body.Close() }
