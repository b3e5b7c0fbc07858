package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const networkHelp = `The members of a private network reach one another by name, on every port, whatever
their egress rules.`

func idOfNetwork(n api.Network) string { return n.ID }

func (a *app) networkCommand() *cobra.Command {
	create := &cobra.Command{Use: "create NAME", Short: "Make a private network, and print its id", Args: arguments(1, 1)}
	explain(create, networkHelp, "mayfly sandbox network create team", "mayfly sandbox create --name db --network team")
	format := addOutput(create)
	create.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		n, err := c.CreateNetwork(ctx, args[0])
		if err != nil {
			return err
		}
		return format.print(n, func(t *table) { t.row(n.ID) })
	})
	remove := &cobra.Command{Use: "rm NETWORK...", Short: "Delete private networks that have no members, and print their ids", Args: arguments(1, -1)}
	explain(remove, "", "mayfly sandbox network rm team")
	remove.RunE = removeEach(a, remove, idOfNetwork, func(ctx context.Context, c *client.Client, arg string) (api.Network, error) {
		n, err := c.Network(ctx, arg)
		if err != nil {
			return n, err
		}
		return n, c.DeleteNetwork(ctx, n.ID)
	})
	cmd := group("network", "Let sandboxes reach one another, on private networks", create, a.listNetworksCommand(), a.showNetworkCommand(),
		a.membershipCommand("attach", "Put a sandbox in a private network", (*client.Client).AttachNetwork),
		a.membershipCommand("detach", "Take a sandbox out of a private network", (*client.Client).DetachNetwork), remove)
	explain(cmd, networkHelp)
	cmd.Example = "  mayfly sandbox network create team\n  mayfly sandbox create --name db --network team\n  mayfly run --network team -- curl http://db:8000"
	return cmd
}

func (a *app) membershipCommand(verb, summary string, act func(*client.Client, context.Context, string, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " SANDBOX NETWORK", Short: summary, Args: arguments(2, 2)}
	explain(cmd, "It takes effect at once, and prints the sandbox's id.", "mayfly sandbox network "+verb+" work team")
	return a.changing(cmd, func(ctx context.Context, c *client.Client, id string, args []string) (api.Sandbox, error) {
		if err := act(c, ctx, id, args[0]); err != nil {
			return api.Sandbox{}, err
		}
		return c.Get(ctx, id)
	})
}

func (a *app) listNetworksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List private networks, newest first", Args: arguments(0, 0)}
	explain(cmd, "", "mayfly sandbox network list")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		found, err := c.Networks(ctx)
		if err != nil {
			return err
		}
		return format.print(found, func(t *table) {
			t.row("ID", "NAME", "MEMBERS", "CREATED")
			for _, n := range found {
				t.row(n.ID, n.Name, n.MemberCount, localTime(&n.CreatedAt))
			}
		})
	})
	return cmd
}

func (a *app) showNetworkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show NETWORK", Aliases: []string{"get"}, Short: "List a private network's members", Args: arguments(1, 1)}
	explain(cmd, "", "mayfly sandbox network show team")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		n, err := c.Network(ctx, args[0])
		if err != nil {
			return err
		}
		return format.print(n, func(t *table) {
			t.row("SANDBOX", "NAME", "STATUS", "ADDRESS")
			for _, m := range n.Members {
				t.row(m.SandboxID, m.Name, m.Status, m.IP)
			}
		})
	})
	return cmd
}

const requireTokenUsage = "have its URLs require a token; see 'mayfly sandbox url'"
