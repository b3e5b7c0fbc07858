package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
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

// Announce sends a short text to every other replica that is listening.
func (s *Store) Announce(ctx context.Context, news string) error {
	return s.readers.run(ctx, `SELECT pg_notify('mayfly', $1)`, s.pg.replica+" "+news)
}

// Listen passes on the other replicas' announcements until ctx ends. Each time that it has
// connected it passes on "", since some may have been missed.
func (s *Store) Listen(ctx context.Context, hear func(news string)) {
	for ctx.Err() == nil {
		if err := s.listen(ctx, hear); !errors.Is(err, context.Canceled) {
			time.Sleep(time.Second / 4)
		}
	}
}

func (s *Store) listen(ctx context.Context, hear func(string)) error {
	conn, err := pgx.ConnectConfig(ctx, s.pg.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `LISTEN mayfly`); err != nil {
		return err
	}
	for hear(""); ; {
		note, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if from, news, _ := strings.Cut(note.Payload, " "); from != s.pg.replica {
			hear(news)
		}
	}
}

// NoteUses records that sandboxes are being used now.
func (s *Store) NoteUses(ctx context.Context, ids ...string) error {
	return s.readers.run(ctx, `INSERT INTO sandbox_uses SELECT DISTINCT value, now() FROM json_each($1) ORDER BY 1
		ON CONFLICT (sandbox_id) DO UPDATE SET at = excluded.at`, asJSON{ids})
}

// SinceUse returns how long ago that was last done for a sandbox, or fails with ErrNotFound.
func (s *Store) SinceUse(ctx context.Context, id string) (time.Duration, error) {
	var seconds float64
	err := s.readers.QueryRowContext(ctx, `SELECT extract(epoch FROM now() - at)::float8 FROM sandbox_uses WHERE sandbox_id = $1`, id).Scan(&seconds)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return time.Duration(seconds * float64(time.Second)), err
}
