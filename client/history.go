package client

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Part selects a part of a feed: up to Limit items, from the newest or from another part's Next.
type Part struct {
	Cursor string
	Limit  int
}

func (p Part) of(r request) request {
	if setIf(r.query, "cursor", p.Cursor); p.Limit > 0 {
		r.query.Set("limit", fmt.Sprint(p.Limit))
	}
	return r
}

func during(period api.Period, r request) request {
	for name, at := range map[string]time.Time{"from": period.From, "to": period.To} {
		if !at.IsZero() {
			r.query.Set(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	setIf(r.query, "bucket", string(period.Bucket))
	return r
}

// Timeline returns a part of what has happened in a sandbox.
func (c *Client) Timeline(ctx context.Context, id string, part Part) (api.Feed[api.Event], error) {
	return call[api.Feed[api.Event]](ctx, c, part.of(get(sandboxPath(id, "/timeline"))))
}

// ForkTree returns the sandboxes that one is related to by forks.
func (c *Client) ForkTree(ctx context.Context, id string) (api.ForkTree, error) {
	return call[api.ForkTree](ctx, c, get(sandboxPath(id, "/forks")))
}

// Audit returns a part of the account's audit log.
func (c *Client) Audit(ctx context.Context, part Part) (api.Feed[api.AuditEvent], error) {
	return call[api.Feed[api.AuditEvent]](ctx, c, part.of(get("/v1/audit")))
}

// SandboxMetrics returns a running sandbox's use of CPU and memory.
func (c *Client) SandboxMetrics(ctx context.Context, id string) (api.SandboxMetrics, error) {
	return call[api.SandboxMetrics](ctx, c, get(sandboxPath(id, "/metrics")))
}

// LoadSeries returns a sandbox's use of CPU and memory over the last hour.
func (c *Client) LoadSeries(ctx context.Context, id string) (api.LoadSeries, error) {
	return call[api.LoadSeries](ctx, c, get(sandboxPath(id, "/metrics/timeseries")))
}

// Metrics sums up the account's sandboxes, by default over the last day.
func (c *Client) Metrics(ctx context.Context, period api.Period) (api.Metrics, error) {
	return call[api.Metrics](ctx, c, during(period, get("/v1/metrics")))
}

// MetricsSeries counts the account's sandboxes by the hour or the day.
func (c *Client) MetricsSeries(ctx context.Context, period api.Period) (api.MetricsSeries, error) {
	return call[api.MetricsSeries](ctx, c, during(period, get("/v1/metrics/timeseries")))
}

// Prices says what running costs.
func (c *Client) Prices(ctx context.Context) (api.Prices, error) {
	return call[api.Prices](ctx, c, get("/v1/prices"))
}

// Usage returns what the account has used, by default over the last 30 days.
func (c *Client) Usage(ctx context.Context, period api.Period) (api.UsageReport, error) {
	return call[api.UsageReport](ctx, c, during(period, get("/v1/usage")))
}

// Ledger returns a part of the account's ledger: only one sandbox's lines, unless sandboxID is empty.
func (c *Client) Ledger(ctx context.Context, sandboxID string, part Part) (api.Feed[api.Entry], error) {
	r := part.of(get("/v1/usage/ledger"))
	setIf(r.query, "sandbox_id", sandboxID)
	return call[api.Feed[api.Entry]](ctx, c, r)
}

// ExportLedger returns the ledger, or a period of it, as CSV. The caller must close it.
func (c *Client) ExportLedger(ctx context.Context, period api.Period) (io.ReadCloser, error) {
	return c.open(ctx, during(period, get("/v1/usage/export")))
}
