package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"strings"
	"time"
)

// Enlist makes this store a replica's, with an id of its own. It comes before any other use.
func (s *Store) Enlist(ctx context.Context) error {
	id := "replica-" + strings.ToLower(rand.Text()[:12])
	err := s.readers.run(ctx, `INSERT INTO replicas (id) VALUES ($1) ON CONFLICT DO NOTHING`, id)
	s.pg.replica = id
	return err
}

// Replica returns that id.
func (s *Store) Replica() string { return s.pg.replica }

// Beat says that this replica lives, or fails with ErrExpelled. It tries only once.
func (s *Store) Beat(ctx context.Context) error {
	result, err := s.pg.side.Exec(ctx, `UPDATE replicas SET seen_at = now() WHERE id = $1`, s.pg.replica)
	if err == nil && result.RowsAffected() == 0 {
		return ErrExpelled
	}
	return err
}

// Expel ends the replicas that have been silent for a time, and returns them.
func (s *Store) Expel(ctx context.Context, silence time.Duration) ([]string, error) {
	const silent = `seen_at < now() - $1 * interval '1 second'`
	found, err := queryTexts(ctx, s.readers, `SELECT id FROM replicas WHERE `+silent, silence.Seconds())
	if len(found) == 0 {
		return nil, err
	}
	return s.dismiss(ctx, silent, silence.Seconds())
}

// Resign gives up all that this replica holds.
func (s *Store) Resign(ctx context.Context) error {
	_, err := s.dismiss(ctx, `id = $1`, s.pg.replica)
	return err
}

// dismiss frees replicas' leases, hosts and jobs. It runs alone, so whatever they were writing is over by then.
func (s *Store) dismiss(ctx context.Context, where string, arg any) (gone []string, err error) {
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if gone, err = queryTexts(ctx, tx, `DELETE FROM replicas WHERE `+where+` RETURNING id`, arg); err != nil {
			return err
		}
		// River would rescue them itself, but only after as long as a job may take.
		return execAll(ctx, tx, statement(`UPDATE river_job SET state = 'available' WHERE state = 'running'
			AND attempted_by[cardinality(attempted_by)] IN (SELECT value FROM json_each($1))`, asJSON{gone}))
	})
	return gone, err
}
