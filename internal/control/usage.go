//go:build linux

package control

import (
	"cmp"
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const day = 24 * time.Hour

func checkPeriod(p api.Period) error {
	if !p.From.IsZero() && !p.From.Before(cmp.Or(p.To, time.Now())) {
		return invalid("from must be before to, which is now if absent")
	}
	return nil
}

// wholeBuckets completes a period, whose default is the last few buckets up to now, and widens it to whole ones.
func wholeBuckets(p api.Period, span time.Duration) (api.Period, error) {
	if err := checkPeriod(p); err != nil {
		return p, err
	}
	end, step := cmp.Or(p.To, time.Now()), p.Bucket.Length()
	if p.To = end.Truncate(step); p.To.Before(end) {
		p.To = p.To.Add(step)
	}
	if p.From = cmp.Or(p.From, p.To.Add(-span)).Truncate(step); p.To.Sub(p.From) > api.MaxBuckets*step {
		return p, invalid("the period has more than %d %ss; ask for a shorter one, or by the day", api.MaxBuckets, p.Bucket)
	}
	return p, nil
}

// tally is the sums of some buckets and shapes.
type tally struct{ store.Sums }

func (t *tally) add(more *store.Sums) {
	t.Spawned, t.Ended, t.Cost, t.BytesSent = t.Spawned+more.Spawned, t.Ended+more.Ended, t.Cost+more.Cost, t.BytesSent+more.BytesSent
	t.Seconds, t.CPUMilliSeconds, t.MiBSeconds = t.Seconds+more.Seconds, t.CPUMilliSeconds+more.CPUMilliSeconds, t.MiBSeconds+more.MiBSeconds
}

func (t *tally) consumed() api.Consumed {
	return api.Consumed{
		Sandboxes: t.Spawned, RunningSeconds: t.Seconds, VCPUSeconds: float64(t.CPUMilliSeconds) / 1000, GiBSeconds: float64(t.MiBSeconds) / 1024, Cost: t.Cost,
	}
}

// breakdown is an owner's usage in a period.
type breakdown struct {
	api.Period
	total   tally
	buckets []tally
	byShape map[string]api.Consumed
}

func (c *Control) breakDown(ctx context.Context, owner string, period api.Period, span time.Duration) (b breakdown, err error) {
	if b.Period, err = wholeBuckets(period, span); err != nil {
		return b, err
	}
	step, shapes := b.Bucket.Length(), map[string]*tally{}
	for start := b.From; start.Before(b.To); start = start.Add(step) {
		b.buckets = append(b.buckets, tally{store.Sums{Start: start}})
	}
	all, err := c.store.Usage(ctx, owner, b.Period)
	for _, sums := range all {
		shapes[sums.Shape] = cmp.Or(shapes[sums.Shape], new(tally))
		for _, t := range []*tally{&b.total, &b.buckets[sums.Start.Sub(b.From)/step], shapes[sums.Shape]} {
			t.add(sums)
		}
	}
	b.byShape = map[string]api.Consumed{}
	for shape, t := range shapes {
		b.byShape[shape] = t.consumed()
	}
	return b, err
}

// spanOf is the default period of a series.
func spanOf(bucket api.Bucket) time.Duration {
	if bucket == api.BucketDay {
		return 30 * day
	}
	return day
}

// Usage returns what an owner has used, to this second.
func (c *Control) Usage(ctx context.Context, owner string, period api.Period) (api.UsageReport, error) {
	period.Bucket = cmp.Or(period.Bucket, api.BucketDay)
	b, err := c.breakDown(ctx, owner, period, spanOf(period.Bucket))
	st, standingErr := c.store.Standing(ctx, owner)
	report := api.UsageReport{From: api.Time{Time: b.From}, To: api.Time{Time: b.To}, Bucket: b.Bucket, Total: b.total.consumed(), ByShape: b.byShape, Balance: balanceOf(st)}
	for _, t := range b.buckets {
		report.Buckets = append(report.Buckets, api.UsageBucket{Start: api.Time{Time: t.Start}, Consumed: t.consumed()})
	}
	return report, cmp.Or(err, standingErr)
}

// Metrics sums up an owner's sandboxes.
func (c *Control) Metrics(ctx context.Context, owner string, period api.Period) (api.Metrics, error) {
	period.Bucket = api.BucketHour
	if _, err := wholeBuckets(period, day); err != nil {
		period.Bucket = api.BucketDay
	}
	b, err := c.breakDown(ctx, owner, period, day)
	current, countsErr := c.store.Counts(ctx, owner)
	used := b.total.consumed()
	return api.Metrics{Current: current, Window: api.MetricsWindow{
		From: api.Time{Time: b.From}, To: api.Time{Time: b.To}, Spawned: b.total.Spawned, Destroyed: b.total.Ended, LifetimeSeconds: b.total.Seconds,
		Compute: api.Compute{VCPUSeconds: used.VCPUSeconds, GiBSeconds: used.GiBSeconds}, BandwidthBytes: b.total.BytesSent, ByShape: b.byShape,
	}}, cmp.Or(err, countsErr)
}

// MetricsSeries counts an owner's sandboxes over time.
func (c *Control) MetricsSeries(ctx context.Context, owner string, period api.Period) (api.MetricsSeries, error) {
	period.Bucket = cmp.Or(period.Bucket, api.BucketHour)
	b, err := c.breakDown(ctx, owner, period, spanOf(period.Bucket))
	series := api.MetricsSeries{From: api.Time{Time: b.From}, To: api.Time{Time: b.To}, Bucket: b.Bucket}
	for _, t := range b.buckets {
		elapsed := max(1, int64(min(time.Since(t.Start), b.Bucket.Length())/time.Second))
		series.Buckets = append(series.Buckets, api.MetricsBucket{
			Start: api.Time{Time: t.Start}, Spawned: t.Spawned, Destroyed: t.Ended, Running: (t.Seconds + elapsed - 1) / elapsed,
		})
	}
	return series, err
}

// Ledger returns a part of an owner's ledger, or of one sandbox's lines.
func (c *Control) Ledger(ctx context.Context, owner, sandboxID string, part Part) (api.Feed[api.Entry], error) {
	return feedOf(part, func(before position, limit int) ([]*store.Entry, error) {
		return c.store.Ledger(ctx, owner, sandboxID, before.id, limit)
	}, func(e *store.Entry) (api.Entry, position) { return e.Entry, position{id: e.ID} })
}

// EachEntry brings an owner's ledger up to now, and passes on its lines in a period in the order
// that they were written, with their sandboxes' labels.
func (c *Control) EachEntry(ctx context.Context, owner string, period api.Period, each func(api.Entry, map[string]string) error) error {
	const atOnce = 200
	now := time.Now()
	if err := checkPeriod(period); err != nil {
		return err
	}
	if err := c.store.CutMeters(ctx, owner, now); err != nil {
		return err
	}
	for after := int64(0); ; {
		entries, err := c.store.LedgerAfter(ctx, owner, after, period.From, cmp.Or(period.To, now), atOnce)
		for _, e := range entries {
			if after, err = e.ID, each(e.Entry.Entry, e.Labels); err != nil {
				break
			}
		}
		if err != nil || len(entries) < atOnce {
			return err
		}
	}
}
