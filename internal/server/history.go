//go:build linux

package server

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// Feeding selects a part of a feed.
type Feeding struct {
	Limit  int    `query:"limit" minimum:"0" doc:"Items in a part; 50 if absent, and at most 500"`
	Cursor string `query:"cursor" doc:"The next of the part before"`
}

func (f Feeding) part() control.Part { return control.Part{Cursor: f.Cursor, Limit: f.Limit} }

// During is a stretch of time.
type During struct {
	From string `query:"from" doc:"A time in RFC 3339, or a date, which is UTC's"`
	To   string `query:"to" doc:"Likewise, and not included; now if absent"`
}

func (d During) period(bucket api.Bucket) (api.Period, error) {
	from, fromErr := parseTime("from", d.From)
	to, toErr := parseTime("to", d.To)
	return api.Period{From: from, To: to, Bucket: bucket}, cmp.Or(fromErr, toErr)
}

func parseTime(name, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		// A zone's plus sign arrives as a space unless it was escaped.
		if at, err := time.Parse(layout, strings.ReplaceAll(text, " ", "+")); err == nil && at.Year() >= 1970 && at.Year() < 2200 {
			return at, nil
		}
	}
	return time.Time{}, api.Errorf(api.ReasonInvalid, "%s must be a time such as 2027-01-31T09:00:00Z, or a date such as 2027-01-31, from 1970 to 2199", name)
}

type seriesInput struct {
	During
	Bucket api.Bucket `query:"bucket" enum:"hour,day"`
}

// series adapts a report on a period to a route.
func series[T any](report func(context.Context, string, api.Period) (T, error)) func(context.Context, string, *seriesInput) (T, error) {
	return func(ctx context.Context, owner string, in *seriesInput) (none T, _ error) {
		period, err := in.period(in.Bucket)
		if err != nil {
			return none, err
		}
		return report(ctx, owner, period)
	}
}

type timelineInput struct {
	InSandbox
	Feeding
}

type ledgerInput struct {
	Feeding
	SandboxID string `query:"sandbox_id" doc:"Only this sandbox's lines"`
}

func (s *server) historyRoutes() {
	route(s, operation("sandbox-timeline", http.MethodGet, sandboxPath+"/timeline", "List a sandbox's statuses, commands, transfers and denied connections, newest first"),
		func(ctx context.Context, owner string, in *timelineInput) (api.Feed[api.Event], error) {
			return s.control.Timeline(ctx, owner, in.ID, in.part())
		})
	route(s, operation("fork-tree", http.MethodGet, sandboxPath+"/forks", "List the sandboxes that one is related to by forks"),
		func(ctx context.Context, owner string, in *InSandbox) (api.ForkTree, error) {
			return s.control.ForkTree(ctx, owner, in.ID)
		})
	route(s, tokens(operation("sandbox-metrics", http.MethodGet, sandboxPath+"/metrics", "Get a running sandbox's use of CPU and memory")),
		func(ctx context.Context, owner string, in *InSandbox) (api.SandboxMetrics, error) {
			return s.control.SandboxMetrics(ctx, owner, in.ID)
		})
	route(s, tokens(operation("sandbox-timeseries", http.MethodGet, sandboxPath+"/metrics/timeseries", "Get those for the last hour")),
		func(ctx context.Context, owner string, in *InSandbox) (api.LoadSeries, error) {
			return s.control.LoadSeries(ctx, owner, in.ID)
		})
	route(s, operation("get-metrics", http.MethodGet, "/v1/metrics", "Sum up the account's sandboxes, by default over the last day"),
		func(ctx context.Context, owner string, in *During) (api.Metrics, error) {
			return series(s.control.Metrics)(ctx, owner, &seriesInput{During: *in})
		})
	route(s, operation("metrics-timeseries", http.MethodGet, "/v1/metrics/timeseries", "Count them by the hour or the day"), series(s.control.MetricsSeries))
}

func (s *server) usageRoutes() {
	route(s, operation("get-prices", http.MethodGet, "/v1/prices", "Say what running costs"),
		func(ctx context.Context, _ string, _ *nothing) (api.Prices, error) { return s.control.Prices(ctx) })
	route(s, operation("get-usage", http.MethodGet, "/v1/usage", "Get running time and cost, by default for each of the last 30 days"), series(s.control.Usage))
	route(s, operation("list-ledger", http.MethodGet, "/v1/usage/ledger", "List charges and top-ups, newest first"),
		func(ctx context.Context, owner string, in *ledgerInput) (api.Feed[api.Entry], error) {
			return s.control.Ledger(ctx, owner, in.SandboxID, in.part())
		})
	rawRoute(s, operation("export-ledger", http.MethodGet, "/v1/usage/export", "Get the ledger, up to this second, as CSV"), textual(typeCSV), s.exportLedger)
}
