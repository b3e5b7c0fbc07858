package store

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

// paths are the ways on from each status in which a sandbox may rest.
var paths = map[api.Status][][]api.Status{
	api.StatusRunning: {{api.StatusPausing, api.StatusPaused}, {api.StatusPausing, api.StatusRunning}, {api.StatusDestroying, api.StatusDestroyed}, {api.StatusFailed}},
	api.StatusPaused:  {{api.StatusResuming, api.StatusRunning}, {api.StatusResuming, api.StatusPaused}, {api.StatusDestroyed}},
}

// books is one account's random life, on a store that other lives have used.
type books struct {
	*Store
	*rapid.T
	ctx         context.Context
	path, owner string
	now         time.Time
	all         []*Sandbox
	// rates has those that took effect, in order. They tell a line's price unless the clock was put back.
	rates   []datedRates
	putBack bool
}

type datedRates struct {
	since time.Time
	api.Settings
}

func (b *books) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// while draws a time that is near to the edges of rounding as often as not.
func (b *books) while() time.Duration {
	unit := rapid.SampledFrom([]time.Duration{333_333 * time.Microsecond, time.Second, 20 * time.Minute, time.Microsecond}).Draw(b.T, "unit")
	return unit * time.Duration(rapid.IntRange(0, 7).Draw(b.T, "units"))
}

func (b *books) reopen() {
	b.must(b.Close())
	opened, err := openAt(b.ctx, b.path)
	b.must(err)
	*b.Store = *opened
	b.Clock = func() time.Time { return b.now }
}

// move makes each change after a while. With stopped, the running is found to have ended earlier.
func (b *books) move(sb *Sandbox, stopped bool, path ...api.Status) {
	for _, status := range path {
		var stoppedAt time.Time
		if b.now = b.now.Add(b.while()); stopped {
			stoppedAt = b.now.Add(-b.while())
		}
		updated, err := b.Update(b.ctx, func(sb *Sandbox, _ time.Time) error {
			sb.Status, sb.StoppedAt = status, stoppedAt
			return nil
		}, sb.ID)
		b.must(err)
		*sb = *updated[0]
	}
}

func (b *books) add(from string, first, then api.Status) {
	id := fmt.Sprint(b.owner, "-", len(b.all))
	sb := &Sandbox{
		ID: id, Name: id, Owner: b.owner, Kind: rapid.SampledFrom([]Kind{KindUser, KindUser, KindJudge}).Draw(b.T, "kind"), Status: first, ForkedFrom: from,
		Shape: "shape", CPUMillis: rapid.SampledFrom([]int{250, 2000}).Draw(b.T, "cpu"), MemMiB: 512, CreatedAt: b.now,
	}
	b.must(b.AddSandboxes(b.ctx, nil, sb))
	b.all = append(b.all, sb)
	b.move(sb, false, then)
}

func (b *books) changeRates() {
	settings, err := b.EditSettings(b.ctx, func(s *api.Settings) error {
		s.Billing, s.StartingCredits = rapid.IntRange(0, 3).Draw(b.T, "billing") < 3, 1_000_000*api.Credit
		s.VCPUHour = rapid.SampledFrom([]api.Credits{3_600_000, 1_000_003, 7}).Draw(b.T, "rate")
		s.MinimumSeconds = rapid.SampledFrom([]int64{0, 60}).Draw(b.T, "minimum")
		return nil
	})
	b.must(err)
	b.rates = append(b.rates, datedRates{b.now, settings})
}

func (b *books) step() {
	live := slices.DeleteFunc(slices.Clone(b.all), func(sb *Sandbox) bool { return sb.Status.Ended() })
	if len(live) == 0 {
		b.add("", api.StatusCreating, api.StatusRunning)
		return
	}
	sb := live[rapid.IntRange(0, len(live)-1).Draw(b.T, "sandbox")]
	b.now = b.now.Add(b.while())
	switch rapid.SampledFrom([]string{"move", "settle", "move", "rates", "lose", "fork", "create", "refuse", "put back", "reopen"}).Draw(b.T, "step") {
	case "move":
		b.move(sb, false, rapid.SampledFrom(paths[sb.Status]).Draw(b.T, "path")...)
	case "settle":
		b.must(b.CutMeters(b.ctx, b.owner, b.now.Truncate(rapid.SampledFrom([]time.Duration{time.Hour, 0}).Draw(b.T, "to the last"))))
	case "rates":
		b.changeRates()
	case "lose":
		b.move(sb, true, api.StatusFailed)
	case "fork":
		b.add(sb.ID, api.StatusForking, rapid.SampledFrom([]api.Status{api.StatusRunning, api.StatusPaused}).Draw(b.T, "as"))
	case "create":
		b.add("", api.StatusCreating, rapid.SampledFrom([]api.Status{api.StatusRunning, api.StatusFailed}).Draw(b.T, "as"))
	case "refuse": // after the first has been charged
		if _, err := b.Update(b.ctx, to(api.StatusDestroyed), sb.ID, "none"); err == nil {
			b.Fatal("a sandbox that does not exist was destroyed")
		}
	case "put back":
		b.now, b.putBack = b.now.Add(-b.while()), true
	case "reopen":
		b.reopen()
	}
}

