package cli

import (
	"context"
	"errors"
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
	cmd := &cobra.Command{
		Use: "sandbox", Aliases: []string{"sb"}, Short: "Create, use and destroy sandboxes that last between commands",
		Long:                       "Create, use and destroy sandboxes that last between commands.\n\nSANDBOX is an id or a name.",
		SuggestionsMinimumDistance: 1,
		FParseErrWhitelist:         cobra.FParseErrWhitelist{UnknownFlags: true}, // so that the verb is what is blamed
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("there is no `sandbox %s`; did you mean `%s`?", args[0], near[0])
			}
			return usageError(cmd, fmt.Errorf("this version of Mayfly has no `sandbox %s`", args[0]))
		},
	}
	cmd.AddCommand(a.createCommand(), a.listCommand(), a.getCommand(), a.execCommand(), a.pushCommand(), a.pullCommand(),
		a.removeCommand(), a.shapesCommand(), a.rootfsCommand())
	return cmd
}

var sandboxID = regexp.MustCompile(`^sb-[0-9a-z]{26}$`)

// resolve returns the id of a sandbox. A name means the newest that has had it,
// which is the live one if there is one.
func resolve(ctx context.Context, c *client.Client, idOrName string) (string, error) {
	if sandboxID.MatchString(idOrName) {
		return idOrName, nil
	}
	found, err := c.List(ctx, client.ListOptions{Name: idOrName, Limit: 1})
	if err != nil {
		return "", err
	}
	if len(found) == 0 || found[0].Name != idOrName {
		return "", api.Errorf(api.ReasonNotFound, "no sandbox is named %.64q; see `mayfly sandbox list`", idOrName)
	}
	return found[0].ID, nil
}

// inSandbox is connected for a verb whose first argument is a sandbox. The action gets the rest.
func (a *app) inSandbox(act func(ctx context.Context, c *client.Client, id string, args []string) error) func(*cobra.Command, []string) error {
	return a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		id, err := resolve(ctx, c, args[0])
		if err != nil {
			return err
		}
		return act(ctx, c, id, args[1:])
	})
}

func (a *app) createCommand() *cobra.Command {
	var request api.CreateRequest
	cmd := &cobra.Command{Use: "create", Short: "Create a sandbox, and print its id", Args: arguments(0, 0)}
	addCreateFlags(cmd, &request)
	refuseFlags(cmd, "ingress", "network", "disk", "ssh-key", "auto-pause", "timeout-minutes", "sigterm-before-expiry")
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
	flags := cmd.Flags()
	flags.BoolVarP(&all, "all", "a", false, "include those that have ended")
	flags.StringSliceVar(&statuses, "status", nil, "only those with this `status`")
	addPairs(cmd, &options.Labels, "label", "l", "only those with this label, as `KEY=VALUE` (repeatable)", false)
	flags.UintVar(&limit, "limit", 0, "at most this many (default: all)")
	flags.UintVar(&offset, "offset", 0, "skip this many")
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
		columns := 6
		if quiet {
			columns = 1
		} else if wide {
			columns = 7
		}
		return format.print(found, func(t *table) {
			if !quiet {
				t.row([]any{"ID", "NAME", "STATUS", "SHAPE", "ROOTFS", "CREATED", "LABELS"}[:columns]...)
			}
			for _, sb := range found {
				t.row([]any{sb.ID, sb.Name, sb.Status, sb.Shape, sb.Rootfs, localTime(&sb.CreatedAt), pairs(sb.Labels)}[:columns]...)
			}
		})
	})
	return cmd
}

func localTime(t *api.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get SANDBOX", Short: "Describe a sandbox", Args: arguments(1, 1)}
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		sb, err := c.Get(ctx, id)
		if err != nil {
			return err
		}
		return format.print(sb, func(t *table) {
			for _, line := range [][2]string{
				{"id", sb.ID}, {"name", sb.Name}, {"status", string(sb.Status)}, {"reason", sb.StatusReason},
				{"shape", fmt.Sprintf("%s (%d vCPU, %d MiB of memory, %d MiB of disk)", sb.Shape, sb.VCPU, sb.MemMiB, sb.DiskMiB)},
				{"rootfs", sb.Rootfs}, {"labels", pairs(sb.Labels)}, {"envs", strings.Join(sb.Envs, ",")},
				{"created", localTime(&sb.CreatedAt)}, {"ended", localTime(sb.DestroyedAt)},
			} {
				if line[1] != "" {
					t.row(line[0], line[1])
				}
			}
		})
	})
	return cmd
}

func (a *app) execCommand() *cobra.Command {
	var request api.ExecRequest
	cmd := &cobra.Command{
		Use: "exec SANDBOX [flags] -- COMMAND [ARG...]", Short: "Run a command in a sandbox",
		Long: "Run a command in a sandbox. Input, output, signals and the exit status are as for `mayfly run`.",
		Args: arguments(2, -1),
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usageError(cmd, fmt.Errorf("%w; if it is the command's, put -- before the command", err))
	})
	addEnv(cmd, &request.Env)
	addExecFlags(cmd, &request)
	cmd.Flags().Bool("stream", true, "output is always streamed")
	_ = cmd.Flags().MarkHidden("stream") // it was just defined
	format := addOutput(cmd)
	run := a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		request.Cmd, request.Args = args[0], args[1:]
		return attach(ctx, c, id, request, format)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// Otherwise `exec sb grep -e x f` would quietly give -e to Mayfly.
		if dash := cmd.ArgsLenAtDash(); dash > 1 || (dash < 0 && cmd.Flags().NFlag() > 0) {
			return usageError(cmd, errors.New("put -- before the command, so that its flags are not taken for Mayfly's"))
		}
		return run(cmd, args)
	}
	return cmd
}

func (a *app) removeCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{Use: "rm SANDBOX...", Aliases: []string{"destroy"}, Short: "Destroy sandboxes, and print their ids", Args: arguments(1, -1)}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "ignore those that do not exist")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) (failed error) {
		removed := []api.Sandbox{}
		for _, arg := range args {
			var sb api.Sandbox
			id, err := resolve(ctx, c, arg)
			if err == nil {
				sb, err = c.Destroy(ctx, id)
			}
			if err == nil {
				removed = append(removed, sb)
			} else if !force || api.ReasonOf(err) != api.ReasonNotFound {
				failed = errors.Join(failed, err)
			}
		}
		return errors.Join(failed, format.print(removed, func(t *table) {
			for _, sb := range removed {
				t.row(sb.ID)
			}
		}))
	})
	return cmd
}

func (a *app) shapesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "shapes", Short: "List the sizes of sandbox", Args: arguments(0, 0)}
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
	cmd := &cobra.Command{Use: "rootfs", Short: "List the root images", Args: arguments(0, 0)}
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
