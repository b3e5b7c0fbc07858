//go:build linux

package control

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// Settings returns the operator's.
func (c *Control) Settings(ctx context.Context) (api.Settings, error) { return c.store.Settings(ctx) }

// EditSettings changes those.
func (c *Control) EditSettings(ctx context.Context, edit api.SettingsEdit) (api.Settings, error) {
	if err := checkQuotas(edit.DefaultQuotas); err != nil {
		return api.Settings{}, err
	}
	return c.store.EditSettings(ctx, func(s *api.Settings) error {
		override(&s.Billing, edit.Billing)
		override(&s.VCPUHour, edit.VCPUHour)
		override(&s.GiBHour, edit.GiBHour)
		override(&s.MinimumSeconds, edit.MinimumSeconds)
		override(&s.StartingCredits, edit.StartingCredits)
		override(&s.CPURulePercent, edit.CPURulePercent)
		override(&s.CPURuleSeconds, edit.CPURuleSeconds)
		override(&s.KeepSandboxesDays, edit.KeepSandboxesDays)
		override(&s.KeepTimelineDays, edit.KeepTimelineDays)
		override(&s.KeepAuditDays, edit.KeepAuditDays)
		s.CPURuleAction = cmp.Or(edit.CPURuleAction, s.CPURuleAction)
		maps.Copy(s.DefaultQuotas, edit.DefaultQuotas)
		maps.DeleteFunc(s.DefaultQuotas, func(_ api.Quota, limit int64) bool { return limit == api.Unlimited })
		maps.Copy(s.ShapeHour, edit.ShapeHour)
		for shape := range s.ShapeHour {
			if _, err := FindShape(shape); err != nil {
				return err
			}
		}
		maps.DeleteFunc(s.ShapeHour, func(_ string, price api.Credits) bool { return price == -1 })
		return checkSettings(*s)
	})
}

func within[T ~int64](name string, value, least, most T) error {
	if value < least || value > most {
		return invalid("%s must be between %v and %v", name, least, most)
	}
	return nil
}

func checkSettings(s api.Settings) error {
	const mostRate, step, window = api.MaxRateCredits * api.Credit, int64(api.LoadStep / time.Second), int64(api.LoadWindow / time.Second)
	err := cmp.Or(
		within("the credits for a vCPU-hour", s.VCPUHour, 0, mostRate), within("the credits for a GiB-hour", s.GiBHour, 0, mostRate),
		within("the starting credits", s.StartingCredits, 0, api.MaxBalanceCredits*api.Credit), within("minimum_seconds", s.MinimumSeconds, 0, api.MaxMinimumSeconds),
		within("cpu_rule_percent", s.CPURulePercent, 0, 99), within("cpu_rule_seconds", s.CPURuleSeconds, step, window),
		within("keep_sandboxes_days", s.KeepSandboxesDays, 0, api.MaxKeepDays), within("keep_timeline_days", s.KeepTimelineDays, 0, api.MaxKeepDays),
		within("keep_audit_days", s.KeepAuditDays, 0, api.MaxKeepDays))
	for shape, price := range s.ShapeHour {
		err = cmp.Or(err, within("the credits for an hour of "+shape, price, 0, mostRate))
	}
	return err
}

// Prices says what running costs.
func (c *Control) Prices(ctx context.Context) (api.Prices, error) {
	settings, err := c.store.Settings(ctx)
	if !settings.Billing {
		settings.Rates = api.Rates{}
	}
	prices := api.Prices{Billing: settings.Billing, MinimumSeconds: settings.MinimumSeconds, ShapeHour: map[string]api.Credits{}}
	for _, size := range Shapes() {
		prices.ShapeHour[size.ID] = settings.Hourly(size.ID, cpuMillisOf(size), size.MemMiB)
	}
	return prices, err
}
