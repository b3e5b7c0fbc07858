package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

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

	CreatedAt, RunningAt, EndedAt time.Time
}

const columns = `id, owner, name, kind, status, status_reason, generation, shape, rootfs, region,
	vcpu, mem_mib, disk_mib, labels, env_names, env_sealed, created_at, running_at, ended_at`

// fields matches columns, for both scanning and inserting.
func (s *Sandbox) fields() []any {
	return []any{
		&s.ID, &s.Owner, &s.Name, &s.Kind, &s.Status, &s.StatusReason, &s.Generation, &s.Shape, &s.Rootfs, &s.Region,
		&s.VCPU, &s.MemMiB, &s.DiskMiB, asJSON{&s.Labels}, asJSON{&s.EnvNames}, &s.EnvSealed,
		asMicros{&s.CreatedAt}, asMicros{&s.RunningAt}, asMicros{&s.EndedAt},
	}
}

type asJSON struct{ v any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.v)
	return string(text), err
}

func (j asJSON) Scan(src any) error {
	text, _ := src.(string)
	return json.Unmarshal([]byte(text), j.v)
}

type asMicros struct{ t *time.Time }

func (m asMicros) Value() (driver.Value, error) {
	return sql.NullInt64{Int64: m.t.UnixMicro(), Valid: !m.t.IsZero()}.Value()
}

func (m asMicros) Scan(src any) error {
	if micros, ok := src.(int64); ok {
		*m.t = time.UnixMicro(micros)
	}
	return nil
}

func logStatus(ctx context.Context, tx *sql.Tx, sb *Sandbox, at time.Time) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO sandbox_events (owner, sandbox_id, status, reason, at) VALUES ($1, $2, $3, $4, $5)`,
		sb.Owner, sb.ID, sb.Status, sb.StatusReason, at.UnixMicro())
	return err
}

// AddSandbox records a new sandbox.
func (s *Store) AddSandbox(ctx context.Context, sb *Sandbox) error {
	err := s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		const insert = `INSERT INTO sandboxes (` + columns + `)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)`
		if _, err := tx.ExecContext(ctx, insert, sb.fields()...); err != nil {
			return err
		}
		return logStatus(ctx, tx, sb, sb.CreatedAt)
	})
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && failure.Code() == sqlitelib.SQLITE_CONSTRAINT_UNIQUE {
		return ErrNameTaken
	}
	return err
}

// ForgetSandbox deletes the record of a sandbox that was refused a VM.
func (s *Store) ForgetSandbox(ctx context.Context, id string) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM sandboxes WHERE id = $1 AND status = $2`, id, api.StatusCreating)
		return err
	})
}

func scanOne(row *sql.Row) (*Sandbox, error) {
	sb := new(Sandbox)
	err := row.Scan(sb.fields()...)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, ErrNotFound
	}
	return sb, err
}

// Transition moves a sandbox to a status, if it is in one of from. Otherwise it
// returns the record as it is, with ErrWrongStatus.
func (s *Store) Transition(ctx context.Context, id string, from []api.Status, to api.Status, reason string) (sb *Sandbox, err error) {
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		if sb, err = scanOne(tx.QueryRowContext(ctx, `SELECT `+columns+` FROM sandboxes WHERE id = $1`, id)); err != nil {
			return err
		}
		if !slices.Contains(from, sb.Status) {
			return ErrWrongStatus
		}
		now := time.Now()
		sb.Status, sb.StatusReason = to, reason
		if to == api.StatusRunning && sb.RunningAt.IsZero() {
			sb.RunningAt = now
		}
		var err error
		if to.Ended() {
			sb.EndedAt, sb.EnvSealed = now, nil
			_, err = tx.ExecContext(ctx, `UPDATE sandboxes SET status = $1, status_reason = $2, ended_at = $3, env_sealed = NULL WHERE id = $4`,
				to, reason, now.UnixMicro(), id)
		} else {
			_, err = tx.ExecContext(ctx, `UPDATE sandboxes SET status = $1, status_reason = $2, running_at = $3 WHERE id = $4`,
				to, reason, asMicros{&sb.RunningAt}, id)
		}
		if err != nil {
			return err
		}
		return logStatus(ctx, tx, sb, now)
	})
	return sb, err
}

// Sandbox returns one of an owner's sandboxes.
func (s *Store) Sandbox(ctx context.Context, owner, id string) (*Sandbox, error) {
	return scanOne(s.readers.QueryRowContext(ctx, `SELECT `+columns+` FROM sandboxes WHERE id = $1 AND owner = $2`, id, owner))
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

// LiveSandboxes returns every owner's sandboxes that have not ended.
func (s *Store) LiveSandboxes(ctx context.Context) ([]*Sandbox, error) {
	return s.query(ctx, `ended_at IS NULL`)
}

func (s *Store) query(ctx context.Context, where string, args ...any) (found []*Sandbox, err error) {
	rows, err := s.readers.QueryContext(ctx, `SELECT `+columns+` FROM sandboxes WHERE `+where, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		sb := new(Sandbox)
		if err := rows.Scan(sb.fields()...); err != nil {
			return nil, err
		}
		found = append(found, sb)
	}
	return found, rows.Err()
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
