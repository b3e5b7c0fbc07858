package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const rulesHelp = `With no rules a sandbox can reach any public address. With any, it can reach only:

  example.com         that name, on TCP 80 and 443
  db.example.com:5432 that name on that port; :0 is any
  *.example.com       names with one more label; **.example.com, with any number
  192.0.2.0/24[:53]   an address or a range, on any port or on one
  @NAME               a preset of the server's; @none denies all, and '*' allows all`

func (a *app) firewallCommand() *cobra.Command {
	show := &cobra.Command{Use: "show SANDBOX", Aliases: []string{"get"}, Short: "Print a sandbox's egress rules", Args: arguments(1, 1)}
	explain(show, "* means every public address, and @none means nothing.", "mayfly sandbox firewall show work")
	reset := &cobra.Command{Use: "clear SANDBOX", Short: "Give a sandbox the server's default rules, which usually allow all", Args: arguments(1, 1)}
	explain(reset, "To deny everything instead, use 'mayfly sandbox firewall set SANDBOX @none'.", "mayfly sandbox firewall clear work")
	cmd := group("firewall", "Set what a sandbox may connect to, and see what it has tried",
		a.printingRules(show, func(ctx context.Context, c *client.Client, id string, _ []string) (api.Egress, error) {
			return c.Egress(ctx, id)
		}),
		a.setRulesCommand(),
		a.printingRules(reset, func(ctx context.Context, c *client.Client, id string, _ []string) (api.Egress, error) {
			return c.SetEgress(ctx, id, nil)
		}),
		a.egressLogCommand(), a.presetsCommand())
	cmd.Long = cmd.Short + ".\n\n" + rulesHelp
	return cmd
}

// shownRules spells an empty list in a way that can be given back.
func shownRules(rules []string) []string {
	if len(rules) == 0 {
		return []string{api.EgressAll}
	}
	return rules
}

func (a *app) printingRules(cmd *cobra.Command, act func(context.Context, *client.Client, string, []string) (api.Egress, error)) *cobra.Command {
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, args []string) error {
		rules, err := act(ctx, c, id, args)
		if err != nil {
			return err
		}
		return format.print(rules, func(t *table) {
			for _, rule := range shownRules(rules.Egress) {
				t.row(rule)
			}
		})
	})
	return cmd
}

func (a *app) setRulesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set SANDBOX [RULE...]", Short: "Replace a sandbox's egress rules, and print them", Args: arguments(1, -1),
		Example: "  mayfly sandbox firewall set work '*.example.com' db.example.com:5432\n  mayfly sandbox firewall set work --from-log",
	}
	cmd.Long = cmd.Short + ". Connections that they do not\nallow are cut.\n\n" + rulesHelp
	fromLog := cmd.Flags().Bool("from-log", false, "allow what its log says was reached, and any RULE given; use it only after steps that you trust")
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch rules := args[1:]; {
		case isGlob(rules):
			return errors.New("those are this directory's files, so the shell has expanded *; put it in quotes")
		case len(rules) == 0 && !*fromLog:
			return usageError(cmd, errors.New("give a rule, such as @none, or --from-log"))
		}
		return nil
	}
	return a.printingRules(cmd, func(ctx context.Context, c *client.Client, id string, rules []string) (api.Egress, error) {
		if !*fromLog {
			return c.SetEgress(ctx, id, rules)
		}
		log, err := c.EgressLog(ctx, id)
		if err != nil {
			return api.Egress{}, err
		}
		if log.Incomplete {
			return api.Egress{}, errors.New("its log is incomplete, so the rules would be too; see `mayfly sandbox firewall log`, and use wildcards")
		}
		if len(rules) == 0 || !slices.Contains(log.Rules, api.EgressNone) {
			rules = append(rules, log.Rules...)
		}
		return c.SetEgress(ctx, id, rules)
	})
}

// isGlob reports whether rules are what a shell makes of *.
func isGlob(rules []string) bool {
	files, _ := filepath.Glob("[^.]*")
	return len(rules) > 1 && slices.Equal(slices.Sorted(slices.Values(rules)), files)
}

