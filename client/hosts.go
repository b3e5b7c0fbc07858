package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// These calls need an operator's key, and a cluster.

func hostPath(id string) string { return "/v1/hosts/" + segment(id) }

// DrainHost gives a host no new work, and begins to move its sandboxes to others. Hosts says when it is Drained.
func (c *Client) DrainHost(ctx context.Context, id string) (api.Host, error) {
	return call[api.Host](ctx, c, post(hostPath(id)+"/drain", nil))
}

// UndrainHost gives a draining host work again.
func (c *Client) UndrainHost(ctx context.Context, id string) (api.Host, error) {
	return call[api.Host](ctx, c, request{method: http.MethodDelete, path: hostPath(id) + "/drain"})
}

// RemoveHost forgets a host that is dead or drained.
func (c *Client) RemoveHost(ctx context.Context, id string) (api.Host, error) {
	return call[api.Host](ctx, c, request{method: http.MethodDelete, path: hostPath(id)})
}
