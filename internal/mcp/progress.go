package mcp

import (
	"context"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// progress tells a client that has asked for it that a call is alive, and what it waits for.
type progress struct {
	status chan string
	// stop returns once nothing more will be sent, since the result must come last.
	stop func()
}

func startProgress(ctx context.Context, request *sdk.CallToolRequest) *progress {
	p := &progress{status: make(chan string, 1), stop: func() {}}
	token := request.Params.GetProgressToken()
	if token == nil {
		return p
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	p.stop = func() { close(stopping); <-stopped }
	go func() {
		defer close(stopped)
		began, tick, message := time.Now(), time.Tick(progressEvery), "working"
		for {
			select {
			case <-stopping:
				return
			case <-tick:
			case message = <-p.status:
			}
			// A client that cannot be told has gone, and that is dealt with elsewhere.
			_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: time.Since(began).Seconds(), Message: message})
		}
	}()
	return p
}

// say never waits for the client.
func (p *progress) say(status string) {
	select {
	case p.status <- status:
	default:
	}
}
