package store

import (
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

// Errors that callers branch on.
var (
	ErrNameTaken   = errors.New("name taken")
	ErrWrongStatus = errors.New("wrong status")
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
	Origin

	// Saved names the saved state that it is paused in, or is on its way to or from.
	Saved                  string
	SnapshotID, ForkedFrom string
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
}

// Origin is the request that made a sandbox, if that had an idempotency key.
type Origin struct {
	RequestKey    string
	RequestDigest []byte
}

const (
	changing = `status, status_reason, generation, rootfs, disk_mib, labels, env_sealed, saved, snapshot_id,
		timeout_minutes, sigterm_before_expiry, auto_pause_seconds, destroy_idle_seconds, sigterm_sent, spawn_nanos,
		running_at, ended_at, expires_at, paused_at, resumed_at,
		egress, networks, ip, bandwidth_quota, ingress, ingress_token_required, ingress_epoch, ssh_keys`
	columns         = changing + `, id, owner, name, kind, shape, region, vcpu, mem_mib, env_names, forked_from, created_at, request_key, request_digest`
	selectSandboxes = `SELECT ` + columns + ` FROM sandboxes WHERE `
)

func (s *Sandbox) changingFields() []any {
	return []any{
		&s.Status, &s.StatusReason, &s.Generation, &s.Rootfs, &s.DiskMiB, asJSON{&s.Labels}, &s.EnvSealed, &s.Saved, &s.SnapshotID,
		&s.TimeoutMinutes, &s.SigtermBeforeExpiry, &s.AutoPauseAfterSeconds, &s.DestroyAfterIdleSeconds, &s.SigtermSent, &s.Spawn,
		asMicros{&s.RunningAt}, asMicros{&s.EndedAt}, asMicros{&s.ExpiresAt}, asMicros{&s.PausedAt}, asMicros{&s.ResumedAt},
		asJSON{&s.Egress}, asJSON{&s.Networks}, &s.IP, &s.BandwidthQuota, &s.Ingress, &s.IngressTokenRequired, &s.IngressEpoch, asJSON{&s.SSHKeys},
	}
}

func (s *Sandbox) fields() []any {
	return append(s.changingFields(),
		&s.ID, &s.Owner, &s.Name, &s.Kind, &s.Shape, &s.Region, &s.VCPU, &s.MemMiB, asJSON{&s.EnvNames}, &s.ForkedFrom, asMicros{&s.CreatedAt},
		&s.RequestKey, &s.RequestDigest)
}

func logStatus(ctx context.Context, tx *sql.Tx, sb *Sandbox, at time.Time) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO sandbox_events (owner, sandbox_id, status, reason, at) VALUES ($1, $2, $3, $4, $5)`,
		sb.Owner, sb.ID, sb.Status, sb.StatusReason, at.UnixMicro())
	return err
}

// AddSandboxes records all of the sandboxes, or none. One that has no name gets
// the first from pickName that is free.
func (s *Store) AddSandboxes(ctx context.Context, pickName func(attempt int) string, all ...*Sandbox) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		for _, sb := range all {
			if err := checkNetworks(ctx, tx, sb.Networks); err != nil {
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
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM sandboxes WHERE id IN (SELECT value FROM json_each($1)) AND status IN ($2, $3)`,
			asJSON{ids}, api.StatusCreating, api.StatusForking)
		return err
	})
}

// Change edits a record.
type Change func(sb *Sandbox, now time.Time) error

