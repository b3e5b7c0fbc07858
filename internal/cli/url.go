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

// addIngressSwitch adds the flags of an edit or a fork, which set what is given.
func addIngressSwitch(cmd *cobra.Command, enabled, tokenRequired **bool) {
	cmd.Flags().Func("ingress", "`on|off`: on gives its ports URLs, and off ends them and their tokens", func(text string) error {
		on, err := parseSwitch(text)
		*enabled = &on
		return err
	})
	cmd.Flags().BoolFunc("require-token", requireTokenUsage+"; --require-token=false undoes it", func(text string) error {
		required, err := strconv.ParseBool(text)
		*tokenRequired = &required
		return err
	})
}
