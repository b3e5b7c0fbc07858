package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Logs is the end of what a sandbox's VMs have said.
type Logs struct{ Console, Monitor []byte }

func (l *Logs) fields() []any { return []any{&l.Console, &l.Monitor} }

// Then returns l followed by more, cut to the limit.
func (l Logs) Then(more Logs) Logs {
	join := func(first, second []byte) []byte {
		all := slices.Concat(first, second)
		return all[max(0, len(all)-api.MaxLogBytes):]
	}
	return Logs{join(l.Console, more.Console), join(l.Monitor, more.Monitor)}
}

func logsOf(ctx context.Context, db querier, id string) (Logs, error) {
	logs, err := queryOne[Logs](ctx, db, `SELECT console, monitor FROM sandbox_logs WHERE sandbox_id = $1`, id)
	if errors.Is(err, ErrNotFound) {
		return Logs{}, nil
	}
	if err != nil {
		return Logs{}, err
	}
	return *logs, nil
}

// Logs returns the logs of a sandbox's VMs that have ended.
func (s *Store) Logs(ctx context.Context, id string) (Logs, error) { return logsOf(ctx, s.readers, id) }

// AppendLogs keeps the logs of a VM that has ended, unless it was the judge's.
func (s *Store) AppendLogs(ctx context.Context, id string, more Logs) error {
	return s.writeIn(ctx, ofSandbox(id), func(ctx context.Context, tx *sql.Tx) error {
		logs, err := logsOf(ctx, tx, id)
		if err != nil {
			return err
		}
		logs = logs.Then(more)
		_, err = tx.ExecContext(ctx, `INSERT INTO sandbox_logs (sandbox_id, console, monitor) SELECT id, $2, $3 FROM sandboxes WHERE id = $1 AND kind = $4
			ON CONFLICT (sandbox_id) DO UPDATE SET console = $2, monitor = $3`, id, logs.Console, logs.Monitor, KindUser)
		return err
	})
}

// PruneLogs deletes the logs and the traffic of sandboxes that ended before a given time.
func (s *Store) PruneLogs(ctx context.Context, before time.Time) error {
	return s.writeIn(ctx, scope{loose: true}, func(ctx context.Context, tx *sql.Tx) error {
		for _, table := range []string{"sandbox_logs", "sandbox_traffic"} {
			if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE (SELECT ended_at FROM sandboxes WHERE id = sandbox_id) < $1`, before.UnixMicro()); err != nil {
				return err
			}
		}
		return nil
	})
}
