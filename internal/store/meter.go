package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Meter counts the time that a sandbox's status has been running. It is moved in the transaction
// that changes the status and writes the ledger, so a second can be neither lost nor charged twice.
// It is the total that is rounded up to whole seconds, not each stretch.
type Meter struct {
	// Since is how far the ledger goes, and zero unless the sandbox is running.
	Since     time.Time
	RanMicros int64
	// Hourly is its price from Since on, and Cost what the ledger has charged it.
	Hourly, Cost api.Credits
}

// Seconds is how many the ledger has.
func (m Meter) Seconds() int64 { return (m.RanMicros + 1e6 - 1) / 1e6 }

// stretch is some seconds of running, all in the hour in which they begin.
type stretch struct {
	start          time.Time
	first, seconds int64
	cost           api.Credits
}

func (m *Meter) advance(until time.Time) (stretches []stretch) {
	for !m.Since.IsZero() && m.Since.Before(until) {
		one, end := stretch{start: m.Since, first: m.Seconds()}, m.Since.Truncate(time.Hour).Add(time.Hour)
		if until.Before(end) {
			end = until
		}
		m.RanMicros, m.Since = m.RanMicros+end.UnixMicro()-m.Since.UnixMicro(), end
		if one.seconds = m.Seconds() - one.first; one.seconds > 0 {
			one.cost = m.Hourly.For(one.seconds)
			m.Cost, stretches = m.Cost+one.cost, append(stretches, one)
		}
	}
	return stretches
}

// At returns the meter as it would be if the ledger were written up to a time.
func (m Meter) At(now time.Time) Meter {
	m.advance(now)
	return m
}

func priceOf(sb *Sandbox, settings api.Settings) api.Credits {
	if !settings.Billing {
		return 0
	}
	return settings.Hourly(sb.Shape, sb.CPUMillis, sb.MemMiB)
}

func (sb *Sandbox) sumsOf(one stretch) Sums {
	return Sums{
		Start: one.start, Shape: sb.Shape, Seconds: one.seconds, Cost: one.cost,
		CPUMilliSeconds: one.seconds * int64(sb.CPUMillis), MiBSeconds: one.seconds * int64(sb.MemMiB),
	}
}

func (sb *Sandbox) entryOf(kind api.EntryKind, one stretch) *Entry {
	return &Entry{owner: sb.Owner, firstSecond: one.first, Entry: api.Entry{
		Kind: kind, At: api.Time{Time: one.start}, Amount: -one.cost,
		SandboxID: sb.ID, Name: sb.Name, Shape: sb.Shape, Seconds: one.seconds, Hourly: sb.Meter.Hourly,
	}}
}

// charge writes the ledger up to a time. The caller writes the meter.
func charge(ctx context.Context, tx *sql.Tx, sb *Sandbox, until time.Time) error {
	for _, one := range sb.Meter.advance(until) {
		if err := appendEntry(ctx, tx, sb.entryOf(api.EntryUsage, one)); err != nil {
			return err
		}
		if err := addSums(ctx, tx, sb.Owner, sb.sumsOf(one)); err != nil {
			return err
		}
	}
	return nil
}

// moveMeter follows a change of status. The caller writes the meter.
func moveMeter(ctx context.Context, tx *sql.Tx, sb *Sandbox, at time.Time) error {
	if err := charge(ctx, tx, sb, at); err != nil {
		return err
	}
	m := &sb.Meter
	m.Since = time.Time{}
	owesMinimum := sb.Status == api.StatusDestroyed && sb.Kind == KindUser && m.RanMicros > 0 && m.Hourly > 0
	if sb.Status != api.StatusRunning && !owesMinimum {
		return nil
	}
	settings, err := settingsIn(ctx, tx)
	if m.Hourly = priceOf(sb, settings); err != nil {
		return err
	}
	if !owesMinimum {
		m.Since = at
		return nil
	}
	rest := stretch{start: at, first: m.Seconds(), seconds: settings.MinimumSeconds - m.Seconds()}
	if rest.cost = m.Hourly.For(rest.seconds); rest.cost <= 0 {
		return nil
	}
	m.Cost += rest.cost
	if err := appendEntry(ctx, tx, sb.entryOf(api.EntryMinimum, rest)); err != nil {
		return err
	}
	return addSums(ctx, tx, sb.Owner, Sums{Start: at, Shape: sb.Shape, Cost: rest.cost})
}

const running = `ended_at IS NULL AND status = '` + string(api.StatusRunning) + `'`

// cutMeters writes the ledger up to a time for an owner's running sandboxes, or with "" everybody's, that are wanted, and prices them anew.
func cutMeters(ctx context.Context, tx *sql.Tx, owner string, until time.Time, wanted func(*Sandbox) bool) error {
	settings, err := settingsIn(ctx, tx)
	if err != nil {
		return err
	}
	all, err := queryAll[Sandbox](ctx, tx, selectSandboxes+running+` AND $1 IN ('', owner)`, owner)
	for _, sb := range all {
		if !wanted(sb) {
			continue
		}
		if err := charge(ctx, tx, sb, until); err != nil {
			return err
		}
		sb.Meter.Hourly = priceOf(sb, settings)
		if err := execAll(ctx, tx, sb.save()); err != nil {
			return err
		}
	}
	return err
}

// CutMeters writes the ledger up to a time for an owner's running sandboxes, or with "" for
// everybody's. The judge's are left, since the time after their last program may yet be free.
func (s *Store) CutMeters(ctx context.Context, owner string, until time.Time) error {
	owners, err := queryTexts(ctx, s.readers, `SELECT DISTINCT +owner FROM sandboxes WHERE `+running+` AND $1 IN ('', owner)`, owner)
	for _, owner := range owners { // one at a time, so that the others need not wait
		err = errors.Join(err, s.writeIn(ctx, ofOwner(owner), func(ctx context.Context, tx *sql.Tx) error {
			return cutMeters(ctx, tx, owner, until, func(sb *Sandbox) bool { return sb.Kind == KindUser && sb.Meter.Since.Before(until) })
		}))
	}
	return err
}
