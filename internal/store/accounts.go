package store

import (
	"context"
	"database/sql"
	"maps"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Account is an account's record.
type Account struct {
	ID        string
	Role      api.Role
	Suspended bool
	// Own has the quotas that it has in place of the defaults.
	Own api.Quotas
	// Balance leaves out what running sandboxes have yet to be charged.
	Balance   api.Credits
	CreatedAt time.Time
}

const (
	accountColumns = `id, role, suspended, quotas, balance, created_at`
	selectAccounts = `SELECT ` + accountColumns + ` FROM accounts WHERE `
)

func (a *Account) fields() []any {
	return []any{&a.ID, &a.Role, &a.Suspended, asJSON{&a.Own}, &a.Balance, asMicros{&a.CreatedAt}}
}

// Quotas returns those that limit it.
func (a *Account) Quotas(settings api.Settings) api.Quotas {
	quotas := api.Quotas{}
	if a.Role != api.RoleOperator {
		maps.Copy(quotas, settings.DefaultQuotas)
	}
	maps.Copy(quotas, a.Own)
	maps.DeleteFunc(quotas, func(_ api.Quota, limit int64) bool { return limit == api.Unlimited })
	return quotas
}

// AddAccount records an account with its first key, or fails with ErrNameTaken.
func (s *Store) AddAccount(ctx context.Context, account *Account, key *Key) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		account.CreatedAt = s.now()
		if err := insertNamed(ctx, tx, "accounts", accountColumns, account.fields()); err != nil {
			return err
		}
		if err := s.grantStartingCredits(ctx, tx); err != nil {
			return err
		}
		return s.insertKey(ctx, tx, key)
	})
}

// EditAccount changes an account's role, suspension and quotas.
func (s *Store) EditAccount(ctx context.Context, id string, edit func(*Account)) error {
	return s.writeIn(ctx, ofOwner(id), func(ctx context.Context, tx *sql.Tx) error {
		a, err := queryOne[Account](ctx, tx, selectAccounts+`id = $1`, id)
		if err != nil {
			return err
		}
		edit(a)
		_, err = tx.ExecContext(ctx, `UPDATE accounts SET role = $1, suspended = $2, quotas = $3 WHERE id = $4`, a.Role, a.Suspended, asJSON{a.Own}, id)
		return err
	})
}

// Account returns one.
func (s *Store) Account(ctx context.Context, id string) (*Account, error) {
	return queryOne[Account](ctx, s.readers, selectAccounts+`id = $1`, id)
}

// AccountIDs returns a page of accounts' ids, in order, and how many there are.
func (s *Store) AccountIDs(ctx context.Context, limit, offset int) (ids []string, total int, err error) {
	if err := s.readers.QueryRowContext(ctx, `SELECT count(*) FROM accounts`).Scan(&total); err != nil {
		return nil, 0, err
	}
	ids, err = queryTexts(ctx, s.readers, `SELECT id FROM accounts ORDER BY id LIMIT $1 OFFSET $2`, limit, offset)
	return ids, total, err
}
