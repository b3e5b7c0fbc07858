package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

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

func (a *app) urlCommand() *cobra.Command {
	var request api.URLRequest
	cmd := &cobra.Command{
		Use: "url SANDBOX PORT [PATH]", Short: "Print the URL of a sandbox's port, with a new token if it requires one", Args: arguments(2, 3),
		Example: "  mayfly sandbox edit work --ingress on --require-token\n  mayfly sandbox url work 8000 /docs --expires-in 10m",
	}
	explain(cmd, `The sandbox needs ingress on, from 'mayfly sandbox create --ingress' or an edit.
Anyone who has the URL can reach the HTTP server on that port, unless the sandbox
has --require-token.`)
	cmd.Flags().Func("expires-in", "how long the token lasts, as a `duration` (default 1h)", func(text string) error {
		life, err := parseDuration(text)
		if request.ExpiresInSeconds = int(life / time.Second); err != nil || life < time.Second || life > api.MaxIngressTokenLife {
			return errors.New("give a duration from 1s to 720h")
		}
		return nil
	})
	format := addOutput(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if request.Port, err = strconv.Atoi(args[1]); err != nil {
			return usageError(cmd, fmt.Errorf("%.32q is not a port's number", args[1]))
		}
		return nil
	}
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		made, err := c.URL(ctx, id, request)
		if err == nil && len(args) > 1 {
			made.URL, err = withPath(made.URL, args[1])
		}
		if err != nil {
			return err
		}
		return format.print(made, func(t *table) { t.row(made.URL) })
	})
	return cmd
}

// withPath gives a URL a path, which may have a query and a fragment, and keeps its token.
func withPath(address, path string) (string, error) {
	origin, token, _ := strings.Cut(address, "/?")
	u, err := url.Parse(origin + "/" + strings.TrimPrefix(path, "/"))
	if err != nil {
		return "", fmt.Errorf("%.100q is not a URL's path", path)
	}
	u.RawQuery = strings.Trim(u.RawQuery+"&"+token, "&")
	return u.String(), nil
}

const requireTokenUsage = "have its URLs require a token; see 'mayfly sandbox url'"

// addIngressSwitch adds the flags of an edit or a fork, which set what is given.
func addIngressSwitch(cmd *cobra.Command, enabled, tokenRequired **bool) {
	cmd.Flags().Func("ingress", "`on|off`: on gives its ports URLs, and off ends them and their tokens", func(text string) error {
		if *enabled = new(text == "on"); text != "on" && text != "off" {
			return errors.New("it must be on or off")
		}
		return nil
	})
	cmd.Flags().BoolFunc("require-token", requireTokenUsage+"; --require-token=false undoes it", func(text string) error {
		required, err := strconv.ParseBool(text)
		*tokenRequired = &required
		return err
	})
}
