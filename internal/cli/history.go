package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func addLimit(cmd *cobra.Command) *uint {
	return cmd.Flags().UintP("limit", "n", 100, "show only this `number` of the latest; 0 for all")
}

// latest returns the end of a feed, oldest first.
func latest[T any](limit uint, fetch func(client.Part) (api.Feed[T], error)) ([]T, error) {
	all, part := []T{}, client.Part{Limit: api.MaxPageSize}
	for {
		if limit > 0 {
			part.Limit = int(min(limit-uint(len(all)), api.MaxPageSize))
		}
		feed, err := fetch(part)
		if all, part.Cursor = append(all, feed.Data...), feed.Next; err != nil || feed.Next == "" || uint(len(all)) == limit {
			slices.Reverse(all)
			return all, err
		}
	}
}

func (a *app) timelineCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "timeline SANDBOX", Short: "Show a sandbox's statuses, commands, transfers and denied connections", Args: arguments(1, 1)}
	explain(cmd, `The oldest comes first. It has no command's output, and stays readable after the
sandbox has ended.`,
		"mayfly sandbox timeline work -n 20")
	limit, format := addLimit(cmd), addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		events, err := latest(*limit, func(part client.Part) (api.Feed[api.Event], error) { return c.Timeline(ctx, id, part) })
		if err != nil {
			return err
		}
		return format.print(events, func(t *table) {
			t.row("TIME", "EVENT", "TOOK", "RESULT", "WHAT")
			for _, e := range events {
				t.row(localTime(&e.At), cmp.Or(string(e.Status), string(e.Kind)), e.Took(), e.Result(size), strings.TrimSpace(cmp.Or(e.Subject, e.Reason)))
			}
		})
	})
	return cmd
}

func (a *app) metricsCommand() *cobra.Command {
	cmd := sandboxVerb(a, "metrics", "Show a running sandbox's use of CPU and memory", (*client.Client).SandboxMetrics, func(t *table, m api.SandboxMetrics) {
		t.row("CPU", fmt.Sprintf("%.0f%%", m.CPUPct), fmt.Sprintf("%.2f of %g cores", m.CPUCoresUsed, m.CPUCoresAllocated))
		t.row("memory", fmt.Sprintf("%.0f%%", m.MemoryPct), size(m.MemoryBytes)+" of "+size(m.MemoryLimitBytes))
	})
	return explain(cmd, "", "mayfly sandbox metrics work")
}

func (a *app) auditCommand(everybody bool) *cobra.Command {
	cmd := &cobra.Command{Use: "audit", Short: "Show what has been done to your account, and with which key", Example: "  mayfly audit -n 20", Args: arguments(0, 0)}
	if everybody {
		cmd.Short, cmd.Example = "Show who has done what, in every account or in one", "  mayfly admin audit --account ann"
	}
	explain(cmd, `It lists, oldest first, the requests that changed something outside a sandbox, were
forbidden, or were for another account. For what happened inside one, see
'mayfly sandbox timeline'.`)
	limit, format := addLimit(cmd), addOutput(cmd)
	cmd.RunE = a.forAccount(cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		fetch := c.Audit
		if everybody && !cmd.Flags().Changed("account") {
			fetch = c.AuditAll
		}
		events, err := latest(*limit, func(part client.Part) (api.Feed[api.AuditEvent], error) { return fetch(ctx, part) })
		if err != nil {
			return err
		}
		return format.print(events, func(t *table) {
			t.row("TIME", "ACCOUNT", "BY", "KEY", "FROM", "ACTION", "STATUS", "TARGET")
			for _, e := range events {
				t.row(localTime(&e.At), e.Account, e.Actor, e.Key, e.Address, e.Action, e.Status, strings.TrimSpace(e.Target+" "+e.Detail))
			}
		})
	})
	return cmd
}
