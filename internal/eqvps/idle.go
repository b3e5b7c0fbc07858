//go:build linux

package eqvps

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/mayfly-vm/mayfly/api"
)

// maxLooks is enough for any race, and ends one that a sandbox keeps up.
const maxLooks = 8

// matchIdleTimeout moves the sandbox's idle timeout to a label while a task runs, and back when
// none does: to Mayfly, a background process is no activity. It looks again after each change,
// so requests that race leave it right.
func (c *call) matchIdleTimeout() error {
	ctx := context.WithoutCancel(c.ctx)
	for looks := 0; ; looks++ {
		all, err := c.mayfly.Processes(ctx, c.sandbox.ID)
		if err != nil {
			return err
		}
		sb, err := c.mayfly.Get(ctx, c.sandbox.ID)
		if err != nil {
			return err
		}
		var edit api.EditRequest
		switch busy := slices.ContainsFunc(all, func(p api.Process) bool { return folderOf(p) != "" && !p.LeaderExited }); {
		case busy && sb.DestroyAfterIdleSeconds > 0:
			edit = api.EditRequest{DestroyAfterIdleSeconds: new(0), Labels: map[string]string{idleLabel: strconv.Itoa(sb.DestroyAfterIdleSeconds)}}
		case !busy && heldIdleTimeout(sb) > 0 && looks < maxLooks:
			edit = api.EditRequest{DestroyAfterIdleSeconds: new(cmp.Or(sb.DestroyAfterIdleSeconds, heldIdleTimeout(sb))), RemoveLabels: []string{idleLabel}}
		default:
			return nil
		}
		if _, err := c.mayfly.Edit(ctx, sb.ID, edit); err != nil {
			return err
		}
	}
}

// heldIdleTimeout returns the one that is off while a task runs, or zero.
func heldIdleTimeout(sb api.Sandbox) int {
	idle, _ := strconv.Atoi(sb.Labels[idleLabel])
	return idle
}

// noteEnd is for a request that may have seen a task's end.
func (c *call) noteEnd() error {
	if heldIdleTimeout(c.sandbox) == 0 {
		return nil
	}
	return c.matchIdleTimeout()
}
