//go:build linux

package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

const snapshotPath = "/v1/snapshots/{snapshot}"

type snapshotInput struct {
	Snapshot string `path:"snapshot" doc:"The snapshot's id or name"`
}

type createSnapshotInput struct {
	InSandbox
	Body *api.SnapshotRequest
}

type listSnapshotsInput struct {
	Paging
	SandboxID string `query:"sandbox_id" doc:"Only those taken of this sandbox"`
}

func (s *server) snapshotRoutes() {
	route(s, accepted(operation("create-snapshot", http.MethodPost, sandboxPath+"/snapshots", "Take a snapshot of a running or paused sandbox")),
		func(ctx context.Context, owner string, in *createSnapshotInput) (api.Snapshot, error) {
			return s.control.CreateSnapshot(ctx, owner, in.ID, *cmp.Or(in.Body, new(api.SnapshotRequest)))
		})
	route(s, operation("list-snapshots", http.MethodGet, "/v1/snapshots", "List snapshots, newest first"),
		func(ctx context.Context, owner string, in *listSnapshotsInput) (api.Page[api.Snapshot], error) {
			return fetchPage(in.Paging, func(limit, offset int) ([]api.Snapshot, int, error) {
				return s.control.ListSnapshots(ctx, owner, in.SandboxID, limit, offset)
			})
		})
	route(s, operation("get-snapshot", http.MethodGet, snapshotPath, "Describe a snapshot"),
		func(ctx context.Context, owner string, in *snapshotInput) (api.Snapshot, error) {
			return s.control.GetSnapshot(ctx, owner, in.Snapshot)
		})
	route(s, accepted(operation("delete-snapshot", http.MethodDelete, snapshotPath, "Delete a snapshot; sandboxes that were started from it go on")),
		func(ctx context.Context, owner string, in *snapshotInput) (api.Snapshot, error) {
			return s.control.DeleteSnapshot(ctx, owner, in.Snapshot)
		})
}
