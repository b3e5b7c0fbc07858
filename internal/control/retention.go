//go:build linux

package control

import (
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// prune deletes what is past its retention. It first runs soon, since a daemon that was started on demand does not last long.
func (c *Control) prune() {
	for wait := api.LoadStep; c.sleep(wait); wait = time.Hour {
		if err := c.pruneOnce(c.ctx); err != nil {
			c.log.Warn("cannot delete what is past its retention yet", "error", err)
		}
	}
}

func (c *Control) pruneOnce(ctx context.Context) error {
	const rest = 50 * time.Millisecond // so that requests get their turn to write
	err := c.store.PruneLogs(ctx, time.Now().Add(-api.LogRetention))
	for more := err == nil; more && err == nil && delay(ctx, rest) == nil; {
		more, err = c.store.Prune(ctx)
	}
	return err
}
