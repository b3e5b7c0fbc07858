//go:build linux

package eqvps

import (
	"context"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

// maxLooks is enough for any race, and ends one that a sandbox keeps up.
const maxLooks = 8

// matchIdleTimeout turns the sandbox's idle timeout off while a task runs, and on when none
// does: to Mayfly, a background process is no activity. It looks again after each change,
// so requests that race leave it right.
func (c *call) matchIdleTimeout() error {
	ctx := context.WithoutCancel(c.ctx)
	for looks := 0; idleTimeoutOf(c.sandbox) > 0; looks++ {
		all, err := c.mayfly.Processes(ctx, c.sandbox.ID)
		if err != nil {
			return err
		}
		want := idleTimeoutOf(c.sandbox)
		if slices.ContainsFunc(all, func(p api.Process) bool { return folderOf(p) != "" && !p.LeaderExited }) {
			want = 0
		}
		sb, err := c.mayfly.Get(ctx, c.sandbox.ID)
		if err != nil || (sb.DestroyAfterIdleSeconds == 0) == (want == 0) || (want != 0 && looks >= maxLooks) {
			return err
		}
		if _, err := c.mayfly.Edit(ctx, sb.ID, api.EditRequest{DestroyAfterIdleSeconds: &want}); err != nil {
			return err
		}
	}
	return nil
}

// noteEnd is for a request that may have seen a task's end.
func (c *call) noteEnd() error {
	if c.sandbox.DestroyAfterIdleSeconds != 0 {
		return nil
	}
	return c.matchIdleTimeout()
}
