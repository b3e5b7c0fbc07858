package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// These keep each transaction short, since requests wait behind it.
const (
	sandboxesAtOnce = 20
	rowsAtOnce      = 500
)

// Prune deletes some of what is older than the settings keep, and reports whether there may be
// more. The ledger and the sums of usage are kept for ever.
func (s *Store) Prune(ctx context.Context) (more bool, err error) {
	err = s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		settings, err := settingsIn(ctx, tx)
		if err != nil {
			return err
		}
		cutoff := func(days int64) int64 {
			if days == 0 {
				return 0
			}
			return s.now().Add(-time.Duration(days) * 24 * time.Hour).UnixMicro()
		}
		old, err := queryAll[Sandbox](ctx, tx, selectSandboxes+`ended_at < $1 LIMIT $2`, cutoff(settings.KeepSandboxesDays), sandboxesAtOnce)
		if more = len(old) > 0; err != nil {
			return err
		}
		for _, sb := range old {
			if err := unindexEnded(ctx, tx, sb); err != nil {
				return err
			}
			if err := execAll(ctx, tx, deleteToken(sb.ID), statement(`DELETE FROM sandboxes WHERE id = $1`, sb.ID)); err != nil {
				return err
			}
		}
		for _, one := range []stmt{
			statement(`DELETE FROM sandbox_events WHERE id IN (SELECT id FROM sandbox_events WHERE kind <> '`+string(api.EventStatus)+`' AND at < $1 LIMIT $2)`,
				cutoff(settings.KeepTimelineDays), rowsAtOnce),
			statement(`DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE at < $1 LIMIT $2)`, cutoff(settings.KeepAuditDays), rowsAtOnce),
		} {
			result, err := tx.ExecContext(ctx, one.query, one.args...)
			if err != nil {
				return err
			}
			deleted, err := result.RowsAffected()
			if more = more || deleted > 0; err != nil {
				return err
			}
		}
		return nil
	})
	return more, err
}
