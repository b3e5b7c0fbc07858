package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// quotaRetry is a guess: only the account's own doings make room.
const quotaRetry = 5 * time.Second

// Footprint is what counts against an account's quotas.
type Footprint struct{ Sandboxes, CPUMillis, MemMiB, StorageMiB int64 }

// Plus returns the two together.
func (f Footprint) Plus(g Footprint) Footprint {
	return Footprint{f.Sandboxes + g.Sandboxes, f.CPUMillis + g.CPUMillis, f.MemMiB + g.MemMiB, f.StorageMiB + g.StorageMiB}
}

// ByQuota gives it in the quotas' units.
func (f Footprint) ByQuota() map[api.Quota]float64 {
	return map[api.Quota]float64{
		api.QuotaSandboxes: float64(f.Sandboxes), api.QuotaVCPUs: float64(f.CPUMillis) / 1000,
		api.QuotaMemory: float64(f.MemMiB), api.QuotaStorage: float64(f.StorageMiB),
	}
}

// Running is what sb takes while it has a VM, beyond what it takes anyway.
func (sb *Sandbox) Running() Footprint {
	return Footprint{CPUMillis: int64(sb.CPUMillis), MemMiB: int64(sb.MemMiB)}
}

// FootprintOf returns what new sandboxes take.
func FootprintOf(all ...*Sandbox) (f Footprint) {
	for _, sb := range all {
		if f.Sandboxes++; sb.Kind == KindUser {
			f.StorageMiB += int64(sb.DiskMiB)
		}
		if !sb.StartsPaused {
			f = f.Plus(sb.Running())
		}
	}
	return f
}

// Standing is an account with what it holds and owes, all as of one moment.
type Standing struct {
	*Account
	Settings api.Settings
	// Held leaves out the judge's sandboxes, which are in Judging.
	Held, Judging Footprint
	// Left is the balance, less what running sandboxes have yet to be charged.
	Left api.Credits
}

// unbilled is what a sandbox has yet to be charged at the time $1, as Meter.advance has it.
const unbilled = `coalesce(hourly * ((ran_micros + max($1 - metered_at, 0) + 999999) / 1000000 - (ran_micros + 999999) / 1000000) / 3600, 0)`

func standingIn(ctx context.Context, db querier, owner string) (st Standing, err error) {
	if st.Account, err = queryOne[Account](ctx, db, selectAccounts+`id = $1`, owner); err != nil {
		return st, err
	}
	st.Settings, err = settingsIn(ctx, db)
	return st, err
}

type holding struct {
	kind Kind
	Footprint
	unbilled api.Credits
}

func (h *holding) fields() []any {
	return []any{&h.kind, &h.Sandboxes, &h.CPUMillis, &h.MemMiB, &h.StorageMiB, &h.unbilled}
}

func (st *Standing) countSandboxes(ctx context.Context, db querier, now time.Time) error {
	const hasVM = `CAST(status NOT IN ($3, $4) AS INTEGER)`
	all, err := queryAll[holding](ctx, db, `SELECT kind, count(*), sum(cpu_millis * `+hasVM+`), sum(mem_mib * `+hasVM+`), sum(disk_mib), sum(`+unbilled+`)
		FROM sandboxes WHERE owner = $2 AND ended_at IS NULL GROUP BY kind`, now.UnixMicro(), st.ID, api.StatusPaused, api.StatusError)
	st.Left = st.Balance
	for _, one := range all {
		if st.Left -= one.unbilled; one.kind == KindUser {
			st.Held = one.Footprint
		} else {
			st.Judging, st.Judging.StorageMiB = one.Footprint, 0
		}
	}
	return err
}

// countSaved takes a snapshot that is being made to be as large as its memory.
func (st *Standing) countSaved(ctx context.Context, db querier) error {
	var bytes int64
	err := db.QueryRowContext(ctx, `SELECT coalesce(sum(bytes), 0) FROM (
		SELECT CASE status WHEN $2 THEN size_bytes ELSE mem_mib * 1048576 END AS bytes FROM snapshots WHERE owner = $1
		UNION ALL SELECT size_bytes FROM templates WHERE owner = $1 UNION ALL SELECT size_bytes FROM images WHERE owner = $1) AS kept`, st.ID, api.SnapshotReady).Scan(&bytes)
	st.Held.StorageMiB += (bytes + 1<<20 - 1) >> 20
	return err
}

