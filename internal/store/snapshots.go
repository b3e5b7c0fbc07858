package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Snapshot is the record of a user's snapshot.
type Snapshot struct {
	ID, Owner, Name, SandboxID string
	Type                       api.SnapshotType
	Status                     api.SnapshotStatus
	Saved, Shape, Rootfs       string
	VCPU, MemMiB, DiskMiB      int
	SizeBytes                  int64
	Durable                    bool
	CreatedAt, ReadyAt         time.Time
}

const (
	snapshotColumns = `id, owner, name, sandbox_id, type, status, saved, shape, rootfs, vcpu, mem_mib, disk_mib, size_bytes, created_at, ready_at, durable`
	selectSnapshots = `SELECT ` + snapshotColumns + ` FROM snapshots WHERE `
)

func (s *Snapshot) fields() []any {
	return []any{
		&s.ID, &s.Owner, &s.Name, &s.SandboxID, &s.Type, &s.Status, &s.Saved, &s.Shape, &s.Rootfs,
		&s.VCPU, &s.MemMiB, &s.DiskMiB, &s.SizeBytes, asMicros{&s.CreatedAt}, asMicros{&s.ReadyAt}, &s.Durable,
	}
}

// AddSnapshot records a snapshot if the storage quota allows, or fails with ErrNameTaken.
func (s *Store) AddSnapshot(ctx context.Context, snap *Snapshot) error {
	return s.writeIn(ctx, ofOwner(snap.Owner), func(ctx context.Context, tx *sql.Tx) error {
		if err := s.admit(ctx, tx, snap.Owner, Footprint{StorageMiB: int64(snap.MemMiB)}, false); err != nil {
			return err
		}
		return insertNamed(ctx, tx, "snapshots", snapshotColumns, snap.fields())
	})
}

// FinishSnapshot marks a snapshot ready.
func (s *Store) FinishSnapshot(ctx context.Context, snap *Snapshot, size int64) error {
	snap.Status, snap.SizeBytes, snap.ReadyAt = api.SnapshotReady, size, time.Now()
	return s.exec(ctx, statement(`UPDATE snapshots SET status = $1, size_bytes = $2, ready_at = $3 WHERE id = $4`,
		snap.Status, size, asMicros{&snap.ReadyAt}, snap.ID))
}

// DeleteSnapshot deletes a snapshot's record.
func (s *Store) DeleteSnapshot(ctx context.Context, id string) error {
	return s.exec(ctx, statement(`DELETE FROM snapshots WHERE id = $1`, id))
}

// Snapshot returns one of an owner's snapshots, by id or name.
func (s *Store) Snapshot(ctx context.Context, owner, idOrName string) (*Snapshot, error) {
	return queryOne[Snapshot](ctx, s.readers, selectSnapshots+`owner = $1 AND $2 <> '' AND (id = $2 OR name = $2)`, owner, idOrName)
}

// Snapshots returns a page of an owner's snapshots, newest first, and how many
// there are. With a sandbox's id, only those taken of it count.
func (s *Store) Snapshots(ctx context.Context, owner, sandboxID string, limit, offset int) (page []*Snapshot, total int, err error) {
	const where = `owner = $1 AND $2 IN ('', sandbox_id)`
	if total, err = countOf(ctx, s.readers, "snapshots", where, owner, sandboxID); err != nil {
		return nil, 0, err
	}
	page, err = queryAll[Snapshot](ctx, s.readers, selectSnapshots+where+` ORDER BY id DESC LIMIT $3 OFFSET $4`, owner, sandboxID, limit, offset)
	return page, total, err
}

// AllSnapshots returns every owner's snapshots, oldest first.
func (s *Store) AllSnapshots(ctx context.Context) ([]*Snapshot, error) {
	return queryAll[Snapshot](ctx, s.readers, selectSnapshots+`TRUE ORDER BY id`)
}

// UnfinishedSnapshots returns every owner's that are being taken, or were when their server stopped.
func (s *Store) UnfinishedSnapshots(ctx context.Context) ([]*Snapshot, error) {
	return queryAll[Snapshot](ctx, s.readers, selectSnapshots+`status <> $1`, api.SnapshotReady)
}

// Needed reports whether any sandbox or snapshot names a saved state, besides the
// one whose id is given.
func (s *Store) Needed(ctx context.Context, saved, besides string) (needed bool, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM sandboxes WHERE saved <> '' AND saved = $1 AND id <> $2)
		OR EXISTS (SELECT 1 FROM snapshots WHERE saved = $1 AND id <> $2)`, saved, besides).Scan(&needed)
	return needed, err
}
