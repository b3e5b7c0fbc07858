package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// row is a pointer to a record. Its fields match its table's columns, for both
// scanning and writing.
type row[T any] interface {
	*T
	fields() []any
}

// querier is the database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func queryAll[T any, P row[T]](ctx context.Context, db querier, query string, args ...any) (found []*T, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		record := P(new(T))
		if err := rows.Scan(record.fields()...); err != nil {
			return nil, err
		}
		found = append(found, record)
	}
	return found, rows.Err()
}

func queryOne[T any, P row[T]](ctx context.Context, db querier, query string, args ...any) (*T, error) {
	found, err := queryAll[T, P](ctx, db, query, args...)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrNotFound
	}
	return found[0], nil
}

type text string

func (t *text) fields() []any { return []any{t} }

// queryTexts returns the only column.
func queryTexts(ctx context.Context, db querier, query string, args ...any) ([]string, error) {
	found, err := queryAll[text](ctx, db, query, args...)
	texts := make([]string, len(found))
	for i, one := range found {
		texts[i] = string(*one)
	}
	return texts, err
}

// countOf counts the rows of a table that meet a condition.
func countOf(ctx context.Context, db querier, table, where string, args ...any) (count int, err error) {
	err = db.QueryRowContext(ctx, `SELECT count(*) FROM `+table+` WHERE `+where, args...).Scan(&count)
	return count, err
}

// checkRoom fails with ErrTooMany if as many rows as the limit meet a condition.
func checkRoom(ctx context.Context, tx *sql.Tx, limit int, table, where string, args ...any) error {
	count, err := countOf(ctx, tx, table, where, args...)
	if err == nil && count >= limit {
		return ErrTooMany
	}
	return err
}

type stmt struct {
	query string
	args  []any
}

func statement(query string, args ...any) stmt { return stmt{query, args} }

func execAll(ctx context.Context, tx *sql.Tx, all ...stmt) error {
	for _, one := range all {
		if _, err := tx.ExecContext(ctx, one.query, one.args...); err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns "$1, $2, …", one for each of columns.
func placeholders(columns string) string {
	marks := make([]string, 1+strings.Count(columns, ","))
	for i := range marks {
		marks[i] = fmt.Sprint("$", i+1)
	}
	return strings.Join(marks, ", ")
}

// insertNamed adds a row, or fails with ErrNameTaken and leaves the transaction usable.
func insertNamed(ctx context.Context, tx *sql.Tx, table, columns string, fields []any) error {
	result, err := tx.ExecContext(ctx, `INSERT INTO `+table+` (`+columns+`) VALUES (`+placeholders(columns)+`) ON CONFLICT DO NOTHING`, fields...)
	if err != nil {
		return err
	}
	added, err := result.RowsAffected()
	if err == nil && added == 0 {
		err = ErrNameTaken
	}
	return err
}

type asJSON struct{ v any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.v)
	return string(text), err
}

func (j asJSON) Scan(src any) error {
	raw, _ := src.([]byte)
	if text, ok := src.(string); ok {
		raw = []byte(text)
	}
	return json.Unmarshal(raw, j.v)
}

type asMicros struct{ t *time.Time }

func (m asMicros) Value() (driver.Value, error) {
	return sql.NullInt64{Int64: m.t.UnixMicro(), Valid: !m.t.IsZero()}.Value()
}

func (m asMicros) Scan(src any) error {
	if micros, ok := src.(int64); ok {
		*m.t = time.UnixMicro(micros)
	}
	return nil
}
