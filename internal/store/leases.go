package store

import (
	"context"
	"database/sql"
)

// Lease takes leases for this replica, and returns how many of them it now holds. It is for
// the caller to keep the replica's own goroutines apart.
func (s *Store) Lease(ctx context.Context, names ...string) (held int, err error) {
	all, err := queryTexts(ctx, s.readers, `WITH taken AS (INSERT INTO leases (name, holder) SELECT value, $2 FROM json_each($1) ON CONFLICT DO NOTHING RETURNING name)
		SELECT name FROM taken UNION SELECT name FROM leases WHERE holder = $2 AND name IN (SELECT value FROM json_each($1))`, asJSON{names}, s.pg.replica)
	if codeOf(err) == "23503" { // its holder has no row
		err = ErrExpelled
	}
	return len(all), err
}

// LeaseOneOf takes a lease that counts toward an owner's tally, unless that has reached a
// limit. It returns what the tally was.
func (s *Store) LeaseOneOf(ctx context.Context, owner, name string, limit int64) (before int64, err error) {
	err = s.writeIn(ctx, ofOwner(owner), func(ctx context.Context, tx *sql.Tx) error {
		if before, err = tally(ctx, tx, owner); err != nil || before >= limit {
			return err
		}
		return execAll(ctx, tx, statement(`INSERT INTO leases VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, name, s.pg.replica, owner))
	})
	return before, err
}

func tally(ctx context.Context, db querier, owner string) (count int64, err error) {
	err = db.QueryRowContext(ctx, `SELECT count(*) FROM leases WHERE tally = $1 AND tally <> ''`, owner).Scan(&count)
	return count, err
}

// Tally returns an owner's.
func (s *Store) Tally(ctx context.Context, owner string) (int64, error) {
	return tally(ctx, s.readers, owner)
}

// Release gives up those of some leases that this replica holds.
func (s *Store) Release(ctx context.Context, names ...string) error {
	return s.readers.run(ctx, `DELETE FROM leases WHERE name IN (SELECT value FROM json_each($1)) AND holder = $2`, asJSON{names}, s.pg.replica)
}
