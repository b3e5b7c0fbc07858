package store

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Entry is a line of the ledger.
type Entry struct {
	api.Entry
	owner, requestKey string
	firstSecond       int64
}

const (
	entryColumns  = `owner, kind, at, amount, sandbox_id, sandbox_name, shape, first_second, seconds, hourly, note, request_key`
	selectEntries = `SELECT id, ` + entryColumns + ` FROM ledger WHERE `
)

func (e *Entry) fields() []any {
	return []any{
		&e.ID, &e.owner, &e.Kind, asMicros{&e.At.Time}, &e.Amount, &e.SandboxID, &e.Name, &e.Shape, &e.firstSecond, &e.Seconds, &e.Hourly, &e.Note, &e.requestKey,
	}
}

// appendEntry is the only way that a balance changes.
func appendEntry(ctx context.Context, tx *sql.Tx, e *Entry) error {
	err := tx.QueryRowContext(ctx, `INSERT INTO ledger (`+entryColumns+`) VALUES (`+placeholders(entryColumns)+`) RETURNING id`, e.fields()[1:]...).Scan(&e.ID)
	if err != nil || e.Amount == 0 {
		return err
	}
	return execAll(ctx, tx, statement(`UPDATE accounts SET balance = balance + $1 WHERE id = $2`, e.Amount, e.owner))
}

// grantStartingCredits gives them to the accounts that have not had theirs, if billing is on.
func (s *Store) grantStartingCredits(ctx context.Context, tx *sql.Tx) error {
	settings, err := settingsIn(ctx, tx)
	if err != nil || !settings.Billing {
		return err
	}
	owners, err := queryTexts(ctx, tx, `UPDATE accounts SET granted = TRUE WHERE NOT granted RETURNING id`)
	if err != nil || settings.StartingCredits == 0 {
		return err
	}
	for _, owner := range owners {
		grant := api.Entry{Kind: api.EntryGrant, At: api.Time{Time: s.now()}, Amount: settings.StartingCredits, Note: "starting credits"}
		if err := appendEntry(ctx, tx, &Entry{Entry: grant, owner: owner}); err != nil {
			return err
		}
	}
	return nil
}

// TopUp adds credit, or returns the entry that an earlier request with the same key made.
// It fails with ErrTooMany if the balance would pass its limit.
func (s *Store) TopUp(ctx context.Context, owner string, topUp api.TopUp) (entry *Entry, err error) {
	err = s.writeIn(ctx, ofOwner(owner), func(ctx context.Context, tx *sql.Tx) error {
		entry, err = queryOne[Entry](ctx, tx, selectEntries+`owner = $1 AND request_key = $2 AND request_key <> ''`, owner, topUp.IdempotencyKey)
		if !errors.Is(err, ErrNotFound) {
			return err
		}
		account, err := queryOne[Account](ctx, tx, selectAccounts+`id = $1`, owner)
		if err != nil {
			return err
		}
		if after := account.Balance + topUp.Amount; max(after, -after) > api.MaxBalanceCredits*api.Credit {
			return ErrTooMany
		}
		entry = &Entry{owner: owner, requestKey: topUp.IdempotencyKey, Entry: api.Entry{
			Kind: api.EntryTopUp, At: api.Time{Time: s.now()}, Amount: topUp.Amount, Note: topUp.Note,
		}}
		return appendEntry(ctx, tx, entry)
	})
	return entry, err
}

func orLast(before int64) int64 {
	if before == 0 {
		return math.MaxInt64
	}
	return before
}

// Ledger returns an owner's latest entries, or one sandbox's, before an id unless that is zero.
func (s *Store) Ledger(ctx context.Context, owner, sandboxID string, before int64, limit int) ([]*Entry, error) {
	where := `owner = $1 AND $2 = ''`
	if sandboxID != "" {
		where = `+owner = $1 AND sandbox_id = $2 AND sandbox_id <> ''`
	}
	return queryAll[Entry](ctx, s.readers, selectEntries+where+` AND id < $3 ORDER BY id DESC LIMIT $4`, owner, sandboxID, orLast(before), limit)
}

// LabelledEntry has its sandbox's labels, while that has a record.
type LabelledEntry struct {
	Entry
	Labels map[string]string
}

func (e *LabelledEntry) fields() []any { return append(e.Entry.fields(), asJSON{&e.Labels}) }

// LedgerAfter returns an owner's first entries after an id that are at from or later, and before to.
func (s *Store) LedgerAfter(ctx context.Context, owner string, after int64, from, to time.Time, limit int) ([]*LabelledEntry, error) {
	return queryAll[LabelledEntry](ctx, s.readers, `SELECT id, `+entryColumns+`, coalesce((SELECT labels FROM sandboxes WHERE sandboxes.id = sandbox_id), 'null')
		FROM ledger WHERE owner = $1 AND id > $2 AND at >= $3 AND at < $4 ORDER BY id LIMIT $5`, owner, after, from.UnixMicro(), to.UnixMicro(), limit)
}
