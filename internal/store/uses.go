package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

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
