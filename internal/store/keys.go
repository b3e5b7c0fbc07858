package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// hashKey needs no salt or stretching: keys are long and random.
func hashKey(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

// SetKey makes key the owner's only valid key of that name, creating the account if need be.
func (s *Store) SetKey(ctx context.Context, owner, name, key string) error {
	now, hash := time.Now().UnixMicro(), hashKey(key)
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO accounts (id, created_at) VALUES ($1, $2) ON CONFLICT DO NOTHING`, owner, now); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE api_keys SET revoked_at = $1 WHERE owner = $2 AND name = $3 AND revoked_at IS NULL`, now, owner, name); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO api_keys (hash, owner, name, created_at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (hash) DO UPDATE SET revoked_at = NULL`, hash, owner, name, now)
		return err
	})
}

// OwnerOfKey returns the account that a valid key belongs to.
func (s *Store) OwnerOfKey(ctx context.Context, key string) (owner string, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT owner FROM api_keys WHERE hash = $1 AND revoked_at IS NULL`, hashKey(key)).Scan(&owner)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return owner, err
}
