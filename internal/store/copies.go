package store

import (
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// AddCopies records that a host has some saved states or images, or is about to.
func (s *Store) AddCopies(ctx context.Context, host string, names ...string) error {
	return s.readers.run(ctx, `INSERT INTO copies (name, host) SELECT value, hosts.id FROM json_each($2), hosts WHERE hosts.id = $1 ON CONFLICT DO NOTHING`, host, asJSON{names})
}

// DropCopies records that it has them no longer.
func (s *Store) DropCopies(ctx context.Context, host string, names ...string) error {
	return s.readers.run(ctx, `DELETE FROM copies WHERE host = $1 AND name IN (SELECT value FROM json_each($2)) AND enlisted($3)`, host, asJSON{names}, s.pg.replica)
}

// Copy is one of those.
type Copy struct {
	Name     string
	InBucket bool
	Age      time.Duration
}

func (c *Copy) fields() []any { return []any{&c.Name, &c.InBucket, &c.Age} }

// CopiesOn returns a host's, oldest first.
func (s *Store) CopiesOn(ctx context.Context, host string) ([]*Copy, error) {
	return queryAll[Copy](ctx, s.readers, `SELECT name, coalesce(in_bucket, FALSE), (extract(epoch FROM now() - made_at) * 1e9)::bigint
		FROM copies LEFT JOIN stored USING (name) WHERE host = $1 ORDER BY made_at`, host)
}

// Holders returns the hosts that have a copy, the most lately heard first.
func (s *Store) Holders(ctx context.Context, name string) ([]*Host, error) {
	return hostsIn(ctx, s.readers, `id IN (SELECT host FROM copies WHERE name = $1) ORDER BY seen_at DESC`, name)
}

// NoteStored adds to what is known of a saved state or an image: the machine that its memory
// needs, unless that is "", and that it is in the bucket, if it is.
func (s *Store) NoteStored(ctx context.Context, name, machine string, inBucket bool) error {
	return s.readers.run(ctx, `INSERT INTO stored VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE
		SET machine = coalesce(nullif($2, ''), stored.machine), in_bucket = stored.in_bucket OR $3`, name, machine, inBucket)
}

// Remade forgets that an image was in the bucket, unless a record has kept it there: a pulled one's name recurs.
func (s *Store) Remade(ctx context.Context, image string) error {
	return s.readers.run(ctx, `DELETE FROM stored WHERE name = $1 AND NOT EXISTS (SELECT FROM templates WHERE image = $1) AND NOT EXISTS (SELECT FROM images WHERE image = $1)`, image)
}

// StoredFacts returns those. For a name that is unknown they are zero.
func (s *Store) StoredFacts(ctx context.Context, name string) (machine string, inBucket bool, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT coalesce(max(machine), ''), coalesce(bool_or(in_bucket), FALSE) FROM stored WHERE name = $1`, name).Scan(&machine, &inBucket)
	return machine, inBucket, err
}

// Stranded returns the paused sandboxes whose state is neither in the bucket nor on any host that has not been lost.
func (s *Store) Stranded(ctx context.Context) ([]*Sandbox, error) {
	return s.query(ctx, `saved <> '' AND saved <> durable AND status = $1 AND NOT EXISTS (SELECT FROM stored WHERE stored.name = saved AND in_bucket)
		AND NOT EXISTS (SELECT FROM copies JOIN hosts ON hosts.id = copies.host WHERE copies.name = saved AND NOT lost)`, api.StatusPaused)
}

// PausedFor returns the sandboxes that have a status with a reason.
func (s *Store) PausedFor(ctx context.Context, status api.Status, reason string) ([]*Sandbox, error) {
	return s.query(ctx, `ended_at IS NULL AND status = $1 AND starts_with(status_reason, $2)`, status, reason)
}

// Unuploaded counts what a record names, is not in the bucket, and is on a host.
func (s *Store) Unuploaded(ctx context.Context, host string) (int, error) {
	names, err := queryTexts(ctx, s.readers, `SELECT name FROM copies LEFT JOIN stored USING (name) WHERE host = $1 AND in_bucket IS NOT TRUE`, host)
	if err != nil || len(names) == 0 {
		return 0, err
	}
	named, err := s.Named(ctx, names, false)
	return len(named), err
}
