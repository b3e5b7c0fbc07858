package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Kind says who a sandbox is for.
type Kind string

// The kinds of sandbox. The judge's are listed and counted only while they live.
const (
	KindUser  Kind = "user"
	KindJudge Kind = "judge"
)

// Sandbox is a sandbox's record. A zero time has not happened.
type Sandbox struct {
	ID, Owner, Name       string
	Kind                  Kind
	Status                api.Status
	StatusReason          string
	Generation            int64
	Shape, Rootfs, Region string
	VCPU, MemMiB, DiskMiB int
	Labels                map[string]string
	EnvNames              []string
	EnvSealed             []byte
	SSHKeys               []string
	Mounts                []Mount
	Origin

	// Saved names the saved state that it is paused in, or is on its way to or from.
	Saved                  string
	SnapshotID, ForkedFrom string
	// Durable names the last of its states that reached the bucket, which was saved at DurableAt.
	// That is kept while it runs on, in case its host is lost.
	Durable   string
	DurableAt time.Time
	// Host is that of its last VM, in a cluster.
	Host         string
	NodeSelector map[string]string
	api.Lifetime
	SigtermSent bool
	Spawn       time.Duration

	// Egress allows all if it is empty. Networks has ids. A BandwidthQuota of zero is none.
	Egress, Networks              []string
	IP                            string
	BandwidthQuota                int64
	Ingress, IngressTokenRequired bool
	IngressEpoch                  int64

	CreatedAt, RunningAt, EndedAt  time.Time
	ExpiresAt, PausedAt, ResumedAt time.Time

	// CPUMillis is its shape's share of the host, in thousandths of a core.
	CPUMillis int
	Meter     Meter
	// serial numbers the ended sandboxes that its owner can list, from 1.
	serial int64

	// These are not stored. StartsPaused is for AddSandboxes. StoppedAt is for a Change that
	// ends the running, if that is known to have ended before now, and StartedAt likewise for one
	// that begins it. Overtime is for one to paused: how long the guest ran on while it was pausing.
	StartsPaused         bool
	StoppedAt, StartedAt time.Time
	Overtime             time.Duration
}

// born reports whether it has ever been ready.
func (sb *Sandbox) born() bool { return !sb.RunningAt.IsZero() || !sb.PausedAt.IsZero() }

// Origin is the request that made a sandbox, if that had an idempotency key.
type Origin struct {
	RequestKey    string
	RequestDigest []byte
}

const (
	changing = `status, status_reason, generation, rootfs, disk_mib, labels, env_sealed, saved, snapshot_id,
		timeout_minutes, sigterm_before_expiry, auto_pause_seconds, destroy_idle_seconds, sigterm_sent, spawn_nanos,
		running_at, ended_at, expires_at, paused_at, resumed_at,
		egress, networks, ip, bandwidth_quota, ingress, ingress_token_required, ingress_epoch, ssh_keys,
		metered_at, ran_micros, hourly, cost, serial, mounts, durable, durable_at, host`
	columns         = changing + `, id, owner, name, kind, shape, region, vcpu, mem_mib, env_names, forked_from, created_at, request_key, request_digest, cpu_millis, node_selector`
	selectSandboxes = `SELECT ` + columns + ` FROM sandboxes WHERE `
)

func (sb *Sandbox) changingFields() []any {
	return []any{
		&sb.Status, &sb.StatusReason, &sb.Generation, &sb.Rootfs, &sb.DiskMiB, asJSON{&sb.Labels}, &sb.EnvSealed, &sb.Saved, &sb.SnapshotID,
		&sb.TimeoutMinutes, &sb.SigtermBeforeExpiry, &sb.AutoPauseAfterSeconds, &sb.DestroyAfterIdleSeconds, &sb.SigtermSent, &sb.Spawn,
		asMicros{&sb.RunningAt}, asMicros{&sb.EndedAt}, asMicros{&sb.ExpiresAt}, asMicros{&sb.PausedAt}, asMicros{&sb.ResumedAt},
		asJSON{&sb.Egress}, asJSON{&sb.Networks}, &sb.IP, &sb.BandwidthQuota, &sb.Ingress, &sb.IngressTokenRequired, &sb.IngressEpoch, asJSON{&sb.SSHKeys},
		asMicros{&sb.Meter.Since}, &sb.Meter.RanMicros, &sb.Meter.Hourly, &sb.Meter.Cost, &sb.serial, asJSON{&sb.Mounts},
		&sb.Durable, asMicros{&sb.DurableAt}, &sb.Host,
	}
}

