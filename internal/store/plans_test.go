package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// recorder is a connector that keeps the text of each statement.
type recorder struct {
	real    driver.Driver
	path    string
	queries map[string]bool
}

func (r *recorder) Driver() driver.Driver { return r.real }

func (r *recorder) Connect(context.Context) (driver.Conn, error) {
	conn, err := r.real.Open(r.path)
	return recordedConn{conn, r}, err
}

// recordedConn hides the ways to run a statement without preparing it.
type recordedConn struct {
	driver.Conn
	*recorder
}

func (c recordedConn) Prepare(query string) (driver.Stmt, error) {
	c.queries[query] = true
	return c.Conn.Prepare(query)
}

func (c recordedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	return c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
}

type planStep struct{ detail string }

func (p *planStep) fields() []any { return []any{new(int), new(int), new(int), &p.detail} }

func errOf[T any](_ T, err error) error { return err }

// readHistory makes each read that a list, a page of the console or the server's own loops need.
func readHistory(ctx context.Context, s *Store) (err error) {
	two := map[string]string{"a": "x", "b": "x"}
	for _, filter := range []Filter{
		{Limit: 9}, {Limit: 9, Before: "2", Statuses: api.Statuses()}, {Limit: 9, Name: "same"}, {Limit: 9, Labels: two}, {Limit: 1, Labels: two},
	} {
		_, _, listErr := s.Sandboxes(ctx, "ann", filter)
		err = errors.Join(err, listErr)
	}
	return errors.Join(err,
		errOf(s.Counts(ctx, "ann")), errOf(s.LiveCounts(ctx)), errOf(s.Standing(ctx, "ann")),
		errOf(s.Timeline(ctx, "1", 5, 5, 9)), errOf(s.Relatives(ctx, "1", 9)), errOf(s.MadeBy(ctx, "ann", "key")),
		errOf(s.Ledger(ctx, "ann", "", 5, 9)), errOf(s.Ledger(ctx, "ann", "1", 5, 9)), errOf(s.Audit(ctx, "ann", 5, 9)), errOf(s.Audit(ctx, "", 5, 9)),
		errOf(s.Usage(ctx, "ann", api.Period{To: time.Now(), Bucket: api.BucketDay})),
		errOf(s.LiveSandboxes(ctx)), errOf(s.Attended(ctx, time.Now())), errOf(s.Barred(ctx)), errOf(s.HasIngress(ctx)), errOf(s.Members(ctx, "net")))
}

// Nothing runs ANALYZE, so the plans for a small database are those for a large one.
func TestNoReadGoesThroughTheWholeHistory(t *testing.T) {
	path, ctx := filepath.Join(t.TempDir(), "db"), t.Context()
	s := open(t, path)
	for i := range 3 {
		addSandbox(t, s, &Sandbox{ID: fmt.Sprint(i), Name: "same", Owner: "ann", Labels: map[string]string{"a": "x", "b": "x"}}, api.StatusDestroyed)
	}
	seen := &recorder{real: s.readers.Driver(), path: path, queries: map[string]bool{}}
	recorded := &Store{Clock: s.Clock, readers: pool{DB: sql.OpenDB(seen)}}
	if err := errors.Join(readHistory(ctx, recorded), recorded.readers.Close()); err != nil {
		t.Fatal(err)
	}
	grows := regexp.MustCompile(`^(SCAN|SEARCH) (sandboxes|sandbox_events|ended_tags|rarest|ended_sets|ledger|usage|audit)\b`)
	// Each of these finds only what is live, what belongs to one sandbox or period, or rows in the order of their page.
	bounded := map[string]bool{}
	for _, way := range []string{
		"INDEX sandboxes_live", "(id=?)", "(owner=? AND serial=?)", "(forked_from=?)", "(owner=? AND request_key=?)", "(sandbox_id=?",
		"(owner=? AND key=? AND value=?", "(owner=? AND bucket=? AND start>? AND start<?)",
		"ledger_listed (owner=? AND id<?)", "audit_listed (owner=? AND id<?)", "audit USING INTEGER PRIMARY KEY (rowid<?)",
	} {
		bounded[way] = false
	}
	for query := range seen.queries {
		plan, err := queryAll[planStep](ctx, s.readers, `EXPLAIN QUERY PLAN `+query, make([]any, strings.Count(query, "$"))...)
		if err != nil {
			t.Fatal(query, err)
		}
		for _, step := range plan {
			fine := !grows.MatchString(step.detail)
			for way := range bounded {
				if strings.Contains(step.detail, way) {
					fine, bounded[way] = true, true
				}
			}
			if !fine {
				t.Errorf("%s\nis planned as %s", query, step.detail)
			}
		}
	}
	for way, used := range bounded {
		if !used {
			t.Errorf("no plan has %s", way)
		}
	}
}
