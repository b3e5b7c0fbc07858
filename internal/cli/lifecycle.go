package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) pauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause SANDBOX", Short: "Save a sandbox's memory, processes and disk, and end its VM", Args: arguments(1, 1)}
	explain(cmd, `It then takes only disk space, until 'mayfly sandbox resume'. Open connections
end. It prints the sandbox's id.`,
		"mayfly sandbox pause work")
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, _ []string) (api.Sandbox, error) {
		return c.Pause(ctx, id)
	})
}

func (a *app) resumeCommand() *cobra.Command {
	var request api.ResumeRequest
	cmd := &cobra.Command{Use: "resume SANDBOX", Short: "Resume a paused sandbox where it stopped", Args: arguments(1, 1)}
	explain(cmd, "Its processes go on, and it gets a new address. It prints the sandbox's id.", "mayfly sandbox resume work")
	cmd.Flags().BoolVar(&request.ColdBoot, "cold-boot", false, coldBootUsage)
	cmd.Flags().BoolVar(&request.LastDurable, "last-durable", false, "after its host was lost: go back to its last state that reached the bucket, and give up any later one")
	addHost(cmd, &request.HostID)
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, _ []string) (api.Sandbox, error) {
		return c.Resume(ctx, id, request)
	})
}

func (a *app) rollbackCommand() *cobra.Command {
	var request api.RollbackRequest
	cmd := &cobra.Command{Use: "rollback SANDBOX SNAPSHOT", Short: "Replace a sandbox's state with a snapshot's", Args: arguments(2, 2)}
	explain(cmd, `All that it has done since is lost. It keeps its id, name, env, labels, lifetime
and network settings, and is left running. It prints the sandbox's id.`,
		"mayfly sandbox snapshot create work --name ready", "mayfly sandbox rollback work ready")
	cmd.Flags().BoolVar(&request.ColdBoot, "cold-boot", false, coldBootUsage)
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, args []string) (api.Sandbox, error) {
		request.SnapshotID = args[0]
		return c.Rollback(ctx, id, request)
	})
}

func (a *app) resizeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "resize SANDBOX --disk-mib N", Short: "Grow a running sandbox's disk", Args: arguments(1, 1)}
	explain(cmd, "Its commands run on meanwhile. A disk cannot shrink. It prints the sandbox's id.",
		"mayfly sandbox resize work --disk-mib 20480")
	mib := cmd.Flags().Int("disk-mib", 0, "the new size in `MiB`, a multiple of 10240 up to 61440")
	_ = cmd.MarkFlagRequired("disk-mib") // it was just defined
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, _ []string) (api.Sandbox, error) {
		return c.Resize(ctx, id, *mib)
	})
}

func (a *app) editCommand() *cobra.Command {
	var request api.EditRequest
	cmd := &cobra.Command{
		Use: "edit SANDBOX", Short: "Change a sandbox's labels, lifetime, ingress or SSH keys", Args: arguments(1, 1),
		Example: "  mayfly sandbox edit work --timeout-minutes 60 --auto-pause off --label stage=review",
	}
	flags := cmd.Flags()
	addPairs(cmd, &request.Labels, "label", "l", "add or replace a label, as `KEY=VALUE` (repeatable)", false)
	flags.StringArrayVar(&request.RemoveLabels, "remove-label", nil, "remove the label with this `KEY` (repeatable)")
	var lifetime api.Lifetime
	addLifetimeFlags(cmd, &lifetime)
	addIngressSwitch(cmd, &request.IngressEnabled, &request.IngressTokenRequired)
	var keys []string
	addSSHKeys(cmd, &keys, "add-ssh-key", "let SSH in with this key too, and no longer without a key")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return needChange(cmd) }
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, _ []string) (api.Sandbox, error) {
		request.TimeoutMinutes = given(cmd, "timeout-minutes", lifetime.TimeoutMinutes)
		request.DisableTimeout = request.TimeoutMinutes != nil && lifetime.TimeoutMinutes == 0
		request.SigtermBeforeExpiry = given(cmd, "sigterm-before-expiry", lifetime.SigtermBeforeExpiry)
		request.AutoPauseAfterSeconds = given(cmd, "auto-pause", lifetime.AutoPauseAfterSeconds)
		request.DisableAutoPause = request.AutoPauseAfterSeconds != nil && lifetime.AutoPauseAfterSeconds == 0
		request.DestroyAfterIdleSeconds = given(cmd, "destroy-after-idle", lifetime.DestroyAfterIdleSeconds)
		if len(keys) > 0 {
			if _, err := c.AddSSHKeys(ctx, id, keys); err != nil {
				return api.Sandbox{}, err
			}
		}
		return c.Edit(ctx, id, request)
	})
}

