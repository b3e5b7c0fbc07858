// Package store keeps Mayfly's records: in SQLite on one machine, and in PostgreSQL in a cluster.
// Both run the same queries. Only a cluster has replicas, leases, hosts and jobs.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/mayfly-vm/mayfly/internal/crash"
)

// Store is an open database.
type Store struct {
	// Clock may be replaced before the store is used, to write a history.
	Clock func() time.Time

	writer  *sql.DB
	readers pool
	pg      *postgres // nil for SQLite
}

func migrate(ctx context.Context, provider *goose.Provider) error {
	current, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if current > known {
		return fmt.Errorf("its schema is version %d and this Mayfly knows only %d; run the newer Mayfly that wrote it", current, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// Close closes the database.
func (s *Store) Close() error {
	if s.pg != nil {
		s.pg.close()
	}
	return errors.Join(s.readers.Close(), s.writer.Close())
}

// now is as exact as what is stored.
func (s *Store) now() time.Time { return time.UnixMicro(s.Clock().UnixMicro()) }

// read runs f on the database as it is at one moment. It may run f again from the start.
func (s *Store) read(ctx context.Context, f func(*sql.Tx) error) error {
	options := &sql.TxOptions{ReadOnly: true}
	if s.pg != nil {
		options.Isolation = sql.LevelRepeatableRead
	}
	return s.pg.persist(ctx, func() error {
		tx, err := s.readers.BeginTx(ctx, options)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		return f(tx)
	})
}

// scope is whose records a transaction changes. SQLite runs one at a time. PostgreSQL runs one
// at a time for each account, and one with the zero scope alone.
type scope struct {
	owner, sandbox string
	// loose is for one that needs no turn, since it relies on nothing that it reads.
	loose bool
}

func ofOwner(owner string) scope { return scope{owner: owner} }
func ofSandbox(id string) scope  { return scope{sandbox: id} }

func (s *Store) exec(ctx context.Context, all ...stmt) error {
	return s.writeIn(ctx, scope{loose: true}, func(ctx context.Context, tx *sql.Tx) error { return execAll(ctx, tx, all...) })
}

// write is writeIn for what is rare, or spans accounts.
func (s *Store) write(ctx context.Context, f func(context.Context, *sql.Tx) error) error {
	return s.writeIn(ctx, scope{}, f)
}

// writeIn runs f in a transaction, which is on disk when it returns. A cancelled context does
// not interrupt it: callers must know whether it happened. It may run f again from the start.
func (s *Store) writeIn(ctx context.Context, in scope, f func(context.Context, *sql.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	crash.Point("before a commit")
	defer crash.Point("after a commit")
	if s.pg != nil {
		return s.writePostgres(ctx, in, f)
	}
	return s.writeSQLite(ctx, f)
}

// pool runs single statements. On PostgreSQL it repeats one whose connection is lost, so each must be safe to repeat.
type pool struct {
	*sql.DB
	pg *postgres
}

func (p pool) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	err = p.pg.persist(ctx, func() error {
		rows, err = p.DB.QueryContext(ctx, query, args...) //nolint:rowserrcheck // the caller reads them
		return err
	})
	return rows, err
}

func (p pool) QueryRowContext(ctx context.Context, query string, args ...any) (row *sql.Row) {
	_ = p.pg.persist(ctx, func() error { // the row has it too
		row = p.DB.QueryRowContext(ctx, query, args...)
		return row.Err()
	})
	return row
}

func (p pool) run(ctx context.Context, query string, args ...any) error {
	return p.pg.persist(ctx, func() error {
		_, err := p.ExecContext(ctx, query, args...)
		return err
	})
}
