package cli

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) sandboxCommand() *cobra.Command {
	cmd := group("sandbox", "Create, use, pause, fork and destroy sandboxes that last between commands",
		a.createCommand(), a.listCommand(), a.getCommand(), a.execCommand(), a.pushCommand(), a.pullCommand(), a.removeCommand(),
		a.shellCommand(), a.processCommand(), a.codeCommand(), a.syncCommand(), a.tunnelCommand(), a.sshConfigCommand(), a.sshProxyCommand(),
		a.pauseCommand(), a.resumeCommand(), a.forkCommand(), a.rollbackCommand(), a.snapshotCommand(),
		a.firewallCommand(), a.bandwidthCommand(), a.urlCommand(), a.networkCommand(), a.diskCommand(),
		a.templateCommand(), a.editCommand(), a.resizeCommand(), a.logsCommand(), a.timelineCommand(), a.metricsCommand(), a.tokenCommand(),
		selfCommand(), a.shapesCommand(), a.rootfsCommand())
	cmd.Aliases = []string{"sb"}
	explain(cmd, "A sandbox is a microVM. The verbs take one by its id or its name.",
		"mayfly sandbox create --name work", "mayfly sandbox exec work -- uname -a", "mayfly sandbox rm work")
	return defineTerms(cmd)
}

var sandboxID = regexp.MustCompile(`^sb-[0-9a-z]{26}$`)

func (a *app) createCommand() *cobra.Command {
	var request api.CreateRequest
	cmd := &cobra.Command{Use: "create", Short: "Create a sandbox, and print its id", Args: arguments(0, 0)}
	explain(cmd, `It can run commands as soon as this returns. It lasts until 'mayfly sandbox rm',
unless a flag gives it a lifetime. With no --egress it has the server's default
rules, which usually let it reach any public address.`,
		"mayfly sandbox create --name work", "mayfly sandbox create --rootfs python:3.13 --egress pypi.org --timeout-minutes 60")
	addCreateFlags(cmd, &request)
	addLifetimeFlags(cmd, &request.Lifetime)
	cmd.Flags().BoolVar(&request.IngressEnabled, "ingress", false, "give its ports URLs; see 'mayfly sandbox url'")
	cmd.Flags().BoolVar(&request.IngressTokenRequired, "require-token", false, requireTokenUsage)
	addSSHKeys(cmd, &request.SSHKeys, "ssh-key", "let SSH in only with this key")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		sb, err := a.create(ctx, c, request)
		if err != nil {
			return err
		}
		return format.print(sb, func(t *table) { t.row(sb.ID) })
	})
	return cmd
}

func (a *app) listCommand() *cobra.Command {
	var (
		options          client.ListOptions
		statuses         []string
		all, quiet, wide bool
		limit, offset    uint
	)
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List sandboxes, newest first", Args: arguments(0, 0)}
	explain(cmd, `In a cluster, HOST is where each runs or last ran, and DURABLE is what would
outlive that host: all of it (yes), an earlier pause (as of), or nothing (no).`,
		"mayfly sandbox list", "mayfly sandbox list --all --label team=a --quiet")
	flags := cmd.Flags()
	flags.BoolVarP(&all, "all", "a", false, "include those that have ended")
	flags.StringSliceVar(&statuses, "status", nil, "only those with this `status`, such as running, paused, error, failed or destroyed (repeatable)")
	addPairs(cmd, &options.Labels, "label", "l", "only those with this label, as `KEY=VALUE` (repeatable)", false)
	flags.UintVar(&limit, "limit", 0, "list at most this `number` (default: all)")
	flags.UintVar(&offset, "offset", 0, "skip this `number` of the newest")
	flags.BoolVarP(&quiet, "quiet", "q", false, "print only ids")
	flags.BoolVar(&wide, "wide", false, "print labels too")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		options.Limit, options.Offset = int(limit), int(offset)
		for _, status := range statuses {
			options.Statuses = append(options.Statuses, api.Status(status))
		}
		if len(statuses) == 0 && !all {
			options.Statuses = slices.DeleteFunc(api.Statuses(), api.Status.Ended)
		}
		found, err := c.List(ctx, options)
		if err != nil {
			return err
		}
		if quiet {
			return printIDs(format, found, idOfSandbox)
		}
		return format.print(found, func(t *table) { tabulateSandboxes(t, found, wide) })
	})
	return cmd
}

func tabulateSandboxes(t *table, all []api.Sandbox, withLabels bool) {
	inCluster := slices.ContainsFunc(all, func(sb api.Sandbox) bool { return sb.HostID != "" })
	row := func(host, durable, labels string, cells ...any) {
		if inCluster {
			cells = append(cells, host, durable)
		}
		if withLabels {
			cells = append(cells, labels)
		}
		t.row(cells...)
	}
	row("HOST", "DURABLE", "LABELS", "ID", "NAME", "STATUS", "SHAPE", "ROOTFS", "CREATED")
	for _, sb := range all {
		row(sb.HostID, durability(sb), pairs(sb.Labels), sb.ID, sb.Name, sb.Status, sb.Shape, sb.Rootfs, localTime(&sb.CreatedAt))
	}
}

