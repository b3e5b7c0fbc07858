package store

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

const day = 24 * time.Hour

// aged has, as of its clock, a sandbox that ended 10 days ago, one that ended 2 days ago, and one that has
// lived for 10. Each ran for a minute at least, and has a token, a command and a line of audit from its start.
func aged(t *testing.T) *Store {
	s, ctx, now := open(t, fresh(t)), t.Context(), time.Now()
	for id, age := range map[string]time.Duration{"old": 10 * day, "recent": 2 * day, "live": 10 * day} {
		at := now.Add(-age)
		s.Clock = func() time.Time { return at }
		addSandbox(t, s, &Sandbox{ID: id, Name: id, Owner: "ann", Labels: map[string]string{"team": "a", "own": id}}, api.StatusRunning)
		token := NewKey(KindToken, "ann", "token of "+id)
		token.Scope = id
		err := errors.Join(s.SetToken(ctx, token), s.AddNotes(ctx, Notes{
			Events: []*Event{{SandboxID: id, Event: api.Event{At: api.Time{Time: at}, Kind: api.EventCommand}}},
			Audit:  []api.AuditEvent{{At: api.Time{Time: at}, Account: "ann", Target: id}},
		}))
		if at = at.Add(time.Minute); id != "live" && err == nil {
			_, err = s.Update(ctx, to(api.StatusDestroyed), id)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	s.Clock = func() time.Time { return now }
	return s
}

// pruneAll returns how many transactions that took.
func pruneAll(t *testing.T, s *Store, sandboxDays, timelineDays, auditDays int64) (turns int) {
	t.Helper()
	_, err := s.EditSettings(t.Context(), func(s *api.Settings) error {
		s.KeepSandboxesDays, s.KeepTimelineDays, s.KeepAuditDays = sandboxDays, timelineDays, auditDays
		return nil
	})
	for more := true; more && err == nil; turns++ {
		if more, err = s.Prune(t.Context()); turns > 100 {
			t.Fatal("there is always more")
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return turns
}

func TestEachRetentionDeletesItsOwnAndNoMore(t *testing.T) {
	const all, young = "[live old recent]", "[live recent]"
	for _, c := range []struct {
		days                       [3]int64
		sandboxes, commands, audit string
	}{
		{[3]int64{0, 0, 0}, all, all, all},
		{[3]int64{11, 11, 11}, all, all, all},
		{[3]int64{5, 0, 0}, young, young, all},
		{[3]int64{0, 5, 0}, all, "[recent]", all},
		{[3]int64{0, 0, 5}, all, all, "[recent]"},
		{[3]int64{1, 1, 1}, "[live]", "[]", "[]"},
	} {
		s := aged(t)
		pruneAll(t, s, c.days[0], c.days[1], c.days[2])
		for query, want := range map[string]string{
			`SELECT id FROM sandboxes`:                                       c.sandboxes,
			`SELECT sandbox_id FROM sandbox_events WHERE status = 'running'`: c.sandboxes,
			`SELECT scope FROM api_keys WHERE kind = 'token'`:                c.sandboxes,
			`SELECT sandbox_id FROM sandbox_events WHERE kind = 'command'`:   c.commands,
			`SELECT target FROM audit`:                                       c.audit,
			`SELECT DISTINCT sandbox_id FROM ledger`:                         "[old recent]",
			`SELECT CAST(sum(seconds) AS TEXT) FROM usage GROUP BY bucket`:   "[120 120]",
		} {
			if got, err := queryTexts(t.Context(), s.readers, query+` ORDER BY 1`); err != nil || fmt.Sprint(got) != want {
				t.Errorf("keeping %v days, %s gives %v, %v; want %s", c.days, query, got, err, want)
			}
		}
	}
}

func TestAPrunedSandboxIsNeitherListedNorCounted(t *testing.T) {
	s := aged(t)
	pruneAll(t, s, 5, 0, 0)
	expectListed(t, s, Filter{}, "recent", "live")
	expectListed(t, s, Filter{Labels: map[string]string{"team": "a"}}, "recent", "live")
	expectListed(t, s, Filter{Labels: map[string]string{"own": "old"}})
	expectListed(t, s, Filter{Name: "old"})
	pruneAll(t, s, 1, 0, 0)
	if left, err := queryTexts(t.Context(), s.readers, `SELECT value FROM ended_tags UNION ALL SELECT value FROM ended_sets`); err != nil || len(left) > 0 {
		t.Errorf("the index of ended sandboxes still has %q: %v", left, err)
	}
}

func TestABacklogIsPrunedInShortTurns(t *testing.T) {
	s, ctx := open(t, fresh(t)), t.Context()
	line := api.AuditEvent{At: api.Time{Time: time.Now().Add(-2 * day)}, Account: "ann"}
	if err := s.AddNotes(ctx, Notes{Audit: slices.Repeat([]api.AuditEvent{line}, rowsAtOnce+1)}); err != nil {
		t.Fatal(err)
	}
	turns := pruneAll(t, s, 0, 0, 1)
	if left, err := s.Audit(ctx, "ann", 0, 1); err != nil || len(left) > 0 || turns != 3 {
		t.Errorf("after %d turns, %d are left: %v", turns, len(left), err)
	}
}
