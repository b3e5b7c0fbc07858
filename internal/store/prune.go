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

// PruneCluster deletes what only a cluster keeps, where nothing needs it any more.
func (s *Store) PruneCluster(ctx context.Context) error {
	return s.exec(ctx,
		statement(`DELETE FROM commits WHERE serial < (SELECT max(serial) FROM commits) - 100000`),
		statement(`DELETE FROM sandbox_uses WHERE NOT EXISTS (SELECT FROM sandboxes WHERE id = sandbox_id AND ended_at IS NULL)`),
		statement(`DELETE FROM uploads WHERE made_at < now() - $1 * interval '1 second' AND id NOT IN (SELECT context FROM templates WHERE status NOT IN ($2, $3))`,
			api.BlobLifetime.Seconds(), api.TemplateFailed, api.TemplateReady),
		statement(`DELETE FROM stored WHERE NOT EXISTS (SELECT FROM copies WHERE copies.name = stored.name)
			AND NOT EXISTS (SELECT FROM sandboxes WHERE saved = stored.name AND saved <> '') AND NOT EXISTS (SELECT FROM sandboxes WHERE durable = stored.name AND durable <> '')
			AND NOT EXISTS (SELECT FROM snapshots WHERE saved = stored.name)
			AND NOT EXISTS (SELECT FROM templates WHERE image = stored.name) AND NOT EXISTS (SELECT FROM images WHERE image = stored.name)`))
}
