package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// CreateSnapshot saves a running or paused sandbox, and returns once that is ready.
func (c *Client) CreateSnapshot(ctx context.Context, sandboxID string, snapshot api.SnapshotRequest) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, post(sandboxPath(sandboxID, "/snapshots"), snapshot))
}

// Snapshots lists snapshots, newest first: those of one sandbox, or all if its id is empty.
func (c *Client) Snapshots(ctx context.Context, sandboxID string) ([]api.Snapshot, error) {
	r := get("/v1/snapshots")
	setIf(r.query, "sandbox_id", sandboxID)
	return allPages[api.Snapshot](ctx, c, r, 0, 0)
}

// Snapshot describes a snapshot.
func (c *Client) Snapshot(ctx context.Context, idOrName string) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, get("/v1/snapshots/"+segment(idOrName)))
}

// DeleteSnapshot deletes a snapshot. Sandboxes that were started from it go on.
func (c *Client) DeleteSnapshot(ctx context.Context, idOrName string) (api.Snapshot, error) {
	return call[api.Snapshot](ctx, c, request{method: http.MethodDelete, path: "/v1/snapshots/" + segment(idOrName)})
}
