package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/mayfly-vm/mayfly/api"
)

func diskPath(idOrName string) string { return "/v1/disks/" + segment(idOrName) }

// CreateDisk registers a bucket, if the server can list it.
func (c *Client) CreateDisk(ctx context.Context, disk api.DiskRequest) (api.Disk, error) {
	return call[api.Disk](ctx, c, post("/v1/disks", disk))
}

// Disks lists disks, newest first.
func (c *Client) Disks(ctx context.Context) ([]api.Disk, error) {
	return allPages[api.Disk](ctx, c, get("/v1/disks"), 0, 0)
}

// Disk describes a disk.
func (c *Client) Disk(ctx context.Context, idOrName string) (api.Disk, error) {
	return call[api.Disk](ctx, c, get(diskPath(idOrName)))
}

// RotateDisk replaces a disk's credentials, in the sandboxes that have it too.
func (c *Client) RotateDisk(ctx context.Context, idOrName string, credentials api.DiskCredentials) (api.Disk, error) {
	return call[api.Disk](ctx, c, request{method: http.MethodPatch, path: diskPath(idOrName), json: api.DiskEdit{Credentials: credentials}})
}

// DeleteDisk forgets a disk that is attached to no sandbox. Its bucket is left as it is.
func (c *Client) DeleteDisk(ctx context.Context, idOrName string) error {
	_, err := call[api.DiskDeleted](ctx, c, request{method: http.MethodDelete, path: diskPath(idOrName)})
	return err
}

// AttachDisk mounts a disk in a running sandbox. A mount that fails is not an error: see
// the answer's MountStatus. The disk then stays attached, and the same call tries again.
func (c *Client) AttachDisk(ctx context.Context, id string, mount api.DiskMount) (api.DiskAttached, error) {
	return call[api.DiskAttached](ctx, c, post(sandboxPath(id, "/disks"), mount))
}

// AttachedDisks lists a sandbox's disks, with how each mount stands.
func (c *Client) AttachedDisks(ctx context.Context, id string) ([]api.AttachedDisk, error) {
	return allPages[api.AttachedDisk](ctx, c, get(sandboxPath(id, "/disks")), 0, 0)
}

// DetachDisk writes out a disk's open files, and unmounts it. mountPath may be empty if it is at one path only.
func (c *Client) DetachDisk(ctx context.Context, id, disk, mountPath string) error {
	r := request{method: http.MethodDelete, path: sandboxPath(id, "/disks/"+segment(disk)), query: url.Values{}}
	setIf(r.query, "mount_path", mountPath)
	_, err := call[api.DiskDetached](ctx, c, r)
	return err
}
