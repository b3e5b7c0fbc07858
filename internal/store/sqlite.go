package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/mayfly-vm/mayfly/api"
)

//go:embed migrations/*.sql
var migrations embed.FS

// For the migration that fills ended_sets: bit(n) is a bitmap that has only n, and flip(a, b)
// is a with the bits of b changed.
func init() {
	sqlite.MustRegisterDeterministicScalarFunction("bit", 1, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		n, _ := args[0].(int64)
		return new(big.Int).SetBit(new(big.Int), int(n), 1).Bytes(), nil
	})
	sqlite.MustRegisterDeterministicScalarFunction("flip", 2, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		a, _ := args[0].([]byte)
		b, _ := args[1].([]byte)
		set := new(big.Int).SetBytes(a)
		return set.Xor(set, new(big.Int).SetBytes(b)).Bytes(), nil
	})
}

// Open opens the SQLite database at path, creating and migrating it as needed.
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

	connector, err := sqlite.NewConnector(dsn.String())
	if err != nil {
		return nil, err
	}
	s := &Store{Clock: time.Now, writer: sql.OpenDB(preparing{connector}), readers: pool{DB: sql.OpenDB(preparing{connector})}}
	// SQLite allows one writer. Queueing for one connection is fairer and quicker than its own retries on a busy lock.
	s.writer.SetMaxOpenConns(1)
	s.readers.SetMaxOpenConns(4)
	s.readers.SetMaxIdleConns(4)
	files, _ := fs.Sub(migrations, "migrations") // the name is valid
	provider, err := goose.NewProvider(goose.DialectSQLite3, s.writer, files)
	if err == nil {
		err = migrate(ctx, provider)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), s.Close())
	}
	return s, nil
}

// CopyTo writes a SQLite database, as it is at one moment, to a file that does not exist yet. Writers do not wait.
func (s *Store) CopyTo(ctx context.Context, path string) error {
	if _, err := s.readers.ExecContext(ctx, `VACUUM INTO $1`, path); err != nil {
		return err
	}
	return os.Chmod(path, 0o600)
}

func (s *Store) writeSQLite(ctx context.Context, f func(context.Context, *sql.Tx) error) error {
	tx, err := s.writer.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err = f(ctx, tx); err == nil {
		err = tx.Commit()
	} else {
		_ = tx.Rollback()
	}
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlitelib.SQLITE_FULL {
		return api.Errorf(api.ReasonDiskFull, "the host's disk is full, so the database cannot be written; free some space in the data directory's filesystem")
	}
	return err
}
