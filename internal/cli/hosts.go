package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) hostCommand() *cobra.Command {
	undrain := a.hostVerb("undrain HOST", "Give a draining host work again", (*client.Client).UndrainHost)
	explain(undrain, "Sandboxes that have left it do not move back.", "mayfly admin host undrain node-3")
	remove := a.hostVerb("rm HOST", "Forget a host that is dead or drained", (*client.Client).RemoveHost)
	explain(remove, "Stop its daemon too: if that is started with --join and the token, it joins again.", "mayfly admin host rm node-3")
	remove.Aliases = []string{"remove"}
	cmd := group("host", "List, drain and remove a cluster's hosts", a.listHostsCommand(), a.drainCommand(), undrain, remove)
	cmd.Aliases = []string{"hosts"}
	return cmd
}

func hostState(h api.Host) string {
	if h.Drained {
		return "drained"
	}
	return h.Status
}

func (a *app) listHostsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the machines that run sandboxes", Args: arguments(0, 0)}
	explain(cmd, `A server that is not a cluster has one, called local. HEARD is when the host last
answered.`,
		"mayfly admin host list")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		hosts, err := c.Hosts(ctx)
		if err != nil {
			return err
		}
		return format.print(append([]api.Host{}, hosts...), func(t *table) {
			t.row("ID", "STATUS", "SANDBOXES", "CPUS", "MEMORY", "HEARD", "ADDRESS", "VERSION", "LABELS")
			for _, h := range hosts {
				heard := "now"
				if h.SeenAt != nil {
					heard = humanize.Time(h.SeenAt.Time)
				}
				t.row(h.ID, hostState(h), h.VMCount, h.CPUs, size(int64(h.MemMiB)<<20), heard, h.Address, h.Version, pairs(h.Labels))
			}
		})
	})
	return cmd
}

func (a *app) hostVerb(use, short string, act func(*client.Client, context.Context, string) (api.Host, error)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(1, 1)}
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		h, err := act(c, ctx, args[0])
		if err != nil {
			return err
		}
		return format.print(h, func(t *table) {
			t.row(h.ID + " is " + either(cmd.Name() == "rm", "removed", hostState(h)))
		})
	})
	return cmd
}

func (a *app) drainCommand() *cobra.Command {
	var (
		wait    bool
		timeout = 30 * time.Minute
	)
	cmd := a.hostVerb("drain HOST", "Give a host no new work, and move its sandboxes to others", func(c *client.Client, ctx context.Context, id string) (api.Host, error) {
		h, err := c.DrainHost(ctx, id)
		if h.Obstacle != "" {
			warn("for now, %s", h.Obstacle)
		}
		for deadline := time.Now().Add(timeout); err == nil && wait && !h.Drained; {
			switch {
			case h.Status != api.HostDraining:
				return h, fmt.Errorf("%s is %s, and no longer draining", id, h.Status)
			case time.Now().After(deadline):
				return lateDrain(ctx, c, id)
			}
			time.Sleep(time.Second / 4)
			h, err = findHost(ctx, c, id)
		}
		return h, err
	})
	cmd.Long = cmd.Short + `.

Each is paused, uploaded and resumed, so it keeps its memory and processes. Its
open connections end, and its address changes. It stays where it is while no other
host can take it, or the bucket is down; the command says which.`
	cmd.Example = "  mayfly admin host drain node-3 --wait"
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when the host can be turned off without loss")
	cmd.Flags().Func("timeout", "with --wait: fail after this `duration`; the drain goes on (default 30m)", func(text string) (err error) {
		if timeout, err = parseDuration(text); err != nil {
			return errors.New("give a duration, such as 30s or 5m")
		}
		return nil
	})
	return cmd
}

// lateDrain asks for a drain again, since only that answer says what holds it up.
func lateDrain(ctx context.Context, c *client.Client, id string) (api.Host, error) {
	h, err := c.DrainHost(ctx, id)
	if err != nil || h.Drained {
		return h, err
	}
	why := "they are being moved, or serve a build or the judge; wait again"
	if h.VMCount == 0 {
		why = "what it saved is still being uploaded; wait again"
	}
	return h, fmt.Errorf("%s is still draining, with %s: %s", id, counted(h.VMCount, "sandbox"), cmp.Or(h.Obstacle, why))
}

func findHost(ctx context.Context, c *client.Client, id string) (api.Host, error) {
	hosts, err := c.Hosts(ctx)
	if i := slices.IndexFunc(hosts, func(h api.Host) bool { return h.ID == id }); i >= 0 || err != nil {
		return append(hosts, api.Host{})[max(i, 0)], err
	}
	return api.Host{}, errors.New(id + " has been removed")
}

func addHost(cmd *cobra.Command, id *string) {
	cmd.Flags().StringVar(id, "host", "", "for operators: start it on the cluster's host with this `id`")
}

func addPlacement(cmd *cobra.Command, p *api.Placement) {
	addHost(cmd, &p.HostID)
	addPairs(cmd, &p.NodeSelector, "node-selector", "", "for operators: run it only on hosts that have a label, as `KEY=VALUE` (repeatable)", false)
}

// inBucket is a part of a status.
func inBucket(durable bool) string { return either(durable, ", in the bucket", "") }