// durability says how much of a sandbox would outlive its host.
func durability(sb api.Sandbox) string {
	switch {
	case sb.Status.Ended():
		return ""
	case sb.Durable:
		return "yes"
	case sb.DurableAt != nil:
		return "as of " + localTime(sb.DurableAt)
	}
	return "no"
}

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get SANDBOX", Aliases: []string{"show"}, Short: "Describe a sandbox", Args: arguments(1, 1)}
	explain(cmd, "", "mayfly sandbox get work")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		sb, err := c.Get(ctx, id)
		if err != nil {
			return err
		}
		return format.print(sb, func(t *table) {
			t.fields([][2]string{
				{"id", sb.ID}, {"name", sb.Name}, {"status", string(sb.Status) + inBucket(sb.Durable)}, {"reason", sb.StatusReason},
				{"host", sb.HostID}, {"host labels", pairs(sb.NodeSelector)}, {"last state in the bucket", localTime(sb.DurableAt)},
				{"shape", describeShape(sb.Shape, sb.VCPU, sb.MemMiB, sb.DiskMiB)},
				{"rootfs", sb.Rootfs}, {"snapshot", sb.SnapshotID}, {"forked from", sb.ForkedFrom},
				{"labels", pairs(sb.Labels)}, {"envs", strings.Join(sb.Envs, ",")},
				{"egress", strings.Join(shownRules(sb.Egress), " ")}, {"address", sb.IP}, {"networks", strings.Join(sb.Networks, " ")},
				{"URLs", sb.IngressURLTemplate + either(sb.IngressTokenRequired && sb.IngressURLTemplate != "", ", with a token", "")},
				{"pauses after", idleLimit(sb.AutoPauseAfterSeconds)}, {"is destroyed after", idleLimit(sb.DestroyAfterIdleSeconds)},
				{"created", localTime(&sb.CreatedAt)}, {"last paused", localTime(sb.PausedAt)}, {"last resumed", localTime(sb.LastResumedAt)},
				{"expires", localTime(sb.ExpiresAt) + either(sb.SigtermBeforeExpiry, ", a minute after a SIGTERM", "")}, {"ended", localTime(sb.DestroyedAt)},
				{"has run for", inSeconds(sb.RunningSeconds)}, {"has cost", either(sb.Cost > 0, inCredits(&sb.Cost), "")},
			})
		})
	})
	return cmd
}

func describeShape(id string, vcpu, memMiB, diskMiB int) string {
	return fmt.Sprintf("%s (%d vCPU, %d MiB of memory, %d MiB of disk)", id, vcpu, memMiB, diskMiB)
}

func idleLimit(seconds int) string {
	if seconds == 0 {
		return ""
	}
	return fmt.Sprint(time.Duration(seconds)*time.Second, " idle")
}

func (a *app) execCommand() *cobra.Command {
	var request api.ExecRequest
	cmd := &cobra.Command{
		Use: "exec SANDBOX [flags] -- COMMAND [ARG...]", Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox, with no shell and no terminal.

Stdin, stdout, stderr, signals and the exit status are the command's. The status
is 124 after a timeout, 125 if Mayfly failed, 126 if the command could not be run
and 127 if it was not found. With --json, the output and the status are printed
as one object at the end.`,
		Example: "  mayfly sandbox exec work -- uname -a\n  mayfly sandbox exec work --cwd /srv -- sh -c 'make && make test'",
		Args:    commandAfterDash(2),
	}
	cmd.SetFlagErrorFunc(hintAtDash)
	addEnv(cmd, &request.Env)
	addExecFlags(cmd, &request)
	cmd.Flags().Bool("stream", true, "output is always streamed")
	_ = cmd.Flags().MarkHidden("stream") // it was just defined
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		request.Cmd, request.Args = args[0], args[1:]
		return attach(ctx, c, id, request, format)
	})
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rm SANDBOX...", Aliases: []string{"destroy"}, Short: "Destroy sandboxes, and print their ids", Args: arguments(1, -1)}
	explain(cmd, "Their files and processes are lost. Their snapshots and forks stay.", "mayfly sandbox rm work")
	cmd.RunE = removeEach(a, cmd, idOfSandbox, func(ctx context.Context, c *client.Client, arg string) (api.Sandbox, error) {
		id, err := resolve(ctx, c, arg)
		if err != nil {
			return api.Sandbox{}, err
		}
		return c.Destroy(ctx, id)
	})
	return cmd
}

func idOfSandbox(sb api.Sandbox) string { return sb.ID }

func (a *app) shapesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "shapes", Short: "List the sizes of sandbox that --shape takes", Args: arguments(0, 0)}
	explain(cmd, "", "mayfly sandbox shapes")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		shapes, err := c.Shapes(ctx)
		if err != nil {
			return err
		}
		return format.print(shapes, func(t *table) {
			t.row("SHAPE", "CPUS", "MEMORY (MiB)", "DISK (MiB)")
			for _, shape := range shapes {
				cpus := float64(shape.VCPU)
				if shape.CPUQuotaPct > 0 {
					cpus = float64(shape.CPUQuotaPct) / 100
				}
				t.row(shape.ID, cpus, shape.MemMiB, shape.DefaultDiskMiB)
			}
		})
	})
	return cmd
}

func (a *app) rootfsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rootfs", Short: "List the server's own images, which --rootfs takes", Args: arguments(0, 0)}
	explain(cmd, "It also takes any container image, and the templates in 'mayfly template list'.", "mayfly sandbox rootfs")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		catalog, err := c.Rootfs(ctx)
		if err != nil {
			return err
		}
		return format.print(catalog, func(t *table) {
			t.row("ROOTFS", "DESCRIPTION")
			for _, entry := range catalog.Entries {
				t.row(entry.Name, entry.Description)
			}
		})
	})
	return cmd
}