// ranByLog is a sandbox's running time by its changes of status alone, in seconds rounded up.
func (b *books) ranByLog(id string) int64 {
	log, err := b.Timeline(b.ctx, id, 0, 0, api.MaxTimelineEvents)
	b.must(err)
	slices.SortFunc(log, func(x, y *Event) int { return int(x.ID - y.ID) })
	var ran time.Duration
	for i, event := range log[1:] {
		if log[i].Status == api.StatusRunning {
			ran += event.At.Sub(log[i].At.Time)
		}
	}
	return int64((ran + time.Second - 1) / time.Second)
}

func (b *books) priceAt(sb *Sandbox, at time.Time) (hourly api.Credits) {
	for _, one := range b.rates {
		if !one.since.After(at) {
			hourly = priceOf(sb, one.Settings)
		}
	}
	return hourly
}

// checkSandbox needs its lines oldest first.
func (b *books) checkSandbox(sb *Sandbox, lines []*Entry) (seconds int64, cost api.Credits) {
	for i, line := range lines {
		if line.firstSecond != seconds || line.Seconds <= 0 || -line.Amount != line.Hourly.For(line.Seconds) {
			b.Fatalf("after %d seconds comes %+v", seconds, line)
		}
		if cost -= line.Amount; line.Kind == api.EntryMinimum {
			if i < len(lines)-1 || seconds+line.Seconds != 60 {
				b.Fatalf("after %d seconds, line %d of %d is %+v", seconds, i+1, len(lines), line)
			}
			continue
		}
		seconds += line.Seconds
		for _, at := range []time.Time{line.At.Time, line.At.Add(time.Duration(line.Seconds-1) * time.Second)} {
			if want := b.priceAt(sb, at); !b.putBack && line.Hourly != want {
				b.Fatalf("at %v the price was %v, but the ledger has %+v", at, want, line)
			}
		}
	}
	if ran := b.ranByLog(sb.ID); seconds != ran || sb.Meter.Seconds() != ran || sb.Meter.Cost != cost {
		b.Fatalf("%s ran for %d seconds; the ledger has %d for %v, and its meter %+v", sb.ID, ran, seconds, cost, sb.Meter)
	}
	return seconds, cost
}

func (b *books) check() {
	ledger, err := b.Ledger(b.ctx, b.owner, "", 0, 1e6)
	b.must(err)
	bySandbox, balance := map[string][]*Entry{}, api.Credits(0)
	for _, line := range slices.Backward(ledger) {
		bySandbox[line.SandboxID], balance = append(bySandbox[line.SandboxID], line), balance+line.Amount
	}
	var want Sums
	for _, sb := range b.all {
		seconds, cost := b.checkSandbox(sb, bySandbox[sb.ID])
		want.Seconds, want.Cost = want.Seconds+seconds, want.Cost+cost
	}
	account, err := b.Account(b.ctx, b.owner)
	if b.must(err); account.Balance != balance || len(bySandbox[""]) > 1 {
		b.Fatalf("the balance is %v, and the ledger's sum %v with %d grants", account.Balance, balance, len(bySandbox[""]))
	}
	for _, bucket := range []api.Bucket{api.BucketHour, api.BucketDay} {
		all, err := b.Usage(b.ctx, b.owner, api.Period{From: time.Unix(0, 0), To: b.now.AddDate(1, 0, 0), Bucket: bucket})
		b.must(err)
		var got Sums
		for _, sums := range all {
			got.Seconds, got.Cost = got.Seconds+sums.Seconds, got.Cost+sums.Cost
		}
		if got != want {
			b.Fatalf("by the %s, usage is %+v; the ledger has %+v", bucket, got, want)
		}
	}
}

func TestTheLedgerHasEverySecondOfRunningOnce(t *testing.T) {
	path, lives := fresh(t), 0
	s := open(t, path)
	rapid.Check(t, func(r *rapid.T) {
		lives++
		b := &books{Store: s, T: r, ctx: t.Context(), path: path, owner: fmt.Sprint("life", lives), now: time.Date(2027, 1, 31, 23, 59, 58, 0, time.UTC)}
		s.Clock = func() time.Time { return b.now }
		b.must(s.AddAccount(b.ctx, &Account{ID: b.owner, Role: api.RoleUser}, NewKey(KindKey, b.owner, b.owner)))
		b.changeRates()
		for range rapid.IntRange(2, 12).Draw(r, "steps") {
			b.step()
		}
		for _, sb := range b.all {
			if !sb.Status.Ended() {
				b.move(sb, false, api.StatusDestroyed)
			}
		}
		b.check()
	})
}