func (a *app) forkCommand() *cobra.Command {
	var request api.ForkRequest
	cmd := &cobra.Command{
		Use: "fork SANDBOX", Short: "Copy a running or paused sandbox, and print the copies' ids", Args: arguments(1, 1),
		Long: `Copy a running or paused sandbox, with its memory and processes, and print the
copies' ids. If any copy fails, none is made.

Each has the source's env and labels, to which --env and --label add. Unless a flag
says otherwise, it also has the source's egress rules, ingress and lifetime, counted
from now. It joins the same networks. With --count, --json prints a list.`,
		Example: "  mayfly sandbox fork work --name attempt-2\n  mayfly sandbox fork work --count 8 --egress @none",
	}
	flags := cmd.Flags()
	flags.IntVarP(&request.Count, "count", "n", 1, "`number` of copies")
	flags.BoolVar(&request.StartPaused, "paused", false, "leave them paused")
	flags.StringVar(&request.Name, "name", "", "the `name` of the copy, if there is only one")
	flags.StringArrayVar(&request.Egress, "egress", nil, egressUsage)
	addEnv(cmd, &request.AddEnvs)
	addPlacement(cmd, &request.Placement)
	addPairs(cmd, &request.Labels, "label", "l", "attach a label, as `KEY=VALUE` (repeatable)", false)
	var lifetime api.Lifetime
	addLifetimeFlags(cmd, &lifetime)
	addIngressSwitch(cmd, &request.IngressEnabled, &request.IngressTokenRequired)
	addSSHKeys(cmd, &request.SSHKeys, "ssh-key", "let SSH in only with this key, in place of the source's")
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if request.Count < 1 {
			return usageError(cmd, fmt.Errorf("--count must be between 1 and %d", api.MaxForkCount))
		}
		return nil
	}
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		request.TimeoutMinutes = given(cmd, "timeout-minutes", lifetime.TimeoutMinutes)
		request.SigtermBeforeExpiry = given(cmd, "sigterm-before-expiry", lifetime.SigtermBeforeExpiry)
		request.AutoPauseAfterSeconds = given(cmd, "auto-pause", lifetime.AutoPauseAfterSeconds)
		request.DestroyAfterIdleSeconds = given(cmd, "destroy-after-idle", lifetime.DestroyAfterIdleSeconds)
		children, err := c.Fork(ctx, id, request)
		if a.status.clear(); err != nil {
			return err
		}
		if !flags.Changed("count") && len(children) == 1 {
			return format.print(children[0], func(t *table) { t.row(children[0].ID) })
		}
		return printIDs(format, children, idOfSandbox)
	})
	return cmd
}

func (a *app) logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "logs SANDBOX", Short: "Print a sandbox's console, its VM's errors and why it ended", Args: arguments(1, 1),
		Long: `Print the end of a sandbox's console, the errors of its monitor (Firecracker or
QEMU) and, if it has ended, the cause. The console has the kernel's errors and what
hooks print, not the output of commands.`,
		Example: "  mayfly sandbox logs work",
	}
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		logs, err := c.Logs(ctx, id)
		if err != nil {
			return err
		}
		if format.json {
			return format.print(logs, nil)
		}
		status := string(logs.Status)
		if logs.StatusReason != "" {
			status += ": " + logs.StatusReason
		}
		_, err = fmt.Print(section("console", logs.Console), section("monitor", logs.VMM), section("status", status))
		return err
	})
	return cmd
}

// section indents text, so that a guest cannot pass its own off as another section.
func section(title, text string) string {
	if text = strings.TrimRight(printable(text), "\n"); text == "" {
		return title + ": nothing\n"
	}
	return title + ":\n  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n"
}
