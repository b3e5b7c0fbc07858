package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

func to(status api.Status) Change {
	return func(sb *Sandbox, _ time.Time) error {
		sb.Status = status
		return nil
	}
}

// addSandbox records one, a user's unless it says otherwise, and gives it a status.
func addSandbox(t *testing.T, s *Store, sb *Sandbox, status api.Status) {
	t.Helper()
	sb.Kind, sb.Status, sb.CreatedAt = cmp.Or(sb.Kind, KindUser), api.StatusCreating, s.now()
	err := s.AddSandboxes(t.Context(), nil, sb)
	if sb.Status = status; err == nil {
		_, err = s.Update(t.Context(), to(status), sb.ID)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func sandboxIDs(all []*Sandbox) (ids []string) {
	for _, sb := range all {
		ids = append(ids, sb.ID)
	}
	return ids
}

// expectListed checks all of ann's sandboxes that a filter selects.
func expectListed(t *testing.T, s *Store, filter Filter, want ...string) {
	t.Helper()
	filter.Limit = api.MaxPageSize
	page, total, err := s.Sandboxes(t.Context(), "ann", filter)
	if got := sandboxIDs(page); err != nil || total != len(want) || !slices.Equal(got, want) {
		t.Errorf("%+v selects %v of %d, %v; want %v", filter, got, total, err, want)
	}
}

func (f Filter) selects(sb *Sandbox) bool {
	for key, value := range f.Labels {
		if has, ok := sb.Labels[key]; !ok || has != value {
			return false
		}
	}
	return (f.Name == "" || f.Name == sb.Name) && (len(f.Statuses) == 0 || slices.Contains(f.Statuses, sb.Status))
}

func TestAListIsWhatASearchOfEveryRecordFinds(t *testing.T) {
	s := open(t, fresh(t))
	statuses := []api.Status{api.StatusDestroyed, api.StatusFailed, api.StatusRunning, api.StatusPaused}
	labels := rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"x", "x", "x", ""}))
	var listed []*Sandbox // ann's
	now := time.Now()
	for i := range 60 {
		// They end in another order than that of their ids, and with gaps that spread their serials over some blocks.
		sb := &Sandbox{ID: fmt.Sprintf("%02d", i*7%60), Name: fmt.Sprint("name", i%2), Owner: "ann", Labels: map[string]string{"a": "x", "b": "x"}}
		maps.Copy(sb.Labels, labels.Example(i))
		if err := s.exec(t.Context(), statement(`UPDATE accounts SET ended = ended + $1`, i%3*blockSerials/16)); err != nil {
			t.Fatal(err)
		}
		status, pruned := statuses[i%9%4], i%5 == 0
		if s.Clock = time.Now; pruned {
			s.Clock = func() time.Time { return now.Add(-2 * day) }
		}
		if !status.Ended() {
			sb.Name += sb.ID
		}
		if i%11 == 0 {
			sb.Owner = "bob"
		} else if i%13 == 0 {
			sb.Kind = KindJudge
		}
		if addSandbox(t, s, sb, status); sb.Owner == "ann" && (sb.Kind == KindUser && !pruned || !status.Ended()) {
			listed = append(listed, sb)
		}
	}
	pruneAll(t, s, 1, 0, 0)
	slices.SortFunc(listed, func(a, b *Sandbox) int { return cmp.Compare(b.ID, a.ID) })
	rapid.Check(t, func(r *rapid.T) {
		filter := Filter{
			Statuses: rapid.SliceOfN(rapid.SampledFrom(statuses), 0, 3).Draw(r, "statuses"), Labels: labels.Draw(r, "labels"),
			Name: rapid.SampledFrom([]string{"", "", "", "name0", "name014"}).Draw(r, "name"), Before: rapid.SampledFrom([]string{"", "45", "20"}).Draw(r, "before"),
			Limit: rapid.IntRange(1, 20).Draw(r, "limit"), Offset: rapid.IntRange(0, 9).Draw(r, "offset"),
		}
		all := sandboxIDs(slices.DeleteFunc(slices.Clone(listed), func(sb *Sandbox) bool { return !filter.selects(sb) }))
		want := slices.DeleteFunc(slices.Clone(all), func(id string) bool { return filter.Before != "" && id >= filter.Before })
		want = want[min(len(want), filter.Offset):min(len(want), filter.Offset+filter.Limit)]
		page, total, err := s.Sandboxes(t.Context(), "ann", filter)
		if got := sandboxIDs(page); err != nil || total != len(all) || !slices.Equal(got, want) {
			r.Fatalf("got %v of %d, %v; want %v of %d", got, total, err, want, len(all))
		}
	})
}
