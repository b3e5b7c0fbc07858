package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func (a *app) adminCommand() *cobra.Command {
	accounts := group("account", "Make, list, change and suspend accounts", a.createAccountCommand(), a.listAccountsCommand(), a.getAccountCommand(), a.editAccountCommand())
	cmd := group("admin", "Manage accounts, credit, quotas, hosts and backups; for operators",
		append(a.AdminCommands, accounts, a.hostCommand(), a.keyCommand(), a.topUpCommand(), a.settingsCommand(), a.auditCommand(true))...)
	cmd.Example = `  mayfly admin account create ann --quota sandboxes=10
  mayfly admin key create ci --account ann
  mayfly admin settings --billing on
  mayfly admin top-up ann 250 --note 'invoice 17'
  MAYFLY_ACCOUNT=ann mayfly sandbox list`
	return defineTerms(cmd)
}

func quotaNames() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(api.AllQuotas()), "[]"), " ", ", ")
}

// addQuotas adds a repeatable NAME=LIMIT flag. If reset is not nil, a limit may be "default".
func addQuotas(cmd *cobra.Command, name, usage string, into *api.Quotas, reset *[]api.Quota) {
	words := "a whole number or unlimited"
	if reset != nil {
		words = "a whole number, unlimited or default"
	}
	usage = fmt.Sprintf("%s, as `NAME=LIMIT` (repeatable); NAME is one of %s; LIMIT is %s", usage, quotaNames(), words)
	cmd.Flags().Func(name, usage, func(text string) error {
		key, value, _ := strings.Cut(text, "=")
		quota := api.Quota(strings.ReplaceAll(key, "-", "_"))
		limit, err := strconv.ParseInt(value, 10, 64)
		switch {
		case !slices.Contains(api.AllQuotas(), quota):
			return errors.New("the quotas are " + quotaNames())
		case value == "default" && reset != nil:
			*reset = append(*reset, quota)
			return nil
		case value == "unlimited":
			limit = api.Unlimited
		case err != nil || limit < 0:
			return errors.New("give it as NAME=LIMIT, where LIMIT is " + words)
		}
		if *into == nil {
			*into = api.Quotas{}
		}
		(*into)[quota] = limit
		return nil
	})
}

func addRole(cmd *cobra.Command, role *api.Role) {
	cmd.Flags().Func("role", "its `role`: user, as a new account is by default, or operator, which manages the server and can act for any account", func(text string) error {
		if *role = api.Role(text); *role != api.RoleUser && *role != api.RoleOperator {
			return errors.New("it must be user or operator")
		}
		return nil
	})
}

func (a *app) createAccountCommand() *cobra.Command {
	var request api.AccountRequest
	cmd := &cobra.Command{Use: "create ACCOUNT", Short: "Make an account, and print its first API key; that cannot be shown again", Args: arguments(1, 1)}
	explain(cmd, `ACCOUNT is its id: lower-case letters, digits and . _ @ + -. It has the server's
default quotas, except those that --quota sets.`,
		"mayfly admin account create ann --quota sandboxes=10 --quota vcpus=8")
	addRole(cmd, &request.Role)
	addQuotas(cmd, "quota", "set a quota", &request.Quotas, nil)
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		request.ID = args[0]
		made, err := c.CreateAccount(ctx, request)
		if err != nil {
			return err
		}
		return format.print(made, func(t *table) { t.row(made.Key.Secret) })
	})
	return cmd
}

func describeRole(account api.Account) string {
	if account.Suspended {
		return string(account.Role) + ", suspended"
	}
	return string(account.Role)
}

func inCredits(amount *api.Credits) string {
	if amount == nil {
		return ""
	}
	return amount.String() + " credits"
}

func describeQuota(account api.Account, name api.Quota) string {
	used := strconv.FormatFloat(account.InUse[name], 'f', -1, 64)
	switch limit, limited := account.Quotas.Limit(name); {
	case name == api.QuotaRequests && limited:
		return fmt.Sprint("up to ", limit)
	case name == api.QuotaRequests:
		return "unlimited"
	case limited:
		return fmt.Sprint(used, " of ", limit)
	}
	return used
}

func (f *format) printAccount(account api.Account, err error) error {
	if err != nil {
		return err
	}
	return f.print(account, func(t *table) {
		t.fields([][2]string{{"account", account.ID}, {"role", describeRole(account)}, {"created", localTime(&account.CreatedAt)}, {"balance", inCredits(account.Balance)}})
		for _, name := range api.AllQuotas() {
			t.row(name, describeQuota(account, name))
		}
	})
}

