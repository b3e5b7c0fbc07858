// Package store keeps Mayfly's records in SQLite.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/crash"
)

//go:embed migrations/*.sql
var migrations embed.FS

// ErrNotFound is a record that does not exist, or is another owner's.
var ErrNotFound = errors.New("not found")

// Store is an open database.
type Store struct {
	// Clock may be replaced before the store is used, to write a history.
	Clock func() time.Time

	// SQLite allows one writer. Queueing for one connection is fairer and quicker
	// than its own retries on a busy lock.
	writer  *sql.DB
	readers *sql.DB
}

// Open opens the database at path, creating and migrating it as needed.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	// SQLite gives its other files the mode of this one.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	pragmas := []string{"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)"}
	dsn := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas, "_txlock": {"immediate"}}.Encode()}
	s := &Store{Clock: time.Now}
	if s.writer, err = sql.Open("sqlite", dsn.String()); err != nil {
		return nil, err
	}
	if s.readers, err = sql.Open("sqlite", dsn.String()); err != nil {
		return nil, errors.Join(err, s.writer.Close())
	}
	s.writer.SetMaxOpenConns(1)
	s.readers.SetMaxOpenConns(4)
	s.readers.SetMaxIdleConns(4)
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) migrate(ctx context.Context) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, s.writer, files)
	if err != nil {
		return err
	}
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
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

// now is as exact as what is stored.
func (s *Store) now() time.Time { return time.UnixMicro(s.Clock().UnixMicro()) }

// CopyTo writes the database, as it is at one moment, to a file that does not exist yet. Writers do not wait.
func (s *Store) CopyTo(ctx context.Context, path string) error {
	if _, err := s.readers.ExecContext(ctx, `VACUUM INTO $1`, path); err != nil {
		return err
	}
	return os.Chmod(path, 0o600)
}

// read runs f on the database as it is at one moment.
func (s *Store) read(ctx context.Context, f func(*sql.Tx) error) error {
	tx, err := s.readers.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	return f(tx)
}

func (s *Store) exec(ctx context.Context, all ...stmt) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error { return execAll(ctx, tx, all...) })
}

// write runs f in a transaction, which is on disk when it returns. A cancelled
// context does not interrupt it: callers must know whether it happened.
func (s *Store) write(ctx context.Context, f func(context.Context, *sql.Tx) error) error {
	ctx = context.WithoutCancel(ctx)
	crash.Point("before a commit")
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err = f(ctx, tx); err == nil {
		err = tx.Commit()
	} else {
		_ = tx.Rollback()
	}
	crash.Point("after a commit")
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlitelib.SQLITE_FULL {
		return api.Errorf(api.ReasonDiskFull, "the host's disk is full, so the database cannot be written; free some space in the data directory's filesystem")
	}
	return err
}
