package store

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/mayfly-vm/mayfly/api"
)

// upgraded opens a database of an earlier version, which a script has filled.
func upgraded(t *testing.T, version int64, script string) *Store {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	db, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	earlier, err := goose.NewProvider(goose.DialectSQLite3, db, os.DirFS("migrations"))
	if err != nil {
		t.Fatal(err)
	}
	_, upErr := earlier.UpTo(t.Context(), version)
	_, err = db.Exec(script)
	if err := errors.Join(upErr, err, db.Close()); err != nil {
		t.Fatal(err)
	}
	return open(t, path)
}

func TestANewerSchemaIsLeftAlone(t *testing.T) {
	path := fresh(t)
	if _, err := open(t, path).writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`); err != nil {
		t.Fatal(err)
	}
	if _, err := openAt(t.Context(), path); err == nil || !strings.Contains(err.Error(), "newer Mayfly") {
		t.Fatal(err)
	}
}

func TestADatabaseOfTheFirstReleaseOpensWhole(t *testing.T) {
	got, err := upgraded(t, 1, `INSERT INTO accounts VALUES ('ann', 1); INSERT INTO sandboxes VALUES
		('1', 'ann', 'user', 'old', 'running', '', 1, 'shape', 'base', 'eu', 2, 512, 10240, '{"a":"b"}', '["E"]', x'0102', 1000, 3500, NULL)`).Sandbox(t.Context(), "ann", "1")
	want := &Sandbox{
		ID: "1", Owner: "ann", Kind: KindUser, Name: "old", Status: api.StatusRunning, Generation: 1, Shape: "shape", Rootfs: "base", Region: "eu",
		VCPU: 2, MemMiB: 512, DiskMiB: 10240, Labels: map[string]string{"a": "b"}, EnvNames: []string{"E"}, EnvSealed: []byte{1, 2},
		CreatedAt: time.UnixMicro(1000), RunningAt: time.UnixMicro(3500), Spawn: 2500 * time.Microsecond,
		Egress: []string{api.EgressNone}, CPUMillis: 2000, Meter: Meter{Since: got.Meter.Since},
	}
	if err != nil || time.Since(got.Meter.Since).Abs() > time.Minute || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

// beforeAccounts is a database of version 6, all of whose history is from the first day of 1970.
var beforeAccounts = fmt.Sprintf(`INSERT INTO accounts VALUES ('admin', 1), ('ann', 1);
	INSERT INTO api_keys VALUES ('%s', 'admin', 'admin.key', 1, NULL), ('other', 'admin', 'admin.key', 1, 2);
	INSERT INTO sandboxes (id, kind, name, status, labels, running_at, paused_at, ended_at, owner, status_reason, generation, shape, rootfs, region, vcpu, mem_mib, disk_mib, env_names, created_at)
	SELECT *, 'ann', '', 1, 's-0.5vcpu-1gb', 'base', 'eu', 1, 1024, 10240, 'null', 1 FROM (VALUES
		('1', 'user', 'same', 'destroyed', '{"team":"a","env":"test"}', 10, NULL, 20),
		('2', 'user', 'same', 'failed', '{"team":"a"}', NULL, NULL, 20),
		('3', 'user', 'bare', 'destroyed', 'null', 10, NULL, 20),
		('4', 'judge', 'judge', 'destroyed', '{"team":"a"}', 10, NULL, 20),
		('5', 'user', 'same', 'running', '{"team":"a"}', 10, NULL, NULL),
		('6', 'user', 'paused', 'paused', '{}', 10, 15, NULL));
	INSERT INTO sandbox_events (owner, sandbox_id, status, reason, at) VALUES ('ann', '1', 'running', '', 10), ('ann', '1', 'destroyed', 'why', 20)`, hashKey("old key"))

func TestAnUpgradeKeepsTheHistory(t *testing.T) {
	s, ctx := upgraded(t, 6, beforeAccounts), t.Context()
	if more, err := s.Prune(ctx); more || err != nil {
		t.Errorf("something was pruned, though the operator has not said so: %v", err)
	}
	expectListed(t, s, Filter{}, "6", "5", "3", "2", "1")
	expectListed(t, s, Filter{Name: "same"}, "5", "2", "1")
	expectListed(t, s, Filter{Labels: map[string]string{"team": "a"}}, "5", "2", "1")
	expectListed(t, s, Filter{Labels: map[string]string{"team": "a", "env": "test"}}, "1")
	expectListed(t, s, Filter{Labels: map[string]string{"team": "a"}, Statuses: []api.Status{api.StatusFailed}}, "2")
	want := map[api.Status]int{api.StatusDestroyed: 2, api.StatusFailed: 1, api.StatusRunning: 1, api.StatusPaused: 1}
	if counts, err := s.Counts(ctx, "ann"); err != nil || !maps.Equal(counts, want) {
		t.Errorf("counts: %v, %v", counts, err)
	}
	if log, err := s.Timeline(ctx, "1", 0, 0, 9); err != nil || len(log) != 2 || log[0].Kind != api.EventStatus || log[0].Reason != "why" {
		t.Errorf("timeline: %v, %v", log, err)
	}
	sums, err := s.Usage(ctx, "ann", api.Period{From: time.Unix(0, 0), To: time.Unix(86400, 0), Bucket: api.BucketDay})
	if err != nil || len(sums) != 1 || sums[0].Spawned != 4 || sums[0].Ended != 2 {
		t.Errorf("usage: %v, %v", sums, err)
	}

	if _, err := s.Update(ctx, to(api.StatusDestroyed), "5"); err != nil {
		t.Fatal(err)
	}
	both := Filter{Name: "same", Labels: map[string]string{"team": "a"}}
	expectListed(t, s, both, "5", "2", "1")
	pruneAll(t, s, 1, 0, 0)
	expectListed(t, s, both, "5")
	expectListed(t, s, Filter{}, "6", "5")
}

func TestAnUpgradeKeepsTheAdminAndItsKey(t *testing.T) {
	s := upgraded(t, 6, beforeAccounts)
	if key, err := s.ValidKey(t.Context(), "old key"); err != nil || key.Owner != "admin" || key.Kind != KindKey || !strings.HasPrefix(key.ID, "key_") {
		t.Errorf("got %+v, %v", key, err)
	}
	for id, want := range map[string]api.Role{"admin": api.RoleOperator, "ann": api.RoleUser} {
		if account, err := s.Account(t.Context(), id); err != nil || account.Role != want {
			t.Errorf("got %+v, %v", account, err)
		}
	}
}

func TestWhatRunsThroughAnUpgradeIsMeteredFromThen(t *testing.T) {
	began := time.Now().Add(-time.Millisecond) // SQLite's clock is no more exact
	s, ctx := upgraded(t, 6, beforeAccounts), t.Context()
	sb, err := s.Sandbox(ctx, "ann", "5")
	if err != nil || sb.CPUMillis != 500 || sb.Meter.Since.Before(began) || sb.Meter.Since.After(time.Now()) {
		t.Fatalf("got %+v, %v", sb, err)
	}
	s.Clock = func() time.Time { return sb.Meter.Since.Add(90 * time.Second) }
	if _, err := s.Update(ctx, to(api.StatusDestroyed), "5", "6"); err != nil {
		t.Fatal(err)
	}
	ledger, err := s.Ledger(ctx, "ann", "", 0, 9)
	seconds := map[string]int64{}
	for _, line := range ledger {
		seconds[line.SandboxID] += line.Seconds
	}
	if err != nil || !maps.Equal(seconds, map[string]int64{"5": 90}) {
		t.Errorf("the ledger has %v: %v", seconds, err)
	}
}
