package store

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	if err := errors.Join(s.SetKey(t.Context(), "ann", "k", "ann's key"), s.SetKey(t.Context(), "bob", "k", "bob's key")); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestOwnersAreApart(t *testing.T) {
	s, ctx := open(t, filepath.Join(t.TempDir(), "db")), t.Context()
	add := func(id, owner string) error {
		return s.AddSandboxes(ctx, nil, &Sandbox{ID: id, Owner: owner, Name: "same", Kind: KindUser, Status: api.StatusCreating, CreatedAt: time.Now()})
	}
	if err := errors.Join(add("1", "ann"), add("2", "bob")); err != nil {
		t.Fatal(err)
	}
	if err := add("3", "ann"); !errors.Is(err, ErrNameTaken) {
		t.Errorf("a second sandbox of the same name: %v", err)
	}
	if _, err := s.Sandbox(ctx, "bob", "1"); !errors.Is(err, ErrNotFound) {
		t.Errorf("another owner's sandbox: %v", err)
	}
	if page, total, err := s.Sandboxes(ctx, "bob", Filter{Limit: 9}); err != nil || total != 1 || page[0].ID != "2" {
		t.Errorf("list: %v, %d, %v", page, total, err)
	}
}

func TestEndingErasesTheEnvironment(t *testing.T) {
	s, ctx := open(t, filepath.Join(t.TempDir(), "db")), t.Context()
	if err := s.AddSandboxes(ctx, nil, &Sandbox{ID: "1", Owner: "ann", Name: "n", Saved: "pause-1", Kind: KindJudge, Status: api.StatusRunning, EnvSealed: []byte("x"), CreatedAt: time.Now()}); err != nil {
		t.Fatal(err)
	}
	_, first := s.Update(ctx, func(sb *Sandbox, _ time.Time) error {
		sb.Status, sb.StatusReason = api.StatusFailed, "why"
		return nil
	}, "1")
	_, second := s.Update(ctx, func(sb *Sandbox, _ time.Time) error {
		sb.StatusReason = "a change that is refused"
		return ErrWrongStatus
	}, "1")
	sb, err := s.Sandbox(ctx, "ann", "1")
	if first != nil || !errors.Is(second, ErrWrongStatus) || err != nil || sb.StatusReason != "why" || sb.EnvSealed != nil || sb.Saved != "" || sb.EndedAt.IsZero() {
		t.Fatal(first, second, err, sb)
	}
	if stats, err := s.Stats(ctx, "ann"); err != nil || stats != (api.SandboxStats{}) {
		t.Errorf("an ended judge's sandbox is counted: %+v, %v", stats, err)
	}
}

func TestANewKeyReplacesTheOld(t *testing.T) {
	s, ctx := open(t, filepath.Join(t.TempDir(), "db")), t.Context()
	if err := s.SetKey(ctx, "ann", "k", "new"); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"ann's key": "", "new": "ann", "bob's key": "bob", "": ""} {
		if owner, _ := s.OwnerOfKey(ctx, key); owner != want {
			t.Errorf("%q belongs to %q", key, owner)
		}
	}
}

func TestANewerSchemaIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	if _, err := open(t, path).writer.Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "newer Mayfly") {
		t.Fatal(err)
	}
}
