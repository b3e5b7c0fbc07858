package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Disk is the record of a bucket. Sandboxes' records say where it is mounted.
type Disk struct {
	ID, Owner, Name   string
	Config            api.DiskConfig
	CredentialsSealed []byte
	CreatedAt         time.Time
}

// Mount is a disk, by id, at a path in a sandbox.
type Mount struct {
	api.DiskMount
	// Failure is why the last attempt to mount it failed, if that did.
	Failure string `json:"failure,omitempty"`
}

const (
	diskColumns = `id, owner, name, config, credentials_sealed, created_at`
	selectDisks = `SELECT ` + diskColumns + ` FROM disks WHERE `
)

func (d *Disk) fields() []any {
	return []any{&d.ID, &d.Owner, &d.Name, asJSON{&d.Config}, &d.CredentialsSealed, asMicros{&d.CreatedAt}}
}

// AddDisk records a disk, or fails with ErrNameTaken or ErrTooMany.
func (s *Store) AddDisk(ctx context.Context, disk *Disk) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := checkRoom(ctx, tx, api.MaxDisks, "disks", `owner = $1`, disk.Owner); err != nil {
			return err
		}
		return insertNamed(ctx, tx, "disks", diskColumns, disk.fields())
	})
}

// SetDiskCredentials replaces a disk's sealed credentials.
func (s *Store) SetDiskCredentials(ctx context.Context, id string, sealed []byte) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		return execAll(ctx, tx, statement(`UPDATE disks SET credentials_sealed = $1 WHERE id = $2`, sealed, id))
	})
}

// DeleteDisk deletes a disk, or fails with ErrInUse.
func (s *Store) DeleteDisk(ctx context.Context, disk *Disk) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		users, err := diskUsers(ctx, tx, disk)
		if err != nil {
			return err
		}
		if len(users) > 0 {
			return ErrInUse
		}
		return execAll(ctx, tx, statement(`DELETE FROM disks WHERE id = $1`, disk.ID))
	})
}

// checkMounts keeps a sandbox from a disk that has been deleted since it was found.
func checkMounts(ctx context.Context, tx *sql.Tx, mounts []Mount) error {
	for _, m := range mounts {
		if _, err := queryOne[Disk](ctx, tx, selectDisks+`id = $1`, m.DiskID); errors.Is(err, ErrNotFound) {
			return api.Errorf(api.ReasonNotFound, "disk %s has just been deleted", m.DiskID)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Disk returns one of an owner's disks, by id or name.
func (s *Store) Disk(ctx context.Context, owner, idOrName string) (*Disk, error) {
	return queryOne[Disk](ctx, s.readers, selectDisks+`owner = $1 AND (id = $2 OR name = $2)`, owner, idOrName)
}

// Disks returns an owner's disks, newest first.
func (s *Store) Disks(ctx context.Context, owner string) ([]*Disk, error) {
	return queryAll[Disk](ctx, s.readers, selectDisks+`owner = $1 ORDER BY id DESC`, owner)
}

// DiskUsers returns the live sandboxes that a disk is attached to.
func (s *Store) DiskUsers(ctx context.Context, disk *Disk) ([]*Sandbox, error) {
	return diskUsers(ctx, s.readers, disk)
}

func diskUsers(ctx context.Context, db querier, disk *Disk) ([]*Sandbox, error) {
	found, err := queryAll[Sandbox](ctx, db, selectSandboxes+`ended_at IS NULL AND owner = $1 AND mounts LIKE $2`, disk.Owner, "%"+disk.ID+"%")
	return slices.DeleteFunc(found, func(sb *Sandbox) bool { // a path may have the id in it
		return !slices.ContainsFunc(sb.Mounts, func(m Mount) bool { return m.DiskID == disk.ID })
	}), err
}
