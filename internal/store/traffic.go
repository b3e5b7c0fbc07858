package store

import (
	"context"
	"database/sql"
	"errors"
)

// Traffic reads what SetTraffic stored for a sandbox, if anything.
func (s *Store) Traffic(ctx context.Context, id string, into any) error {
	return trafficIn(ctx, s.readers, id, into)
}

func trafficIn(ctx context.Context, db querier, id string, into any) error {
	err := db.QueryRowContext(ctx, `SELECT traffic FROM sandbox_traffic WHERE sandbox_id = $1`, id).Scan(asJSON{into})
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}

// SetTraffic stores one record of traffic, as JSON, for each of some sandboxes. sent is
// that record's field of the same name, whose growth is added to the owner's usage.
func (s *Store) SetTraffic(ctx context.Context, traffic any, sent int64, ids ...string) error {
	return s.writeIn(ctx, ofSandbox(ids[0]), func(ctx context.Context, tx *sql.Tx) error {
		all, err := queryAll[Sandbox](ctx, tx, selectSandboxes+`id IN (SELECT value FROM json_each($1))`, asJSON{ids})
		for _, sb := range all {
			var before struct{ Sent int64 }
			err := trafficIn(ctx, tx, sb.ID, &before)
			if err == nil && sent > before.Sent {
				err = addSums(ctx, tx, sb.Owner, Sums{Start: s.now(), Shape: sb.Shape, BytesSent: sent - before.Sent})
			}
			if err == nil {
				err = execAll(ctx, tx, statement(`INSERT INTO sandbox_traffic VALUES ($1, $2) ON CONFLICT (sandbox_id) DO UPDATE SET traffic = $2`, sb.ID, asJSON{traffic}))
			}
			if err != nil {
				return err
			}
		}
		return err
	})
}
