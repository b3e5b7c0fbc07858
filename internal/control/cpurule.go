//go:build linux

package control

import (
	"fmt"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// breach says how a VM has broken the CPU rule, if it has. Its average is what counts, so a short rest does not help.
func (g gauge) breach(settings api.Settings) string {
	window := time.Duration(settings.CPURuleSeconds) * time.Second
	if settings.CPURulePercent == 0 || g.at.Sub(g.since) < window {
		return ""
	}
	var mean float64
	points := since(g.points, g.at.Add(-window))
	for _, point := range points {
		mean += point.CPUPct / float64(len(points))
	}
	if mean <= float64(settings.CPURulePercent) {
		return ""
	}
	return fmt.Sprintf("it used %.0f%% of its CPU for %d s, and this server allows %d%%", mean, settings.CPURuleSeconds, settings.CPURulePercent)
}

func (c *Control) stopForCPU(ref host.Ref, action, reason string) {
	err := c.whileRunning(ref, func(sb *store.Sandbox) (err error) {
		if action != api.CPURuleDestroy {
			return c.pauseUnasked(sb, reason)
		}
		_, err = c.destroy(c.ctx, sb, reason)
		return err
	})
	if err != nil {
		c.log.Error("cannot stop a sandbox that has broken the CPU rule", "sandbox", ref.ID, "error", err)
	}
}
