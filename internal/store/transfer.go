package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ErrNotEmpty refuses to fill a database that has records.
var ErrNotEmpty = errors.New("the database has Mayfly's records already; give an empty one, on which no server has been started")

// CheckEmpty fails with that, or not at all.
func (s *Store) CheckEmpty(ctx context.Context) error {
	_, total, err := s.AccountIDs(ctx, 1, 0)
	if total > 0 {
		return ErrNotEmpty
	}
	return err
}

// tables lists a SQLite database's, each after those that it refers to.
func tables(ctx context.Context, db querier) ([]string, error) {
	return queryTexts(ctx, db, `SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'goose%' ORDER BY rowid`)
}

// FillFrom copies every record of a SQLite database into an empty PostgreSQL one: all, or none.
// machines has each saved state and image, all of which are in the bucket. It returns the rows of each table.
func (s *Store) FillFrom(ctx context.Context, source *Store, machines map[string]string) (counts map[string]int64, err error) {
	counts = map[string]int64{}
	err = source.read(ctx, func(from *sql.Tx) error {
		names, err := tables(ctx, from)
		if err != nil {
			return err
		}
		return pgx.BeginFunc(ctx, s.pg.side, func(to pgx.Tx) error {
			var used bool
			err := to.QueryRow(ctx, `SELECT EXISTS (SELECT FROM accounts) FROM begin_write('', TRUE, '', '', 0), set_config('idle_in_transaction_session_timeout', '0', TRUE)`).Scan(&used)
			if used {
				return ErrNotEmpty
			} else if err != nil {
				return err
			}
			for _, table := range names {
				if counts[table], err = copyTable(ctx, from, to, table); err != nil {
					return fmt.Errorf("copy %s: %w", table, err)
				}
			}
			_, err = to.Exec(ctx, `INSERT INTO stored SELECT key, value, TRUE FROM json_each($1::text)`, asJSON{machines})
			return err
		})
	})
	return counts, err
}

func copyTable(ctx context.Context, from *sql.Tx, to pgx.Tx, table string) (int64, error) {
	type column struct {
		Name           string
		Flag, Numbered bool
	}
	described, _ := to.Query(ctx, `SELECT attname, atttypid = 'boolean'::regtype, attidentity <> '' FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`, table) // the rows have its error
	columns, err := pgx.CollectRows(described, pgx.RowToStructByPos[column])
	if err != nil {
		return 0, err
	}
	names, values, into := make([]string, len(columns)), make([]any, len(columns)), make([]any, len(columns))
	for i, c := range columns {
		names[i], into[i] = c.Name, &values[i]
	}
	rows, err := from.QueryContext(ctx, `SELECT `+strings.Join(names, ", ")+` FROM `+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	count, err := to.CopyFrom(ctx, pgx.Identifier{table}, names, pgx.CopyFromFunc(func() ([]any, error) {
		if !rows.Next() {
			return nil, rows.Err()
		}
		err := rows.Scan(into...)
		for i, value := range values {
			if text, ok := value.(string); ok {
				values[i] = storable(text)
			} else if number, ok := value.(int64); ok && columns[i].Flag {
				values[i] = number != 0
			}
		}
		return values, err
	}))
	for _, c := range columns {
		if c.Numbered && err == nil && count > 0 {
			_, err = to.Exec(ctx, `SELECT setval(pg_get_serial_sequence($1, $2), max(`+c.Name+`)) FROM `+table, table, c.Name)
		}
	}
	return count, errors.Join(err, rows.Err())
}
