package store

import (
	"context"
	"database/sql"
	"errors"
	"math"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Event is a line of a sandbox's timeline.
type Event struct {
	api.Event
	ID        int64
	SandboxID string
	// Ref names it within its sandbox. Written again, only its end changes.
	Ref string
}

func (e *Event) fields() []any {
	return []any{&e.ID, asMicros{&e.At.Time}, &e.Kind, &e.Status, &e.Reason, &e.Subject, asJSON{&e.EventEnd}}
}

func logStatus(ctx context.Context, tx *sql.Tx, sb *Sandbox, at time.Time) error {
	var end api.EventEnd
	if sb.Status == api.StatusPaused && sb.Overtime > 0 {
		end.DurationMS = new(float64(sb.Overtime.Microseconds()) / 1000)
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO sandbox_events (owner, sandbox_id, status, reason, at, ending) VALUES ($1, $2, $3, $4, $5, $6)`,
		sb.Owner, sb.ID, sb.Status, sb.StatusReason, at.UnixMicro(), asJSON{end})
	return err
}

// Notes are what is written in batches, off the path of a request.
type Notes struct {
	Events []*Event
	Audit  []api.AuditEvent
	// KeysUsed has the time of each, by id.
	KeysUsed map[string]time.Time
}

// trimOneIn spreads the trimming of timelines: the busier a sandbox, the more often it is its turn.
const trimOneIn = 251

// AddNotes writes a batch. Events of a sandbox that has no record are dropped.
func (s *Store) AddNotes(ctx context.Context, notes Notes) error {
	return s.writeIn(ctx, scope{loose: true}, func(ctx context.Context, tx *sql.Tx) error {
		insert, err := tx.PrepareContext(ctx, `INSERT INTO sandbox_events (owner, sandbox_id, status, reason, at, kind, subject, ending, ref)
			SELECT owner, id, '', $2, $3, $4, $5, $6, $7 FROM sandboxes WHERE id = $1
			ON CONFLICT (sandbox_id, ref) WHERE ref <> '' DO UPDATE SET ending = $6 RETURNING id`)
		if err != nil {
			return err
		}
		defer insert.Close()
		var more []stmt
		for _, e := range notes.Events {
			var id int64
			err := insert.QueryRowContext(ctx, e.SandboxID, e.Reason, e.At.UnixMicro(), e.Kind, e.Subject, asJSON{e.EventEnd}, e.Ref).Scan(&id)
			if err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
			if err == nil && id%trimOneIn == 0 {
				more = append(more, statement(`DELETE FROM sandbox_events WHERE sandbox_id = $1 AND kind <> $2
					AND at < (SELECT at FROM sandbox_events WHERE sandbox_id = $1 ORDER BY at DESC LIMIT 1 OFFSET $3)`, e.SandboxID, api.EventStatus, api.MaxTimelineEvents))
			}
		}
		for _, e := range notes.Audit {
			more = append(more, statement(`INSERT INTO audit (`+auditColumns+`) VALUES (`+placeholders(auditColumns)+`)`, (&AuditEvent{AuditEvent: e}).fields()[1:]...))
		}
		for id, at := range notes.KeysUsed {
			more = append(more, statement(`UPDATE api_keys SET used_at = $1 WHERE id = $2`, at.UnixMicro(), id))
		}
		return execAll(ctx, tx, more...)
	})
}

// Timeline returns a sandbox's latest events, before the one that has a time and an id unless that is zero.
func (s *Store) Timeline(ctx context.Context, sandboxID string, beforeMicros, beforeID int64, limit int) ([]*Event, error) {
	if beforeID == 0 {
		beforeMicros = math.MaxInt64
	}
	return queryAll[Event](ctx, s.readers, `SELECT id, at, kind, status, reason, subject, ending FROM sandbox_events
		WHERE sandbox_id = $1 AND (at, id) < ($2, $3) ORDER BY at DESC, id DESC LIMIT $4`, sandboxID, beforeMicros, beforeID, limit)
}
