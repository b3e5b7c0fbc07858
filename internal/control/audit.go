//go:build linux

package control

import (
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Audit adds to the audit log. If urgent, that is on disk when it returns.
func (c *Control) Audit(ctx context.Context, event api.AuditEvent, urgent bool) {
	event.At = api.Time{Time: time.Now()}
	if c.notes.add(func(n *store.Notes) { n.Audit = append(n.Audit, event) }); urgent {
		c.flushOrLog(ctx)
	}
}

// AuditLog returns a part of an owner's audit log, or with "" of everybody's. An owner
// is told that an operator has acted, but not with which key or from where.
func (c *Control) AuditLog(ctx context.Context, owner string, part Part) (api.Feed[api.AuditEvent], error) {
	if err := c.flushNotes(ctx); err != nil {
		return api.Feed[api.AuditEvent]{}, err
	}
	return feedOf(part, func(before position, limit int) ([]*store.AuditEvent, error) {
		return c.store.Audit(ctx, owner, before.id, limit)
	}, func(e *store.AuditEvent) (api.AuditEvent, position) {
		if owner != "" && e.Actor != owner {
			e.Key, e.Address = "", ""
		}
		return e.AuditEvent, position{id: e.ID}
	})
}
