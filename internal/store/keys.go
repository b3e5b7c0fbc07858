package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// KeyKind says what a key opens.
type KeyKind string

// The kinds of key.
const (
	KindKey     KeyKind = "key"     // an account
	KindToken   KeyKind = "token"   // the sandbox that is its scope
	KindSession KeyKind = "session" // an account, for a while, unless the key that is its scope is revoked
)

// Key is the record of a secret. The secret itself is never stored.
type Key struct {
	ID, Owner, Name, Hint, Scope            string
	Kind                                    KeyKind
	CreatedAt, UsedAt, RotatedAt, RevokedAt time.Time
	hash                                    string
}

const (
	keyColumns = `id, owner, name, hint, scope, kind, created_at, used_at, rotated_at, revoked_at, hash`
	selectKeys = `SELECT ` + keyColumns + ` FROM api_keys WHERE `
)

func (k *Key) fields() []any {
	return []any{
		&k.ID, &k.Owner, &k.Name, &k.Hint, &k.Scope, &k.Kind,
		asMicros{&k.CreatedAt}, asMicros{&k.UsedAt}, asMicros{&k.RotatedAt}, asMicros{&k.RevokedAt}, &k.hash,
	}
}

// hashKey needs no salt or stretching: keys are long and random.
func hashKey(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

// NewKey returns the record of a secret.
func NewKey(kind KeyKind, owner, secret string) *Key {
	const shown = 4
	prefix := secret[:strings.LastIndex(secret[:min(len(secret), len(api.TokenPrefix))], "_")+1]
	return &Key{
		ID: string(kind) + "_" + strings.ToLower(rand.Text()[:16]), Kind: kind, Owner: owner,
		Hint: prefix + "..." + secret[max(0, len(secret)-shown):], hash: hashKey(secret),
	}
}

func (s *Store) insertKey(ctx context.Context, tx *sql.Tx, key *Key) error {
	if key.CreatedAt.IsZero() {
		key.CreatedAt = s.now()
	}
	return insertNamed(ctx, tx, "api_keys", keyColumns, key.fields())
}

// SetKey makes secret the owner's only valid key of that name, creating the account, as an operator's, if need be.
func (s *Store) SetKey(ctx context.Context, owner, name, secret string) error {
	key := NewKey(KindKey, owner, secret)
	key.Name, key.CreatedAt = name, s.now()
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		now := asMicros{&key.CreatedAt}
		return execAll(ctx, tx,
			statement(`INSERT INTO accounts (id, role, created_at) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, owner, api.RoleOperator, now),
			statement(`UPDATE api_keys SET revoked_at = $1 WHERE owner = $2 AND name = $3 AND revoked_at IS NULL`, now, owner, name),
			statement(`INSERT INTO api_keys (`+keyColumns+`) VALUES (`+placeholders(keyColumns)+`)
				ON CONFLICT (hash) DO UPDATE SET revoked_at = NULL, hint = excluded.hint WHERE api_keys.owner = excluded.owner`, key.fields()...))
	})
}

// KeyState reports whether an owner has a valid key of a name, and whether secret is one of its valid keys.
func (s *Store) KeyState(ctx context.Context, owner, name, secret string) (has, valid bool, err error) {
	err = s.readers.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM api_keys WHERE owner = $1 AND name = $2 AND revoked_at IS NULL),
		EXISTS (SELECT 1 FROM api_keys WHERE hash = $3 AND owner = $1 AND revoked_at IS NULL)`, owner, name, hashKey(secret)).Scan(&has, &valid)
	return has, valid, err
}

// AddKey records an API key, or fails with ErrTooMany.
func (s *Store) AddKey(ctx context.Context, key *Key) error {
	return s.writeIn(ctx, ofOwner(key.Owner), func(ctx context.Context, tx *sql.Tx) error {
		if err := checkRoom(ctx, tx, api.MaxKeys, "api_keys", `owner = $1 AND kind = $2 AND revoked_at IS NULL`, key.Owner, KindKey); err != nil {
			return err
		}
		return s.insertKey(ctx, tx, key)
	})
}

// ValidKey returns the record of a secret that is good now.
func (s *Store) ValidKey(ctx context.Context, secret string) (*Key, error) {
	return queryOne[Key](ctx, s.readers, selectKeys+`hash = $1 AND revoked_at IS NULL AND (kind <> $2 OR
		(created_at > $3 AND EXISTS (SELECT 1 FROM api_keys AS parent WHERE parent.id = api_keys.scope AND parent.revoked_at IS NULL)))`,
		hashKey(secret), KindSession, s.now().Add(-api.SessionLife).UnixMicro())
}

// Key returns one of an owner's API keys.
func (s *Store) Key(ctx context.Context, owner, id string) (*Key, error) {
	return queryOne[Key](ctx, s.readers, selectKeys+`id = $1 AND owner = $2 AND kind = $3`, id, owner, KindKey)
}

// Keys returns a page of an owner's API keys, newest first, and how many there are.
func (s *Store) Keys(ctx context.Context, owner string, limit, offset int) (page []*Key, total int, err error) {
	const where = `owner = $1 AND kind = $2`
	if total, err = countOf(ctx, s.readers, "api_keys", where, owner, KindKey); err != nil {
		return nil, 0, err
	}
	page, err = queryAll[Key](ctx, s.readers, selectKeys+where+` ORDER BY created_at DESC LIMIT $3 OFFSET $4`, owner, KindKey, limit, offset)
	return page, total, err
}

// RevokeKey ends an API key, unless it has ended.
func (s *Store) RevokeKey(ctx context.Context, id string) error {
	return s.exec(ctx, statement(`UPDATE api_keys SET revoked_at = $1 WHERE id = $2 AND revoked_at IS NULL`, s.now().UnixMicro(), id))
}

// Token returns a sandbox's.
func (s *Store) Token(ctx context.Context, sandboxID string) (*Key, error) {
	return queryOne[Key](ctx, s.readers, selectKeys+`scope = $1`, sandboxID)
}

// SetToken gives a sandbox a token in place of any that it has.
func (s *Store) SetToken(ctx context.Context, token *Key) error {
	return s.writeIn(ctx, ofOwner(token.Owner), func(ctx context.Context, tx *sql.Tx) error {
		if err := execAll(ctx, tx, deleteToken(token.Scope)); err != nil {
			return err
		}
		return s.insertKey(ctx, tx, token)
	})
}

func deleteToken(sandboxID string) stmt {
	return statement(`DELETE FROM api_keys WHERE scope = $1`, sandboxID)
}

// DeleteToken ends a sandbox's token, if it has one.
func (s *Store) DeleteToken(ctx context.Context, sandboxID string) error {
	return s.exec(ctx, deleteToken(sandboxID))
}

// AddSession records one, and forgets the owner's oldest beyond the limit.
func (s *Store) AddSession(ctx context.Context, session *Key) error {
	return s.writeIn(ctx, ofOwner(session.Owner), func(ctx context.Context, tx *sql.Tx) error {
		if err := s.insertKey(ctx, tx, session); err != nil {
			return err
		}
		return execAll(ctx, tx, statement(`DELETE FROM api_keys WHERE owner = $1 AND kind = $2 AND id NOT IN
			(SELECT id FROM api_keys WHERE owner = $1 AND kind = $2 ORDER BY created_at DESC LIMIT $3)`, session.Owner, KindSession, api.MaxSessions))
	})
}

// DeleteSession ends the session that a secret opens, if any.
func (s *Store) DeleteSession(ctx context.Context, secret string) error {
	return s.exec(ctx, statement(`DELETE FROM api_keys WHERE hash = $1 AND kind = $2`, hashKey(secret), KindSession))
}
