//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

type diskInput struct {
	Disk string `path:"disk" doc:"Its id or its name"`
}

type editDiskInput struct {
	Disk string `path:"disk" doc:"Its id or its name"`
	Body api.DiskEdit
}

type listMountsInput struct {
	InSandbox
	Paging
}

type detachDiskInput struct {
	InSandbox
	Disk      string `path:"disk" doc:"Its id or its name"`
	MountPath string `query:"mount_path" doc:"Needed if the sandbox has the disk at several paths"`
}

func (s *server) diskRoutes() {
	const all, one = "/v1/disks", "/v1/disks/{disk}"
	route(s, operation("create-disk", http.MethodPost, all, "Register an S3 bucket as a disk, if the server can list it"),
		func(ctx context.Context, owner string, in *struct{ Body api.DiskRequest }) (api.Disk, error) {
			return s.control.CreateDisk(ctx, owner, in.Body)
		})
	route(s, operation("list-disks", http.MethodGet, all, "List disks, newest first"), paged(s.control.Disks))
	route(s, operation("get-disk", http.MethodGet, one, "Describe a disk"),
		func(ctx context.Context, owner string, in *diskInput) (api.Disk, error) {
			return s.control.Disk(ctx, owner, in.Disk)
		})
	route(s, operation("edit-disk", http.MethodPatch, one, "Replace a disk's credentials, in the sandboxes that have it too"),
		func(ctx context.Context, owner string, in *editDiskInput) (api.Disk, error) {
			return s.control.RotateDisk(ctx, owner, in.Disk, in.Body.Credentials)
		})
	route(s, operation("delete-disk", http.MethodDelete, one, "Forget a disk that is attached to no sandbox; its bucket is left as it is"),
		func(ctx context.Context, owner string, in *diskInput) (api.DiskDeleted, error) {
			return api.DiskDeleted{Deleted: true}, s.control.DeleteDisk(ctx, owner, in.Disk)
		})
}

func (s *server) mountRoutes() {
	const mounts = sandboxPath + "/disks"
	route(s, operation("attach-disk", http.MethodPost, mounts, "Mount a disk in a running sandbox, or try a failed mount again"),
		func(ctx context.Context, owner string, in *sent[api.DiskMount]) (api.DiskAttached, error) {
			return s.control.AttachDisk(ctx, owner, in.ID, in.Body)
		})
	route(s, operation("list-attached-disks", http.MethodGet, mounts, "List a sandbox's disks, with how each mount stands"),
		func(ctx context.Context, owner string, in *listMountsInput) (api.Page[api.AttachedDisk], error) {
			return fetchPage(in.Paging, func(limit, offset int) ([]api.AttachedDisk, int, error) {
				return s.control.AttachedDisks(ctx, owner, in.ID, limit, offset)
			})
		})
	route(s, operation("detach-disk", http.MethodDelete, mounts+"/{disk}", "Write out a disk's open files, and unmount it"),
		func(ctx context.Context, owner string, in *detachDiskInput) (api.DiskDetached, error) {
			return api.DiskDetached{Detached: true}, s.control.DetachDisk(ctx, owner, in.ID, in.Disk, in.MountPath)
		})
}
