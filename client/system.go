package client

import (
	"context"

	"github.com/mayfly-vm/mayfly/api"
)

// Health checks that the server is up.
func (c *Client) Health(ctx context.Context) error {
	_, err := call[api.Health](ctx, c, get("/healthz"))
	return err
}

// Whoami describes the caller.
func (c *Client) Whoami(ctx context.Context) (api.Whoami, error) {
	return call[api.Whoami](ctx, c, get("/v1/whoami"))
}

// System describes the server and its pool.
func (c *Client) System(ctx context.Context) (api.SystemInfo, error) {
	return call[api.SystemInfo](ctx, c, get("/v1/system"))
}

// DiskUsage says what takes the space in the server's data directory.
func (c *Client) DiskUsage(ctx context.Context) (api.DiskUsage, error) {
	return call[api.DiskUsage](ctx, c, get("/v1/system/df"))
}

// Verify has the server read every snapshot and image, which may take minutes.
func (c *Client) Verify(ctx context.Context) (api.Verification, error) {
	return call[api.Verification](ctx, c, post("/v1/system/verify", nil))
}

// Shapes lists the sizes of sandbox.
func (c *Client) Shapes(ctx context.Context) ([]api.Shape, error) {
	return allPages[api.Shape](ctx, c, get("/v1/shapes"), 0, 0)
}

// Rootfs lists the root images.
func (c *Client) Rootfs(ctx context.Context) (api.RootfsCatalog, error) {
	return call[api.RootfsCatalog](ctx, c, get("/v1/rootfs"))
}

// Hosts lists the machines that run sandboxes.
func (c *Client) Hosts(ctx context.Context) ([]api.Host, error) {
	return allPages[api.Host](ctx, c, get("/v1/hosts"), 0, 0)
}
