package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// forAccount is connected for a verb that an operator may run for another account.
func (a *app) forAccount(cmd *cobra.Command, act action) func(*cobra.Command, []string) error {
	account := cmd.Flags().String("account", "", "for operators: act for this `account`")
	return a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if *account != "" {
			c = c.As(*account)
		}
		return act(ctx, c, args)
	})
}

func (a *app) keyCommand() *cobra.Command {
	create := &cobra.Command{Use: "create NAME", Short: "Make an API key, and print it; it cannot be shown again", Args: arguments(1, 1)}
	explain(create, "NAME says what the key is for. Clients take the key from MAYFLY_API_KEY.", "mayfly key create ci")
	createFormat := addOutput(create)
	create.RunE = a.forAccount(create, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := c.CreateKey(ctx, args[0])
		if err != nil {
			return err
		}
		return createFormat.print(key, func(t *table) { t.row(key.Secret) })
	})

	list := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List API keys, newest first", Args: arguments(0, 0)}
	explain(list, "Revoked ones are included. KEY has only a key's first and last characters.", "mayfly key list")
	listFormat := addOutput(list)
	list.RunE = a.forAccount(list, func(ctx context.Context, c *client.Client, _ []string) error {
		keys, err := c.Keys(ctx)
		if err != nil {
			return err
		}
		return listFormat.print(keys, func(t *table) {
			t.row("ID", "NAME", "KEY", "CREATED", "LAST USED", "REVOKED")
			for _, key := range keys {
				t.row(key.ID, key.Name, key.Hint, localTime(&key.CreatedAt), localTime(key.LastUsedAt), localTime(key.RevokedAt))
			}
		})
	})

	revoke := &cobra.Command{Use: "revoke ID", Aliases: []string{"rm"}, Short: "Revoke an API key, and end its requests and console sessions", Args: arguments(1, 1)}
	explain(revoke, "ID is the key's id, from 'mayfly key list', and not the key itself.", "mayfly key revoke \"$id\"")
	revokeFormat := addOutput(revoke)
	revoke.RunE = a.forAccount(revoke, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := c.RevokeKey(ctx, args[0])
		if err != nil {
			return err
		}
		return revokeFormat.print(key, func(t *table) { t.row(key.ID) })
	})
	return group("key", "Make, list and revoke an account's API keys", create, list, revoke)
}

const tokenHelp = `A token is an API key for one sandbox. Its holder sets MAYFLY_API_KEY to it, and
names the sandbox by its id. It covers commands, files, shells, tunnels, metrics,
pause, resume and destroy. It cannot fork, list, or change the sandbox's rules or
lifetime.`

func (a *app) tokenCommand() *cobra.Command {
	issue := func(use, short string, call func(*client.Client, context.Context, string) (api.NewAccessToken, error)) *cobra.Command {
		return sandboxVerb(a, use, short, call, func(t *table, token api.NewAccessToken) { t.row(token.Token) })
	}
	describe := func(t *table, token api.AccessToken) {
		if !token.Enabled {
			warn("it has no token")
		}
		t.fields([][2]string{{"token", token.Hint}, {"created", localTime(token.CreatedAt)}, {"rotated", localTime(token.RotatedAt)}})
	}
	cmd := group("token", "Give out a key that works for one sandbox alone",
		issue("create", "Make a sandbox's token, and print it; it cannot be shown again", (*client.Client).CreateToken),
		issue("rotate", "Replace a sandbox's token, and print the new one", (*client.Client).RotateToken),
		sandboxVerb(a, "get", "Say whether a sandbox has a token", (*client.Client).Token, describe),
		sandboxVerb(a, "revoke", "Revoke a sandbox's token, and end its requests", (*client.Client).RevokeToken, func(*table, api.AccessToken) {}))
	for _, verb := range cmd.Commands() {
		explain(verb, tokenHelp, "mayfly sandbox token "+verb.Name()+" work")
	}
	return explain(cmd, tokenHelp)
}