func (a *app) listAccountsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List accounts", Args: arguments(0, 0)}
	explain(cmd, "", "mayfly admin account list")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		all, err := c.Accounts(ctx, 0, 0)
		if err != nil {
			return err
		}
		return format.print(all, func(t *table) {
			t.row("ACCOUNT", "ROLE", "SANDBOXES", "VCPUS", "MEMORY (MiB)", "BALANCE")
			for _, one := range all {
				t.row(one.ID, describeRole(one), describeQuota(one, api.QuotaSandboxes), describeQuota(one, api.QuotaVCPUs), describeQuota(one, api.QuotaMemory), inCredits(one.Balance))
			}
		})
	})
	return cmd
}

func (a *app) getAccountCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get ACCOUNT", Short: "Describe an account", Args: arguments(1, 1)}
	explain(cmd, "It shows the role, the quotas with their use, and the balance if billing is on.", "mayfly admin account get ann")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		return format.printAccount(c.GetAccount(ctx, args[0]))
	})
	return cmd
}

func (a *app) whoamiCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "whoami", Short: "Describe your account: its quotas, their use, and its balance", Args: arguments(0, 0)}
	explain(cmd, "", "mayfly whoami")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		return format.printAccount(c.Account(ctx))
	})
	return cmd
}

func (a *app) editAccountCommand() *cobra.Command {
	var edit api.AccountEdit
	cmd := &cobra.Command{Use: "edit ACCOUNT", Short: "Change an account's role or quotas, or suspend it", Args: arguments(1, 1)}
	explain(cmd, `Lowering a quota ends nothing that is running. Accounts are never deleted: suspend
one instead.`,
		"mayfly admin account edit ann --quota sandboxes=20 --quota vcpus=default", "mayfly admin account edit ann --suspend")
	addRole(cmd, &edit.Role)
	addQuotas(cmd, "quota", "set a quota", &edit.Quotas, &edit.ResetQuotas)
	suspend := cmd.Flags().Bool("suspend", false, "refuse its keys and pause its sandboxes; nothing is deleted")
	restore := cmd.Flags().Bool("unsuspend", false, "undo --suspend")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("suspend") && cmd.Flags().Changed("unsuspend") {
			return usageError(cmd, errors.New("give only one of --suspend and --unsuspend"))
		}
		return needChange(cmd)
	}
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if edit.Suspended = given(cmd, "suspend", *suspend); *restore {
			edit.Suspended = new(false)
		}
		return format.printAccount(c.EditAccount(ctx, args[0], edit))
	})
	return cmd
}

func (a *app) topUpCommand() *cobra.Command {
	var topUp api.TopUp
	cmd := &cobra.Command{Use: "top-up ACCOUNT CREDITS", Short: "Add credit to an account, and print its balance", Args: arguments(2, 2)}
	explain(cmd, `CREDITS is a number such as 500 or 0.25. Credit is spent only while billing is on;
see 'mayfly admin settings'.`,
		"mayfly admin top-up ann 250 --note 'invoice 17' --id payment-17", "mayfly admin top-up ann 10 --deduct")
	cmd.Flags().StringVar(&topUp.Note, "note", "", "`text` for its ledger")
	cmd.Flags().StringVar(&topUp.IdempotencyKey, "id", "", "a payment's `id`; a repeat with the same one, for the same account, adds nothing")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if strings.Contains(err.Error(), "shorthand") { // as a negative number is taken for
			err = fmt.Errorf("%w; to take credits away, give --deduct and no minus sign", err)
		}
		return usageError(cmd, err)
	})
	deduct := cmd.Flags().Bool("deduct", false, "take CREDITS away instead")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
		if topUp.Amount, err = api.ParseCredits(args[1]); err != nil {
			return err
		}
		if *deduct {
			topUp.Amount = -max(topUp.Amount, -topUp.Amount)
		}
		entry, err := c.TopUp(ctx, args[0], topUp)
		if api.ReasonOf(err) == api.ReasonConflict {
			return errors.New(strings.Replace(err.Error(), api.IdempotencyHeader, "--id", 1))
		} else if err != nil {
			return err
		}
		account, err := c.GetAccount(ctx, args[0])
		if err != nil {
			warn("the top-up was made, but the balance cannot be read: %v", err)
		} else if account.Balance == nil {
			warn("the top-up was made, but billing is off; `mayfly admin settings --billing on` turns it on")
		}
		return format.print(entry, func(t *table) { t.fields([][2]string{{"balance", inCredits(account.Balance)}}) })
	})
	return cmd
}
