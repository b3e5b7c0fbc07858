//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func configure(t *testing.T, s *testbed.Server, edit api.SettingsEdit) {
	t.Helper()
	must(s.Client.EditSettings(t.Context(), edit))(t)
}

// wholeFeed returns every part of one, oldest first.
func wholeFeed[T any](t *testing.T, fetch func(client.Part) (api.Feed[T], error)) (all []T) {
	t.Helper()
	for part := (client.Part{Limit: 7}); ; {
		feed := must(fetch(part))(t)
		if all, part.Cursor = append(all, feed.Data...), feed.Next; feed.Next == "" {
			slices.Reverse(all)
			return all
		}
	}
}

func ledgerOf(t *testing.T, s *testbed.Server) []api.Entry {
	t.Helper()
	return wholeFeed(t, func(part client.Part) (api.Feed[api.Entry], error) {
		return s.Client.Ledger(t.Context(), "", part)
	})
}

// ledgerIsTrue holds an account's ledger, once nothing runs, to the log of its sandboxes' statuses.
// It returns the seconds of each.
func ledgerIsTrue(t *testing.T, s *testbed.Server) map[string]int64 {
	t.Helper()
	const ranMicros = `SELECT coalesce(sum(iif(status = 'running', next - at, CAST(round(1000 * (ending ->> 'duration_ms')) AS INTEGER))), 0) FROM (
		SELECT status, at, ending, lead(at) OVER (ORDER BY id) AS next FROM sandbox_events WHERE sandbox_id = $1 AND kind = 'status')`
	var (
		balance api.Credits
		total   api.Consumed
	)
	seconds, costs := map[string]int64{}, map[string]api.Credits{}
	for _, e := range ledgerOf(t, s) {
		if balance += e.Amount; e.SandboxID != "" {
			equal(t, "a line's amount", -e.Amount, e.Hourly*api.Credits(e.Seconds)/3600)
			costs[e.SandboxID], total.Cost = costs[e.SandboxID]-e.Amount, total.Cost-e.Amount
		}
		if e.Kind == api.EntryUsage {
			seconds[e.SandboxID], total.RunningSeconds = seconds[e.SandboxID]+e.Seconds, total.RunningSeconds+e.Seconds
		}
	}
	for _, sb := range must(s.Client.List(t.Context(), client.ListOptions{}))(t) {
		want := (must(strconv.ParseInt(query(t, s, ranMicros, sb.ID), 10, 64))(t) + 999_999) / 1_000_000
		equal(t, "the ledger's and the record's seconds for "+history(t, s, sb.ID), fmt.Sprint(seconds[sb.ID], sb.RunningSeconds), fmt.Sprint(want, want))
		equal(t, "its cost", sb.Cost, costs[sb.ID])
	}
	report := must(s.Client.Usage(t.Context(), api.Period{}))(t)
	equal(t, "the report", fmt.Sprint(report.Total.RunningSeconds, report.Total.Cost, report.Balance), fmt.Sprint(total.RunningSeconds, total.Cost, balance))
	return seconds
}

// stopwatch bounds each sandbox's running time by the test's own clock.
type stopwatch struct {
	least, most map[string]time.Duration
	running     map[string]bool
	at          time.Time
}

// lap looks at what is running. A sandbox that was seen running at both ends of a lap has run throughout, unless it was touched.
func (w *stopwatch) lap(t *testing.T, s *testbed.Server, touched string) (live []api.Sandbox) {
	before := time.Now()
	all := must(s.Client.List(t.Context(), client.ListOptions{}))(t)
	for _, sb := range all {
		was, known := w.running[sb.ID]
		if w.running[sb.ID] = sb.Status == api.StatusRunning; was && w.running[sb.ID] && sb.ID != touched {
			w.least[sb.ID] += before.Sub(w.at)
		}
		if was || w.running[sb.ID] || !known {
			w.most[sb.ID] += time.Since(w.at) + time.Since(before)
		}
		if !sb.Status.Ended() {
			live = append(live, sb)
		}
	}
	w.at = before
	return live
}

func TestLedgerUnderRandomLifecyclesAndKills(t *testing.T) {
	t.Parallel()
	ctx, random := t.Context(), rand.New(rand.NewPCG(10, 10))
	s := ownServer(t, "--pool-max", "0")
	configure(t, s, api.SettingsEdit{Billing: new(true), MinimumSeconds: new(int64(4))})
	watch, kills := stopwatch{map[string]time.Duration{}, map[string]time.Duration{}, map[string]bool{}, time.Now()}, 0
	for live, steps := []api.Sandbox{}, times(24, 400); steps > 0; steps-- {
		var sb api.Sandbox
		if len(live) > 0 {
			sb = live[random.IntN(len(live))]
		}
		c, choice, price := s.Client, random.IntN(10), api.Credits(random.Int64N(int64(9*api.Credit)))
		call := func() (err error) {
			switch {
			case len(live) == 0 || (choice < 2 && len(live) < 4):
				_, err = c.Create(ctx, api.CreateRequest{})
			case choice < 4 && len(live) < 4:
				_, err = c.Fork(ctx, sb.ID, api.ForkRequest{StartPaused: choice == 3})
			case choice < 2 || choice == 8:
				_, err = c.Destroy(ctx, sb.ID)
			case choice == 9:
				_, err = c.EditSettings(ctx, api.SettingsEdit{VCPUHour: &price})
			case sb.Status == api.StatusRunning:
				_, err = c.Pause(ctx, sb.ID)
			default:
				_, err = c.Resume(ctx, sb.ID, api.ResumeRequest{})
			}
			return err
		}
		if random.IntN(3) > 0 {
			check(t, call())
		} else {
			check(t, os.WriteFile(s.CrashFile(), []byte(strconv.Itoa(1+random.IntN(10))), 0o600))
			equal(t, "a refusal", api.ReasonOf(call()), "")
			s.Kill()
			check(t, errors.Join(os.Remove(s.CrashFile()), s.Start("--pool-max", "0")))
			kills++
		}
		live = watch.lap(t, s, sb.ID)
	}
	check(t, s.Empty(api.AdminAccount))
	watch.lap(t, s, "")
	seconds := ledgerIsTrue(t, s)
	for id, most := range watch.most {
		if charged := time.Duration(seconds[id]) * time.Second; charged < watch.least[id] || charged > most+time.Second {
			t.Errorf("%s was charged for %v, and ran for between %v and %v", history(t, s, id), charged, watch.least[id], most)
		}
	}
	t.Logf("%d sandboxes, %d lines, %d kills", len(watch.most), len(ledgerOf(t, s)), kills)
	equal(t, "the daemon was killed", kills >= 4, true)
}
