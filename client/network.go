package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// Egress returns a sandbox's rules. With no rules, it may reach any public address.
func (c *Client) Egress(ctx context.Context, id string) (api.Egress, error) {
	return call[api.Egress](ctx, c, get(sandboxPath(id, "/egress")))
}

// SetEgress replaces a sandbox's rules, which are in force when it returns. With none,
// the sandbox has the server's default.
func (c *Client) SetEgress(ctx context.Context, id string, rules []string) (api.Egress, error) {
	return call[api.Egress](ctx, c, request{method: http.MethodPut, path: sandboxPath(id, "/egress"), json: api.EgressRequest{Egress: rules}})
}

// EgressLog returns what a sandbox was allowed and denied.
func (c *Client) EgressLog(ctx context.Context, id string) (api.EgressLog, error) {
	return call[api.EgressLog](ctx, c, get(sandboxPath(id, "/egress/log")))
}

// ClearEgressLog empties a sandbox's egress log.
func (c *Client) ClearEgressLog(ctx context.Context, id string) (api.EgressLog, error) {
	return call[api.EgressLog](ctx, c, request{method: http.MethodDelete, path: sandboxPath(id, "/egress/log")})
}

// Presets lists the server's presets, and its default rules.
func (c *Client) Presets(ctx context.Context) (api.Presets, error) {
	return call[api.Presets](ctx, c, get("/v1/egress/presets"))
}

// Bandwidth returns a sandbox's quota, and its use of the network.
func (c *Client) Bandwidth(ctx context.Context, id string) (api.Bandwidth, error) {
	return call[api.Bandwidth](ctx, c, get(sandboxPath(id, "/bandwidth")))
}

// Recharge adds to a sandbox's bandwidth quota.
func (c *Client) Recharge(ctx context.Context, id string, bytes int64) (api.Bandwidth, error) {
	return call[api.Bandwidth](ctx, c, post(sandboxPath(id, "/bandwidth/recharge"), api.RechargeRequest{AddBytes: bytes}))
}

// URL returns the URL of a sandbox's port, with a new token if it requires one.
func (c *Client) URL(ctx context.Context, id string, url api.URLRequest) (api.URL, error) {
	return call[api.URL](ctx, c, post(sandboxPath(id, "/urls"), url))
}

func networkPath(idOrName string) string { return "/v1/networks/" + segment(idOrName) }

// CreateNetwork makes a private network.
func (c *Client) CreateNetwork(ctx context.Context, name string) (api.Network, error) {
	return call[api.Network](ctx, c, post("/v1/networks", api.NetworkRequest{Name: name}))
}

// Networks lists private networks, newest first.
func (c *Client) Networks(ctx context.Context) ([]api.Network, error) {
	return allPages[api.Network](ctx, c, get("/v1/networks"), 0, 0)
}

// Network describes a private network, with its members.
func (c *Client) Network(ctx context.Context, idOrName string) (api.Network, error) {
	return call[api.Network](ctx, c, get(networkPath(idOrName)))
}

// DeleteNetwork deletes a private network that has no members.
func (c *Client) DeleteNetwork(ctx context.Context, idOrName string) error {
	_, err := call[api.Done](ctx, c, request{method: http.MethodDelete, path: networkPath(idOrName)})
	return err
}

// AttachNetwork puts a sandbox in a private network.
func (c *Client) AttachNetwork(ctx context.Context, id, network string) error {
	_, err := call[api.Done](ctx, c, post(sandboxPath(id, "/networks"), api.NetworkRef{ID: network}))
	return err
}

// DetachNetwork takes a sandbox out of a private network.
func (c *Client) DetachNetwork(ctx context.Context, id, network string) error {
	_, err := call[api.Done](ctx, c, request{method: http.MethodDelete, path: sandboxPath(id, "/networks/"+segment(network))})
	return err
}
