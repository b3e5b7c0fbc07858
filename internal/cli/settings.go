package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// addSetting adds a flag that leaves into nil unless it is given.
func addSetting[T any](cmd *cobra.Command, into **T, name, usage string, parse func(string) (T, error)) {
	cmd.Flags().Func(name, usage, func(text string) error {
		value, err := parse(text)
		*into = &value
		return err
	})
}

func parseSwitch(text string) (bool, error) {
	if text != "on" && text != "off" {
		return false, errors.New("it must be on or off")
	}
	return text == "on", nil
}

func parseSeconds(text string) (int64, error) {
	duration, err := parseDuration(text)
	if err != nil || duration%time.Second != 0 {
		return 0, errors.New("give whole seconds, such as 60s or 15m")
	}
	return int64(duration / time.Second), nil
}

// wholeOr reads a whole number with an optional unit, or a word that means zero.
func wholeOr(zero, unit string) func(string) (int64, error) {
	return func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.TrimSuffix(text, unit), 10, 64)
		if (err != nil || n < 1) && text != zero {
			return 0, errors.New("give a whole number above 0, or " + zero)
		}
		return n, nil
	}
}

func addSettingsFlags(cmd *cobra.Command, edit *api.SettingsEdit) {
	addSetting(cmd, &edit.Billing, "billing", "`on|off`: on charges for running, and refuses accounts with no credit; off only meters", parseSwitch)
	addSetting(cmd, &edit.VCPUHour, "vcpu-hour", "`credits` for a vCPU for an hour", api.ParseCredits)
	addSetting(cmd, &edit.GiBHour, "gib-hour", "`credits` for a GiB of memory for an hour", api.ParseCredits)
	edit.ShapeHour = map[string]api.Credits{}
	cmd.Flags().Func("shape-hour", "a shape's own price, as `SHAPE=CREDITS`, or SHAPE=default (repeatable)", func(text string) (err error) {
		shape, price, _ := strings.Cut(text, "=")
		if edit.ShapeHour[shape] = -1; price != "default" {
			edit.ShapeHour[shape], err = api.ParseCredits(price)
		}
		return err
	})
	addSetting(cmd, &edit.MinimumSeconds, "minimum", "charge each sandbox for at least this `duration`, such as 60s", parseSeconds)
	addSetting(cmd, &edit.StartingCredits, "starting-credits", "`credits` that each account is granted once", api.ParseCredits)
	addQuotas(cmd, "default-quota", "set a quota for every account but operators'", &edit.DefaultQuotas, nil)
	addSetting(cmd, &edit.CPURulePercent, "cpu-rule", "pause or destroy a sandbox that averages more than this `percent` of its vCPUs, or off", wholeOr("off", "%"))
	addSetting(cmd, &edit.CPURuleSeconds, "cpu-rule-time", "the `duration` that --cpu-rule averages over, from 10s to 1h", parseSeconds)
	cmd.Flags().Func("cpu-rule-action", "`pause|destroy`: what --cpu-rule does", func(text string) error {
		if edit.CPURuleAction = text; text != api.CPURulePause && text != api.CPURuleDestroy {
			return errors.New("it must be pause or destroy")
		}
		return nil
	})
	days := wholeOr("forever", "d")
	addSetting(cmd, &edit.KeepSandboxesDays, "keep-sandboxes", "`days` to keep an ended sandbox's record, or forever", days)
	addSetting(cmd, &edit.KeepTimelineDays, "keep-timeline", "`days` to keep commands, transfers and denied connections, or forever", days)
	addSetting(cmd, &edit.KeepAuditDays, "keep-audit", "`days` to keep the audit log, or forever", days)
}

func (a *app) settingsCommand() *cobra.Command {
	var edit api.SettingsEdit
	cmd := &cobra.Command{
		Use: "settings", Short: "Show or change billing, default quotas, the CPU rule and retention", Args: arguments(0, 0),
		Long:    "Show or change billing, default quotas, the CPU rule and retention. A change takes\neffect at once, and is kept in the database. With no flag, it prints the settings.",
		Example: "  mayfly admin settings --billing on --minimum 60s\n  mayfly admin settings --default-quota sandboxes=20 --cpu-rule 90 --cpu-rule-time 15m",
	}
	addSettingsFlags(cmd, &edit)
	format := addOutput(cmd)
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) (err error) {
		var settings api.Settings
		if reflect.DeepEqual(edit, api.SettingsEdit{ShapeHour: map[string]api.Credits{}}) {
			settings, err = c.Settings(ctx)
		} else {
			settings, err = c.EditSettings(ctx, edit)
		}
		if err != nil {
			return err
		}
		return format.print(settings, func(t *table) { tabulateSettings(t, settings) })
	})
	return cmd
}

func tabulateSettings(t *table, s api.Settings) {
	t.row("billing", either(s.Billing, "on", "off"))
	t.fields([][2]string{{"vcpu-hour", inCredits(&s.VCPUHour)}, {"gib-hour", inCredits(&s.GiBHour)}})
	for _, shape := range slices.Sorted(maps.Keys(s.ShapeHour)) {
		t.row("shape-hour", shape+": "+inCredits(new(s.ShapeHour[shape])))
	}
	t.fields([][2]string{{"minimum", inSeconds(s.MinimumSeconds)}, {"starting-credits", s.StartingCredits.String()}})
	if len(s.DefaultQuotas) == 0 {
		t.row("default-quota", "none")
	}
	for _, name := range slices.Sorted(maps.Keys(s.DefaultQuotas)) {
		t.row("default-quota", fmt.Sprint(name, "=", s.DefaultQuotas[name]))
	}
	rule := "off"
	if s.CPURulePercent > 0 {
		rule = fmt.Sprintf("%s above %d%% for %s", s.CPURuleAction, s.CPURulePercent, inSeconds(s.CPURuleSeconds))
	}
	days := func(n int64) string { return either(n == 0, "forever", counted(int(n), "day")) }
	t.fields([][2]string{{"cpu-rule", rule}, {"keep-sandboxes", days(s.KeepSandboxesDays)}, {"keep-timeline", days(s.KeepTimelineDays)}, {"keep-audit", days(s.KeepAuditDays)}})
}

func inSeconds(n int64) string { return (time.Duration(n) * time.Second).String() }
