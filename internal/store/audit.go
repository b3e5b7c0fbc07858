package store

import (
	"context"

	"github.com/mayfly-vm/mayfly/api"
)

// AuditEvent is a line of the audit log.
type AuditEvent struct {
	api.AuditEvent
	ID int64
}

const auditColumns = `at, owner, actor, key_id, action, target, detail, status, address, request_id`

func (e *AuditEvent) fields() []any {
	return []any{&e.ID, asMicros{&e.At.Time}, &e.Account, &e.Actor, &e.Key, &e.Action, &e.Target, &e.Detail, &e.Status, &e.Address, &e.RequestID}
}

// Audit returns an owner's latest events, or with "" everybody's, before an id unless that is zero.
func (s *Store) Audit(ctx context.Context, owner string, before int64, limit int) ([]*AuditEvent, error) {
	whose := `owner = $1`
	if owner == "" {
		whose = `$1 = ''`
	}
	return queryAll[AuditEvent](ctx, s.readers, `SELECT id, `+auditColumns+` FROM audit WHERE `+whose+` AND id < $2 ORDER BY id DESC LIMIT $3`, owner, orLast(before), limit)
}
