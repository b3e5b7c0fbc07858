//go:build linux

package control

import (
	"context"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Logs returns what a sandbox's VMs have said, whether it is live or has ended.
func (c *Control) Logs(ctx context.Context, owner, id string) (api.Logs, error) {
	sb, err := c.record(ctx, owner, id)
	if err != nil {
		return api.Logs{}, err
	}
	logs, err := c.store.Logs(ctx, id)
	if err != nil {
		return api.Logs{}, err
	}
	if !sb.Status.Ended() {
		current, err := c.host.Logs(ctx, refOf(sb))
		if err != nil {
			return api.Logs{}, err
		}
		logs = logs.Then(store.Logs{Console: current.Console, Monitor: current.Monitor})
	}
	text := func(raw []byte) string {
		return strings.ReplaceAll(strings.ToValidUTF8(string(raw), "\uFFFD"), "\r\n", "\n")
	}
	return api.Logs{ID: id, Status: sb.Status, StatusReason: sb.StatusReason, Console: text(logs.Console), VMM: text(logs.Monitor)}, nil
}

func (c *Control) keepLogs(ctx context.Context, id string, logs host.Logs) {
	if !logs.Traffic.IsZero() {
		c.noteDenied(id, logs.Traffic.Log)
		if err := c.store.SetTraffic(ctx, logs.Traffic, logs.Traffic.Sent, id); err != nil {
			c.log.Error("cannot keep a sandbox's record of traffic", "sandbox", id, "error", err)
		}
	}
	if len(logs.Console)+len(logs.Monitor) == 0 {
		return
	}
	if err := c.store.AppendLogs(ctx, id, store.Logs{Console: logs.Console, Monitor: logs.Monitor}); err != nil {
		c.log.Error("cannot keep a sandbox's logs", "sandbox", id, "error", err)
	}
}
