package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// Pause returns once a sandbox's memory, processes and disk are safely stored.
func (c *Client) Pause(ctx context.Context, id string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, post(sandboxPath(id, "/pause"), nil))
}

// Resume returns once a paused sandbox is ready for commands.
func (c *Client) Resume(ctx context.Context, id string, resume api.ResumeRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, patientPost(sandboxPath(id, "/resume"), resume))
}

// Fork returns copies of a running or paused sandbox: one, unless a count is given.
func (c *Client) Fork(ctx context.Context, id string, fork api.ForkRequest) ([]api.Sandbox, error) {
	if err := checkUTF8(nil, fork.Envs, fork.AddEnvs, fork.Labels); err != nil {
		return nil, err
	}
	r := patientPost(sandboxPath(id, "/fork"), fork)
	r.key = fork.IdempotencyKey
	forked, err := call[api.Forked](ctx, c, r)
	return forked.Children, err
}

// Rollback puts a snapshot's state in a sandbox's place, and leaves it running.
func (c *Client) Rollback(ctx context.Context, id string, rollback api.RollbackRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, patientPost(sandboxPath(id, "/rollback"), rollback))
}

// Edit changes a sandbox's labels, lifetime or ingress.
func (c *Client) Edit(ctx context.Context, id string, edit api.EditRequest) (api.Sandbox, error) {
	if err := checkUTF8(nil, edit.Labels); err != nil {
		return api.Sandbox{}, err
	}
	return call[api.Sandbox](ctx, c, request{method: http.MethodPatch, path: sandboxPath(id, ""), json: edit})
}

// Resize grows a running sandbox's disk.
func (c *Client) Resize(ctx context.Context, id string, diskMiB int) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, post(sandboxPath(id, "/resize"), api.ResizeRequest{DiskMiB: diskMiB}))
}

// Logs returns a sandbox's console, its monitor's errors and its cause of death.
func (c *Client) Logs(ctx context.Context, id string) (api.Logs, error) {
	return call[api.Logs](ctx, c, get(sandboxPath(id, "/logs")))
}
