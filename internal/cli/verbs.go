package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// resolve returns the id of a sandbox. A name means the newest that has had it,
// which is the live one if there is one.
func resolve(ctx context.Context, c *client.Client, idOrName string) (string, error) {
	if sandboxID.MatchString(idOrName) {
		return idOrName, nil
	}
	found, err := c.List(ctx, client.ListOptions{Name: idOrName, Limit: 1})
	if api.ReasonOf(err) == api.ReasonForbidden && strings.HasPrefix(os.Getenv("MAYFLY_API_KEY"), api.TokenPrefix) {
		return "", api.Errorf(api.ReasonForbidden, "a sandbox's token cannot look up names; give the sandbox's id")
	} else if err != nil {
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

// commandAfterDash checks the arguments of a verb that takes a sandbox and then a command.
func commandAfterDash(least int) cobra.PositionalArgs {
	return cobra.MatchAll(arguments(least, -1), func(cmd *cobra.Command, args []string) error {
		// Otherwise `exec sb grep -e x f` would quietly give -e to Mayfly.
		if dash := cmd.ArgsLenAtDash(); dash > 1 || (dash < 0 && len(args) > 1 && cmd.Flags().NFlag() > 0) {
			return usageError(cmd, errors.New("put -- before the command, so that its flags are not taken for Mayfly's"))
		}
		return nil
	})
}

func hintAtDash(cmd *cobra.Command, err error) error {
	if strings.HasSuffix(err.Error(), " in -it") || strings.HasSuffix(err.Error(), " in -ti") {
		return usageError(cmd, fmt.Errorf("%w; for a terminal, use `mayfly sandbox shell`", err))
	}
	return usageError(cmd, fmt.Errorf("%w; if it is the command's, put -- before the command", err))
}

// removeEach is the body of an rm, which goes on after a failure.
func removeEach[T any](a *app, cmd *cobra.Command, idOf func(T) string, remove func(context.Context, *client.Client, string) (T, error)) func(*cobra.Command, []string) error {
	force := cmd.Flags().BoolP("force", "f", false, "ignore those that do not exist")
	format := addOutput(cmd)
	return a.connected(func(ctx context.Context, c *client.Client, args []string) (failed error) {
		removed := []T{}
		for _, arg := range args {
			if one, err := remove(ctx, c, arg); err == nil {
				removed = append(removed, one)
			} else if !*force || api.ReasonOf(err) != api.ReasonNotFound {
				failed = errors.Join(failed, err)
			}
		}
		return errors.Join(failed, printIDs(format, removed, idOf))
	})
}

// sandboxVerb is a verb that takes a sandbox, makes one call, and prints the answer.
func sandboxVerb[T any](a *app, name, short string, call func(*client.Client, context.Context, string) (T, error), text func(*table, T)) *cobra.Command {
	cmd := &cobra.Command{Use: name + " SANDBOX", Short: short, Args: arguments(1, 1)}
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		answer, err := call(c, ctx, id)
		if err != nil {
			return err
		}
		return format.print(answer, func(t *table) { text(t, answer) })
	})
	return cmd
}

// changing completes a verb that changes one sandbox, and prints its id.
func (a *app) changing(cmd *cobra.Command, change func(ctx context.Context, c *client.Client, id string, args []string) (api.Sandbox, error)) *cobra.Command {
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		sb, err := change(ctx, c, id, args)
		if a.status.clear(); err != nil {
			return err
		}
		return format.print(sb, func(t *table) { t.row(sb.ID) })
	})
	return cmd
}
