//go:build linux

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// readLedger requires each top-up that was acknowledged to be there, once.
func (u *user) readLedger() (lines []api.Entry) {
	for part := (client.Part{Limit: api.MaxPageSize}); ; {
		feed := must(u.c.Ledger(u.ctx, "", part))
		if lines, part.Cursor = append(lines, feed.Data...), feed.Next; feed.Next == "" {
			break
		}
	}
	added := slices.DeleteFunc(slices.Clone(lines), func(e api.Entry) bool { return e.Kind != api.EntryTopUp })
	u.owned.observe(topUps, factsOf(added, func(e api.Entry) (string, string) { return e.Note, e.Amount.String() }))
	return lines
}

// auditLedger is for when nothing of the account's runs.
func (u *user) auditLedger() {
	var (
		balance api.Credits
		total   api.Consumed
	)
	seconds, costs := map[string]int64{}, map[string]api.Credits{}
	for _, e := range u.readLedger() {
		if balance += e.Amount; e.Kind == api.EntryUsage || e.Kind == api.EntryMinimum {
			equal("a line's amount", -e.Amount, e.Hourly.For(e.Seconds))
			costs[e.SandboxID], total.Cost = costs[e.SandboxID]-e.Amount, total.Cost-e.Amount
		}
		if e.Kind == api.EntryUsage {
			seconds[e.SandboxID], total.RunningSeconds = seconds[e.SandboxID]+e.Seconds, total.RunningSeconds+e.Seconds
		}
	}
	for _, sb := range must(u.c.List(u.ctx, client.ListOptions{})) {
		equal("the seconds and the cost of "+sb.ID, fmt.Sprintln(sb.RunningSeconds, sb.Cost), fmt.Sprintln(seconds[sb.ID], costs[sb.ID]))
		expect(sb.DestroyedAt != nil, "%s has no end", sb.ID)
		lived := sb.DestroyedAt.Sub(sb.CreatedAt.Time)
		expect(time.Duration(sb.RunningSeconds-1)*time.Second <= lived+time.Millisecond, "%s ran for %d s of a life of %v", sb.ID, sb.RunningSeconds, lived)
		expect(sb.RunningSeconds > 0 || sb.RunningAt == nil || sb.Status == api.StatusFailed, "%s ran for nothing", sb.ID)
	}
	report := must(u.c.Usage(u.ctx, api.Period{}))
	equal("the report of usage", fmt.Sprintln(report.Total.RunningSeconds, report.Total.Cost, report.Balance), fmt.Sprintln(total.RunningSeconds, total.Cost, balance))
}