var outcomes = map[string]string{
	"": "allowed", api.DeniedByRules: "denied: no rule", api.DeniedAsLocal: "denied: not a public address", api.DeniedByQuota: "denied: over its quota",
}

func (a *app) egressLogCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "log SANDBOX", Short: "Print the destinations that a sandbox was allowed and denied", Args: arguments(1, 1)}
	explain(cmd, `There is a line for each destination and outcome, with a count. Look here when a
download or a lookup fails.`,
		"mayfly sandbox firewall log work --denied")
	denied := cmd.Flags().Bool("denied", false, "print only what was denied")
	empty := cmd.Flags().Bool("clear", false, "empty the log after printing it")
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) error {
		log, err := c.EgressLog(ctx, id)
		if err == nil && *empty {
			_, err = c.ClearEgressLog(ctx, id)
		}
		if err != nil {
			return err
		}
		log.Entries = slices.DeleteFunc(log.Entries, func(entry api.Contact) bool { return *denied && entry.Allowed })
		if log.Incomplete {
			fmt.Fprintln(os.Stderr, "mayfly: there were more destinations than the log holds; --clear empties it")
		}
		return format.print(log, func(t *table) {
			t.row("DESTINATION", "PROTOCOL", "OUTCOME", "COUNT", "LAST")
			for _, entry := range log.Entries {
				if entry.Port != 0 {
					entry.Host += fmt.Sprint(":", entry.Port)
				}
				t.row(entry.Host, entry.Protocol, outcomes[entry.Reason], entry.Count, localTime(&entry.LastAt))
			}
		})
	})
	return cmd
}

func (a *app) presetsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "presets", Short: "List the server's named sets of egress rules, and its default rules", Args: arguments(0, 0)}
	explain(cmd, "The server's operator defines them. Give one as a rule, by its @NAME.", "mayfly sandbox firewall presets")
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		known, err := c.Presets(ctx)
		if err != nil {
			return err
		}
		return format.print(known, func(t *table) {
			t.row("default", strings.Join(shownRules(known.Default), " "))
			for _, name := range slices.Sorted(maps.Keys(known.Presets)) {
				t.row(name, strings.Join(known.Presets[name], " "))
			}
		})
	})
	return cmd
}

func (a *app) bandwidthCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "bandwidth SANDBOX", Short: "Print what a sandbox has sent and received, or add to its quota", Args: arguments(1, 1)}
	explain(cmd, `A sandbox has a quota only if the server has --bandwidth-quota. Once it has sent
that much, its connections are cut until --recharge adds more.`,
		"mayfly sandbox bandwidth work", "mayfly sandbox bandwidth work --recharge 5GiB")
	var more int64
	cmd.Flags().Func("recharge", "add this `size`, such as 5GiB, to its quota", func(text string) error {
		bytes, err := humanize.ParseBytes(text)
		if more = int64(bytes); err != nil || more < 1 || more > api.MaxRechargeBytes {
			return errors.New("give a size from 1B to 100GiB")
		}
		return nil
	})
	format := addOutput(cmd)
	cmd.RunE = a.inSandbox(func(ctx context.Context, c *client.Client, id string, _ []string) (err error) {
		var b api.Bandwidth
		if more > 0 {
			b, err = c.Recharge(ctx, id, more)
		} else {
			b, err = c.Bandwidth(ctx, id)
		}
		if err != nil {
			return err
		}
		quota := "none"
		if b.QuotaBytes >= 0 {
			quota = size(b.QuotaBytes) + ", with " + size(b.RemainingBytes) + " left to send"
		} else if more > 0 {
			warn("it has no quota to add to; the server's --bandwidth-quota gives new sandboxes one")
		}
		return format.print(b, func(t *table) {
			t.fields([][2]string{{"sent", size(b.UsedBytes)}, {"received", size(b.IngressBytes)}, {"quota", quota}})
		})
	})
	return cmd
}
