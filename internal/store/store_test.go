package store

import (
	"cmp"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := openAt(t.Context(), path)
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
	s, ctx := open(t, fresh(t)), t.Context()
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
	s, ctx := open(t, fresh(t)), t.Context()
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
	if stats, err := s.Counts(ctx, "ann"); err != nil || len(stats) > 0 {
		t.Errorf("an ended judge's sandbox is counted: %+v, %v", stats, err)
	}
}

func TestANewKeyReplacesTheOld(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	if err := s.SetKey(ctx, "ann", "k", "new"); err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"ann's key": "", "new": "ann", "bob's key": "bob", "": ""} {
		if found, _ := s.ValidKey(ctx, key); cmp.Or(found, new(Key)).Owner != want {
			t.Errorf("%q is %+v", key, found)
		}
	}
}

func TestSnapshotsAreTheirOwnersAndKeepTheirState(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	add := func(id, owner, name string) error {
		return s.AddSnapshot(ctx, &Snapshot{ID: id, Owner: owner, Name: name, Saved: "state-of-" + owner, CreatedAt: time.Now()})
	}
	if err := errors.Join(add("1", "ann", "same"), add("2", "bob", "same"), add("3", "ann", ""), add("4", "ann", "")); err != nil {
		t.Fatal(err)
	}
	if err := add("5", "ann", "same"); !errors.Is(err, ErrNameTaken) {
		t.Errorf("a second of the same name: %v", err)
	}
	for _, idOrName := range []string{"2", ""} {
		if _, err := s.Snapshot(ctx, "ann", idOrName); !errors.Is(err, ErrNotFound) {
			t.Errorf("%q: %v", idOrName, err)
		}
	}
	for state, want := range map[string]bool{"state-of-ann": true, "state-of-bob": false} {
		if needed, err := s.Needed(ctx, state, "2"); err != nil || needed != want {
			t.Errorf("%s is needed: %v, %v", state, needed, err)
		}
	}
}

func TestOnlyTheLogsOfLongEndedSandboxesArePruned(t *testing.T) {
	s, ctx, now := open(t, fresh(t)), t.Context(), time.Now()
	ended := map[string]time.Time{"live": {}, "recent": now, "old": now.Add(-2 * time.Hour)}
	for id, at := range ended {
		err := s.AddSandboxes(ctx, nil, &Sandbox{ID: id, Name: id, Owner: "ann", Kind: KindUser, CreatedAt: now, EndedAt: at})
		if err := errors.Join(err, s.AppendLogs(ctx, id, Logs{Console: []byte("a")}), s.AppendLogs(ctx, id, Logs{Console: []byte("b")})); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.PruneLogs(ctx, now.Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]string{"live": "ab", "recent": "ab", "old": ""} {
		if logs, err := s.Logs(ctx, id); err != nil || string(logs.Console) != want {
			t.Errorf("%s has %q: %v", id, logs.Console, err)
		}
	}
}

func TestWhatIsDurableIsSoInOneBucket(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	undurable := func() (names []string) {
		all, err := s.Undurable(ctx)
		check(t, err)
		for _, one := range all {
			names = append(names, one.Name)
		}
		slices.Sort(names)
		return names
	}
	check(t, s.SetBucket(ctx, "first"), s.SetImage(ctx, &Image{Owner: "ann", Name: "a", Image: "image", PulledAt: time.Now()}),
		s.AddSandboxes(ctx, nil, &Sandbox{ID: "1", Owner: "ann", Name: "n", Saved: "state", Kind: KindUser, Status: api.StatusPaused, CreatedAt: time.Now()}),
		s.MarkDurable(ctx, Stored{"ann", "state"}), s.SetBucket(ctx, "first"))
	if got := undurable(); !slices.Equal(got, []string{"image"}) {
		t.Errorf("not durable: %v", got)
	}
	check(t, errOf(s.Update(ctx, func(sb *Sandbox, _ time.Time) error { sb.Saved = "later"; return nil }, "1")))
	for _, earlier := range []bool{false, true} {
		if named, err := s.Named(ctx, []string{"state", "later", "image", "other"}, earlier); named["state"] != earlier || !named["later"] || !named["image"] || named["other"] {
			t.Error(named, err)
		}
	}
	check(t, s.MarkDurable(ctx, Stored{"ann", "later"}), s.MarkDurable(ctx, Stored{"ann", "image"}), s.SetBucket(ctx, "second"))
	if got := undurable(); !slices.Equal(got, []string{"image", "later"}) {
		t.Errorf("not durable in another bucket: %v", got)
	}
}