func (sb *Sandbox) fields() []any {
	return append(sb.changingFields(),
		&sb.ID, &sb.Owner, &sb.Name, &sb.Kind, &sb.Shape, &sb.Region, &sb.VCPU, &sb.MemMiB, asJSON{&sb.EnvNames}, &sb.ForkedFrom, asMicros{&sb.CreatedAt},
		&sb.RequestKey, &sb.RequestDigest, &sb.CPUMillis, asJSON{&sb.NodeSelector})
}

var updateSandbox = fmt.Sprintf(`UPDATE sandboxes SET (%s) = (%s) WHERE id = $%d`, changing, placeholders(changing), strings.Count(changing, ",")+2)

func (sb *Sandbox) save() stmt {
	return statement(updateSandbox, append(sb.changingFields(), sb.ID)...)
}

// AddSandboxes records all of an owner's new sandboxes, or none: if it has no credit, or they
// pass a quota. One that has no name gets the first from pickName that is free.
func (s *Store) AddSandboxes(ctx context.Context, pickName func(attempt int) string, all ...*Sandbox) error {
	return s.writeIn(ctx, ofOwner(all[0].Owner), func(ctx context.Context, tx *sql.Tx) error {
		if err := s.admit(ctx, tx, all[0].Owner, FootprintOf(all...), true); err != nil {
			return err
		}
		for _, sb := range all {
			if err := cmp.Or(checkNetworks(ctx, tx, sb.Networks), checkMounts(ctx, tx, sb.Mounts)); err != nil {
				return err
			}
			err := ErrNameTaken
			if sb.Name != "" {
				err = insertNamed(ctx, tx, "sandboxes", columns, sb.fields())
			} else {
				for attempt := 0; errors.Is(err, ErrNameTaken) && attempt < maxNameAttempts; attempt++ {
					sb.Name = pickName(attempt)
					err = insertNamed(ctx, tx, "sandboxes", columns, sb.fields())
				}
			}
			if err == nil {
				err = logStatus(ctx, tx, sb, sb.CreatedAt)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

const maxNameAttempts = 100

// ForgetSandboxes deletes the records of sandboxes that were refused a VM.
func (s *Store) ForgetSandboxes(ctx context.Context, ids ...string) error {
	return s.writeIn(ctx, ofSandbox(ids[0]), func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM sandboxes WHERE id IN (SELECT value FROM json_each($1)) AND status IN ($2, $3)`,
			asJSON{ids}, api.StatusCreating, api.StatusForking)
		return err
	})
}

// Change edits a record.
type Change func(sb *Sandbox, now time.Time) error

// Update changes an owner's sandboxes in one transaction, with all that follows from a new status: its
// event, the ledger, and admission for a resume. If anything fails, nothing is written.
func (s *Store) Update(ctx context.Context, change Change, ids ...string) (updated []*Sandbox, err error) {
	err = s.writeIn(ctx, ofSandbox(ids[0]), func(ctx context.Context, tx *sql.Tx) error {
		now := s.now()
		updated = nil
		for _, id := range ids {
			sb, err := queryOne[Sandbox](ctx, tx, selectSandboxes+`id = $1`, id)
			if err != nil {
				return err
			}
			updated = append(updated, sb)
			was, wasBorn, joined, mounted := sb.Status, sb.born(), len(sb.Networks), len(sb.Mounts)
			if err := change(sb, now); err != nil {
				return err
			}
			err = cmp.Or(checkNetworks(ctx, tx, sb.Networks[min(joined, len(sb.Networks)):]), checkMounts(ctx, tx, sb.Mounts[min(mounted, len(sb.Mounts)):]))
			if err == nil && sb.Status != was {
				err = s.followStatus(ctx, tx, sb, wasBorn, now)
			}
			if err == nil {
				err = execAll(ctx, tx, sb.save())
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return updated, err
}

func (s *Store) followStatus(ctx context.Context, tx *sql.Tx, sb *Sandbox, wasBorn bool, now time.Time) (err error) {
	at := now
	if since := sb.Meter.Since; !since.IsZero() {
		if !sb.StoppedAt.IsZero() && sb.StoppedAt.Before(now) {
			at = sb.StoppedAt
		}
		if at.Before(since) { // as when the clock has been put back
			at = since
		}
	} else if sb.StartedAt.After(sb.CreatedAt) && sb.StartedAt.Before(now) {
		at = time.UnixMicro(sb.StartedAt.UnixMicro())
	} else if sb.Overtime > 0 {
		sb.Meter.Since = now.Add(-sb.Overtime)
	}
	if sb.Status == api.StatusResuming {
		err = s.admit(ctx, tx, sb.Owner, sb.Running(), true)
	} else if sb.Status.Ended() {
		sb.EndedAt, sb.EnvSealed, sb.Saved, sb.Durable = now, nil, "", ""
		err = indexEnded(ctx, tx, sb)
	}
	if err == nil {
		err = moveMeter(ctx, tx, sb, at)
	}
	if err == nil {
		err = countLife(ctx, tx, sb, wasBorn, now)
	}
	if err != nil {
		return err
	}
	return logStatus(ctx, tx, sb, at)
}

// Sandbox returns one of an owner's sandboxes.
func (s *Store) Sandbox(ctx context.Context, owner, id string) (*Sandbox, error) {
	return queryOne[Sandbox](ctx, s.readers, selectSandboxes+`id = $1 AND owner = $2`, id, owner)
}

// AnySandbox returns a sandbox, whoever owns it.
func (s *Store) AnySandbox(ctx context.Context, id string) (*Sandbox, error) {
	return queryOne[Sandbox](ctx, s.readers, selectSandboxes+`id = $1`, id)
}

// MadeBy returns the sandboxes that the request with an idempotency key made, oldest first.
// Those that never became ready are left out.
func (s *Store) MadeBy(ctx context.Context, owner, key string) ([]*Sandbox, error) {
	return s.query(ctx, `owner = $1 AND request_key = $2 AND request_key <> '' AND coalesce(running_at, paused_at) IS NOT NULL ORDER BY +id`, owner, key)
}

// LiveSandboxes returns every owner's sandboxes that have not ended, oldest first.
func (s *Store) LiveSandboxes(ctx context.Context) ([]*Sandbox, error) {
	return s.query(ctx, `ended_at IS NULL ORDER BY +id`) // the plus keeps it to the index of live ones
}

// Attended returns the sandboxes that may need something done unasked: those that
// expire by the given time, have a limit on being idle, or are between two states.
func (s *Store) Attended(ctx context.Context, expiringBy time.Time) ([]*Sandbox, error) {
	idle := func(limit string) string {
		if s.pg == nil {
			return limit + ` > 0`
		}
		return `(` + limit + ` > 0 AND NOT EXISTS (SELECT FROM sandbox_uses WHERE sandbox_id = id AND at > now() - ` + limit + ` * interval '1 second'))`
	}
	return s.query(ctx, `ended_at IS NULL AND (expires_at <= $1 OR `+idle("destroy_idle_seconds")+`
		OR (status = $2 AND `+idle("auto_pause_seconds")+`) OR status NOT IN ($2, $3, $4))`,
		expiringBy.UnixMicro(), api.StatusRunning, api.StatusPaused, api.StatusError)
}

func (s *Store) query(ctx context.Context, where string, args ...any) ([]*Sandbox, error) {
	return queryAll[Sandbox](ctx, s.readers, selectSandboxes+where, args...)
}
