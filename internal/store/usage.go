package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Sums are what an owner's sandboxes of one shape did in an hour or a day.
type Sums struct {
	Start                                time.Time
	Shape                                string
	Spawned, Ended                       int64
	Seconds, CPUMilliSeconds, MiBSeconds int64
	Cost                                 api.Credits
	BytesSent                            int64
}

const sumsColumns = `start, shape, spawned, ended, seconds, cpu_millis, mem_mib, cost, bytes_sent`

func (u *Sums) fields() []any {
	return []any{asMicros{&u.Start}, &u.Shape, &u.Spawned, &u.Ended, &u.Seconds, &u.CPUMilliSeconds, &u.MiBSeconds, &u.Cost, &u.BytesSent}
}

// addSums adds to the hour and the day that more.Start is in.
func addSums(ctx context.Context, tx *sql.Tx, owner string, more Sums) error {
	const columns = sumsColumns + `, owner, bucket`
	for _, bucket := range []api.Bucket{api.BucketHour, api.BucketDay} {
		more.Start = more.Start.Truncate(bucket.Length())
		_, err := tx.ExecContext(ctx, `INSERT INTO usage (`+columns+`) VALUES (`+placeholders(columns)+`) ON CONFLICT (owner, bucket, start, shape) DO UPDATE SET
			spawned = usage.spawned + $3, ended = usage.ended + $4, seconds = usage.seconds + $5, cpu_millis = usage.cpu_millis + $6, mem_mib = usage.mem_mib + $7,
			cost = usage.cost + $8, bytes_sent = usage.bytes_sent + $9`,
			append(more.fields(), owner, bucket)...)
		if err != nil {
			return err
		}
	}
	return nil
}

// countLife counts a user's sandbox when it is first ready, and again when it ends.
func countLife(ctx context.Context, tx *sql.Tx, sb *Sandbox, wasBorn bool, at time.Time) error {
	more := Sums{Start: at, Shape: sb.Shape}
	switch {
	case sb.Kind != KindUser:
		return nil
	case !wasBorn && sb.born():
		more.Spawned = 1
	case wasBorn && sb.Status.Ended():
		more.Ended = 1
	default:
		return nil
	}
	return addSums(ctx, tx, sb.Owner, more)
}

// Usage returns an owner's sums for a period of whole buckets, with the time that running
// sandboxes have yet to be charged for. A bucket and a shape may have several.
func (s *Store) Usage(ctx context.Context, owner string, period api.Period) (all []*Sums, err error) {
	err = s.read(ctx, func(tx *sql.Tx) error {
		all, err = queryAll[Sums](ctx, tx, `SELECT `+sumsColumns+` FROM usage WHERE owner = $1 AND bucket = $2 AND start >= $3 AND start < $4`,
			owner, period.Bucket, period.From.UnixMicro(), period.To.UnixMicro())
		if err != nil {
			return err
		}
		live, err := queryAll[Sandbox](ctx, tx, selectSandboxes+`owner = $1 AND `+running, owner)
		for _, sb := range live {
			for _, one := range sb.Meter.advance(s.now()) {
				if one.start = one.start.Truncate(period.Bucket.Length()); !one.start.Before(period.From) && one.start.Before(period.To) {
					all = append(all, new(sb.sumsOf(one)))
				}
			}
		}
		return err
	})
	return all, err
}
