//go:build linux

package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Mounter is the part of a Host that mounts buckets in its guests.
type Mounter interface {
	PrepareMounts(ctx context.Context, ref host.Ref) error
	Mount(ctx context.Context, ref host.Ref, specs []host.MountSpec) (failures []string, err error)
	Mounts(ctx context.Context, ref host.Ref) (ids []string, err error)
	Unmount(ctx context.Context, ref host.Ref, path string) error
}

// diskPrefix has a character that no name can.
const diskPrefix = "disk_"

func viewDisk(d *store.Disk) api.Disk {
	return api.Disk{ID: d.ID, Name: d.Name, Kind: api.DiskKindS3, Config: d.Config, CreatedAt: api.Time{Time: d.CreatedAt}}
}

// CreateDisk registers a bucket, once that has been listed with the credentials.
func (c *Control) CreateDisk(ctx context.Context, owner string, request api.DiskRequest) (api.Disk, error) {
	d := &store.Disk{ID: diskPrefix + ulid.Make().String(), Owner: owner, Name: request.Name, Config: request.Config, CreatedAt: time.Now()}
	if len(d.Name) > api.MaxDiskNameBytes || !dnsLabel.MatchString(d.Name) {
		return api.Disk{}, invalid("name %.100q is not valid; use up to %d lower-case letters, digits and inner dashes", d.Name, api.MaxDiskNameBytes)
	}
	if err := c.entrust(ctx, d, request.Credentials); err != nil {
		return api.Disk{}, err
	}
	switch err := c.store.AddDisk(ctx, d); {
	case errors.Is(err, store.ErrNameTaken):
		return api.Disk{}, api.Errorf(api.ReasonConflict, "a disk is already named %q; use it, or choose another name", d.Name)
	case errors.Is(err, store.ErrTooMany):
		return api.Disk{}, api.Errorf(api.ReasonConflict, "there are %d disks, which is the limit; delete one", api.MaxDisks)
	default:
		return viewDisk(d), err
	}
}

// entrust seals credentials into d, if they open its bucket.
func (c *Control) entrust(ctx context.Context, d *store.Disk, credentials api.DiskCredentials) error {
	place, err := locateBucket(d.Config)
	if err := cmp.Or(err, checkKeys(credentials)); err != nil {
		return err
	}
	if why := c.host.Status().NoNetwork; why != "" {
		return api.Errorf(api.ReasonNotImplemented, "sandboxes have no network here, so they cannot mount disks: %s", why)
	}
	if err := place.probe(ctx, c.networking.Dial, credentials); err != nil {
		return err
	}
	plain, err := json.Marshal(credentials)
	d.CredentialsSealed = c.secrets.Seal(d.ID, plain)
	return err
}

func (c *Control) credentialsOf(d *store.Disk) (credentials api.DiskCredentials, _ error) {
	plain, err := c.secrets.Open(d.ID, d.CredentialsSealed)
	if err != nil {
		return credentials, errors.New("the disk's credentials cannot be decrypted; set them again, or put back the secret.key that they were set under")
	}
	return credentials, json.Unmarshal(plain, &credentials)
}

func (c *Control) findDisk(ctx context.Context, owner, idOrName string) (*store.Disk, error) {
	d, err := c.store.Disk(ctx, owner, idOrName)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.ReasonNotFound, "no disk has the id or name %.100q; list them to find it", idOrName)
	}
	return d, err
}

// Disks returns a page of an owner's disks, newest first, and how many there are.
func (c *Control) Disks(ctx context.Context, owner string, limit, offset int) (page []api.Disk, total int, err error) {
	all, err := c.store.Disks(ctx, owner)
	for _, d := range window(all, limit, offset) {
		page = append(page, viewDisk(d))
	}
	return page, len(all), err
}

// Disk describes a disk.
func (c *Control) Disk(ctx context.Context, owner, idOrName string) (api.Disk, error) {
	d, err := c.findDisk(ctx, owner, idOrName)
	if err != nil {
		return api.Disk{}, err
	}
	return viewDisk(d), nil
}

// RotateDisk replaces a disk's credentials, and returns once running sandboxes have mounted it with those.
func (c *Control) RotateDisk(ctx context.Context, owner, idOrName string, credentials api.DiskCredentials) (api.Disk, error) {
	d, err := c.findDisk(ctx, owner, idOrName)
	if err == nil {
		err = c.entrust(ctx, d, credentials)
	}
	if err != nil {
		return api.Disk{}, err
	}
	ctx = context.WithoutCancel(ctx)
	if err := c.store.SetDiskCredentials(ctx, d.ID, d.CredentialsSealed); err != nil {
		return api.Disk{}, err
	}
	users, err := c.store.DiskUsers(ctx, d)
	var remounts errgroup.Group
	remounts.SetLimit(c.parallel)
	for _, sb := range users { // whatever its status: one that is starting may have read the old ones
		remounts.Go(func() error { return c.remount(ctx, sb.ID) })
	}
	return viewDisk(d), cmp.Or(err, remounts.Wait())
}

// DeleteDisk forgets a disk that no live sandbox has. The bucket is left as it is.
func (c *Control) DeleteDisk(ctx context.Context, owner, idOrName string) error {
	d, err := c.findDisk(ctx, owner, idOrName)
	if err == nil {
		err = c.store.DeleteDisk(ctx, d)
	}
	if !errors.Is(err, store.ErrInUse) {
		return err
	}
	user := "a sandbox"
	if users, _ := c.store.DiskUsers(ctx, d); len(users) > 0 {
		user = "sandbox " + users[0].ID
	}
	return api.Errorf(api.ReasonConflict, "disk %s is attached to %s; detach it, or destroy that, first", d.Name, user)
}