// Update changes sandboxes in one transaction, and logs each new status. If change
// fails, nothing is written.
func (s *Store) Update(ctx context.Context, change Change, ids ...string) (updated []*Sandbox, err error) {
	update := fmt.Sprintf(`UPDATE sandboxes SET (%s) = (%s) WHERE id = $%d`, changing, placeholders(changing), strings.Count(changing, ",")+2)
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		now := time.Now()
		for _, id := range ids {
			sb, err := queryOne[Sandbox](ctx, tx, selectSandboxes+`id = $1`, id)
			if err != nil {
				return err
			}
			updated = append(updated, sb)
			was, joined := sb.Status, len(sb.Networks)
			if err := change(sb, now); err != nil {
				return err
			}
			if err := checkNetworks(ctx, tx, sb.Networks[min(joined, len(sb.Networks)):]); err != nil {
				return err
			}
			if sb.Status.Ended() && !was.Ended() {
				sb.EndedAt, sb.EnvSealed, sb.Saved = now, nil, ""
			}
			if _, err = tx.ExecContext(ctx, update, append(sb.changingFields(), id)...); err == nil && sb.Status != was {
				err = logStatus(ctx, tx, sb, now)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return updated, err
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

// Filter selects sandboxes. Empty fields match all.
type Filter struct {
	Statuses      []api.Status
	Name          string
	Labels        map[string]string
	Limit, Offset int
}

const listed = `owner = $1 AND (kind = '` + string(KindUser) + `' OR ended_at IS NULL)`

// Sandboxes returns a page of an owner's sandboxes, newest first, and how many match in all.
func (s *Store) Sandboxes(ctx context.Context, owner string, filter Filter) (page []*Sandbox, total int, err error) {
	conditions, args := []string{listed}, []any{owner}
	bind := func(value any) string {
		args = append(args, value)
		return fmt.Sprintf("$%d", len(args))
	}
	if len(filter.Statuses) > 0 {
		conditions = append(conditions, `status IN (SELECT value FROM json_each(`+bind(asJSON{filter.Statuses})+`))`)
	}
	if filter.Name != "" {
		conditions = append(conditions, `name = `+bind(filter.Name))
	}
	for key, value := range filter.Labels {
		conditions = append(conditions, `EXISTS (SELECT 1 FROM json_each(labels) WHERE key = `+bind(key)+` AND value = `+bind(value)+`)`)
	}
	where := strings.Join(conditions, " AND ")
	if err := s.readers.QueryRowContext(ctx, `SELECT count(*) FROM sandboxes WHERE `+where, args...).Scan(&total); err != nil {
		return nil, 0, err
	}
	where += ` ORDER BY id DESC LIMIT ` + bind(filter.Limit) + ` OFFSET ` + bind(filter.Offset)
	page, err = s.query(ctx, where, args...)
	return page, total, err
}

// LiveSandboxes returns every owner's sandboxes that have not ended, oldest first.
func (s *Store) LiveSandboxes(ctx context.Context) ([]*Sandbox, error) {
	return s.query(ctx, `ended_at IS NULL ORDER BY +id`) // the plus keeps it to the index of live ones
}

// Attended returns the sandboxes that may need something done unasked: those that
// expire by the given time, have a limit on being idle, or are between two states.
func (s *Store) Attended(ctx context.Context, expiringBy time.Time) ([]*Sandbox, error) {
	return s.query(ctx, `ended_at IS NULL AND (expires_at <= $1 OR destroy_idle_seconds > 0
		OR (status = $2 AND auto_pause_seconds > 0) OR status NOT IN ($2, $3, $4))`,
		expiringBy.UnixMicro(), api.StatusRunning, api.StatusPaused, api.StatusError)
}

func (s *Store) query(ctx context.Context, where string, args ...any) ([]*Sandbox, error) {
	return queryAll[Sandbox](ctx, s.readers, selectSandboxes+where, args...)
}

// Stats counts an owner's sandboxes.
func (s *Store) Stats(ctx context.Context, owner string) (stats api.SandboxStats, err error) {
	var live int
	err = s.readers.QueryRowContext(ctx, `SELECT count(*), count(*) FILTER (WHERE ended_at IS NULL),
		count(*) FILTER (WHERE status = $2), count(*) FILTER (WHERE status = $3) FROM sandboxes WHERE `+listed,
		owner, api.StatusRunning, api.StatusPaused).Scan(&stats.Total, &live, &stats.Running, &stats.Paused)
	stats.Other = live - stats.Running - stats.Paused
	return stats, err
}