// Standing returns an account's.
func (s *Store) Standing(ctx context.Context, owner string) (st Standing, err error) {
	err = s.read(ctx, func(tx *sql.Tx) error {
		if st, err = standingIn(ctx, tx, owner); err == nil {
			err = st.countSandboxes(ctx, tx, s.now())
		}
		if err != nil {
			return err
		}
		return st.countSaved(ctx, tx)
	})
	return st, err
}

// ErrSuspended refuses an account that is.
func ErrSuspended(owner string) error {
	return api.Errorf(api.ReasonForbidden, "the account %s is suspended; ask the server's operator", owner)
}

// MayRun refuses an account that may start nothing.
func (st Standing) MayRun() error {
	switch {
	case st.Suspended:
		return ErrSuspended(st.ID)
	case st.Settings.Billing && st.Left <= 0:
		return api.Errorf(api.ReasonNoCredit, "the account %s has no credit left (its balance is %v); ask the server's operator for a top-up. Nothing has been deleted", st.ID, st.Left)
	}
	return nil
}

var remedies = map[api.Quota]string{
	api.QuotaSandboxes: "destroy a sandbox", api.QuotaCommands: "wait for a command to end, or stop a background process",
	api.QuotaVCPUs: "pause or destroy a sandbox, choose a smaller shape", api.QuotaMemory: "pause or destroy a sandbox, choose a smaller shape",
	api.QuotaStorage: "delete a sandbox, snapshot, template or image",
}

// ErrOverQuota refuses a request that needs more than is left.
func ErrOverQuota(name api.Quota, limit int64, inUse, needed float64) error {
	return &api.Error{Reason: api.ReasonOverQuota, RetryAfter: quotaRetry, Message: fmt.Sprintf(
		"the account's quota of %s is %d; it is using %.10g, and this needs %.10g more; %s, or ask the server's operator to raise it", name, limit, inUse, needed, remedies[name])}
}

// Fits returns how many times need fits in the quotas beside held, and fails if that is none.
func (st Standing) Fits(held, need Footprint) (times int, _ error) {
	times = math.MaxInt32
	quotas, inUse, needed := st.Quotas(st.Settings), held.ByQuota(), need.ByQuota()
	for _, name := range api.AllQuotas() {
		if limit, limited := quotas.Limit(name); limited && needed[name] > 0 {
			if times = min(times, int((float64(limit)-inUse[name])/needed[name])); times < 1 {
				return 0, ErrOverQuota(name, limit, inUse[name], needed[name])
			}
		}
	}
	return times, nil
}

// admit refuses what an account may not add. Called in the transaction that adds it, it cannot be raced.
func (s *Store) admit(ctx context.Context, db querier, owner string, need Footprint, runs bool) error {
	st, err := standingIn(ctx, db, owner)
	if err != nil {
		return err
	}
	quotas := st.Quotas(st.Settings)
	if len(quotas) > 0 || (runs && st.Settings.Billing) {
		err = st.countSandboxes(ctx, db, s.now())
	}
	if _, limited := quotas.Limit(api.QuotaStorage); limited && err == nil {
		err = st.countSaved(ctx, db)
	}
	if err == nil && runs {
		err = st.MayRun()
	}
	if err == nil {
		_, err = st.Fits(st.Held.Plus(st.Judging), need)
	}
	return err
}

// Admit refuses early what would be refused when it was recorded. runs says that it needs credit.
func (s *Store) Admit(ctx context.Context, owner string, need Footprint, runs bool) error {
	return s.read(ctx, func(tx *sql.Tx) error { return s.admit(ctx, tx, owner, need, runs) })
}

// Barred returns the users' running sandboxes whose accounts are suspended or out of credit.
func (s *Store) Barred(ctx context.Context) ([]*Sandbox, error) {
	settings, err := s.Settings(ctx)
	if err != nil {
		return nil, err
	}
	return s.query(ctx, running+` AND kind = $2 AND owner IN (
		SELECT accounts.id FROM sandboxes CROSS JOIN accounts WHERE accounts.id = owner AND `+running+`
		GROUP BY accounts.id HAVING suspended OR ($3 AND balance <= sum(`+unbilled+`)))`, s.now().UnixMicro(), KindUser, settings.Billing)
}

// Quotas returns those that limit an account.
func (s *Store) Quotas(ctx context.Context, owner string) (api.Quotas, error) {
	st, err := standingIn(ctx, s.readers, owner)
	if err != nil {
		return nil, err
	}
	return st.Quotas(st.Settings), nil
}
