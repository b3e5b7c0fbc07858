package store

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func TestKeptStatementsGiveFreshAnswers(t *testing.T) {
	ctx := t.Context()
	s, err := Open(ctx, filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	const above = `SELECT CAST(n AS TEXT) FROM numbers WHERE n > $1 ORDER BY n`
	expect := func(db querier, least int, want ...string) {
		t.Helper()
		if got, err := queryTexts(ctx, db, above, least); err != nil || !slices.Equal(got, want) {
			t.Fatalf("above %d: got %q, %v; want %q", least, got, err, want)
		}
	}
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if err := execAll(ctx, tx, statement(`CREATE TABLE numbers (n INTEGER UNIQUE)`), statement(`INSERT INTO numbers VALUES (1), (2), (3)`)); err != nil {
			return err
		}
		// The same statement, while it is open.
		outer, err := tx.QueryContext(ctx, above, 1)
		if err != nil {
			return err
		}
		defer outer.Close()
		rows := 0
		for ; outer.Next(); rows++ {
			expect(tx, 0, "1", "2", "3")
		}
		if rows != 2 {
			t.Errorf("the outer query had %d rows, not 2", rows)
		}
		return outer.Err()
	})
	if err != nil {
		t.Fatal(err)
	}
	// One that is left half read holds no old view, and one that has failed runs again.
	var first int
	if err := s.readers.QueryRowContext(ctx, above, 0).Scan(&first); err != nil {
		t.Fatal(err)
	}
	const insert = `INSERT INTO numbers VALUES ($1)`
	if duplicate, next := s.exec(ctx, statement(insert, 3)), s.exec(ctx, statement(insert, 4)); duplicate == nil || next != nil {
		t.Fatalf("a duplicate gave %v, and the next row %v", duplicate, next)
	}
	expect(s.readers, 2, "3", "4")

	conn, err := s.writer.Conn(ctx)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for i := range 3 * keptStatements {
		if _, err := conn.ExecContext(ctx, fmt.Sprint(`SELECT `, i)); err != nil {
			t.Fatal(err)
		}
	}
	expect(conn, 3, "4")
	_ = conn.Raw(func(raw any) error {
		if kept := len(raw.(*keepingConn).idle); kept != keptStatements {
			t.Errorf("%d statements are kept, not %d", kept, keptStatements)
		}
		return nil
	})
}
