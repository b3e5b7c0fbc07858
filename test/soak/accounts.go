//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// token forgets a token whose fate is in doubt, and begins again.
func (u *user) token(b *box) {
	old := b.token
	if b.token = ""; old == "" {
		must(u.c.RevokeToken(u.ctx, b.id))
		old = must(u.c.CreateToken(u.ctx, b.id)).Token
	}
	u.see(b, must(u.with(old).Get(u.ctx, b.id)))
	b.token = must(u.c.RotateToken(u.ctx, b.id)).Token
	refused("a token that has been rotated", errorOf(u.with(old).Get(u.ctx, b.id)), api.ReasonUnauthorized)
	equal("that it has a token", must(u.c.Token(u.ctx, b.id)).Enabled, true)
	u.see(b, must(u.with(b.token).Get(u.ctx, b.id)))
	refused("a list, with a token", errorOf(u.with(b.token).List(u.ctx, client.ListOptions{})), api.ReasonForbidden)
}

func (u *user) replaceKey() {
	name, old := u.fresh(), u.c
	u.owned.set(keys+name, yes, func() { u.key = must(u.c.CreateKey(u.ctx, name)).Secret })
	u.c = u.with(u.key)
	for _, key := range must(u.c.Keys(u.ctx)) {
		if key.Name != name && key.RevokedAt == nil {
			u.owned.set(keys+key.Name, "", func() { must(u.c.RevokeKey(u.ctx, key.ID)) })
		}
	}
	refused("a revoked key", errorOf(old.Whoami(u.ctx)), api.ReasonUnauthorized)
	audited := must(u.c.Audit(u.ctx, client.Part{Limit: 50})).Data
	expect(slices.ContainsFunc(audited, func(e api.AuditEvent) bool { return e.Action == "revoke-key" }), "no revocation is in %+v", audited)
}

func (u *user) administer() {
	topUp := api.TopUp{Amount: api.Credits(1 + u.random.IntN(1e6)), Note: u.fresh(), IdempotencyKey: u.fresh()}
	u.owned.set(topUps+topUp.Note, topUp.Amount.String(), func() { must(u.operator.TopUp(u.ctx, u.account, topUp)) })
	must(u.operator.TopUp(u.ctx, u.account, topUp))
	u.readLedger()
	limit := int64(50 + u.random.IntN(50))
	u.owned.set(ownQuota, fmt.Sprint(limit), func() {
		must(u.operator.EditAccount(u.ctx, u.account, api.AccountEdit{Quotas: api.Quotas{api.QuotaSandboxes: limit}}))
	})
	equal("a quota", must(u.operator.GetAccount(u.ctx, u.account)).Quotas[api.QuotaSandboxes], limit)
}

// reprice is for one client alone, since the settings are everyone's.
func (u *user) reprice() {
	price := api.Credits(1 + u.random.IntN(9e6))
	must(u.operator.EditSettings(u.ctx, api.SettingsEdit{VCPUHour: &price}))
	settings := must(u.operator.Settings(u.ctx))
	equal("the price of a vCPU", settings.VCPUHour, price)
	equal("that of the default shape", must(u.c.Prices(u.ctx)).ShapeHour[api.DefaultShape], price+settings.GiBHour)
}

func (u *user) history(b *box) {
	events, logs := must(u.c.Timeline(u.ctx, b.id, client.Part{Limit: api.MaxPageSize})).Data, must(u.c.Logs(u.ctx, b.id))
	equal("whose series it is", must(u.c.LoadSeries(u.ctx, b.id)).SandboxID, b.id)
	if b.is(running) {
		load := must(u.c.SandboxMetrics(u.ctx, b.id))
		expect(load.MemoryBytes > 0 && load.MemoryBytes <= load.MemoryLimitBytes, "the load of %s is %+v", b, load)
	}
	u.see(b, must(u.c.Get(u.ctx, b.id))) // so it had not died by the time of those
	last := slices.IndexFunc(events, func(e api.Event) bool { return e.Kind == api.EventStatus })
	expect(last >= 0 && b.is(string(events[last].Status)) && b.is(string(logs.Status)), "%s is %s, and has the logs %+v and the timeline %+v", b, b.now()[status], logs, events)
}

func (u *user) reports() {
	check(u.c.Health(u.ctx))
	u.fetch("/readyz", "")
	expect(strings.Contains(u.fetch("/metrics", u.soak.adminKey), "mayfly_requests_total"), "/metrics counts no requests")
	expect(slices.ContainsFunc(must(u.operator.Accounts(u.ctx, 0, 0)), func(a api.Account) bool { return a.ID == u.account }), "the account is not listed")
	equal("the hosts", len(must(u.operator.Hosts(u.ctx))), 1)
	equal("the default image", must(u.c.Rootfs(u.ctx)).Default, api.DefaultRootfs)
	equal("the default rules", len(must(u.c.Presets(u.ctx)).Default), 0)
	expect(slices.ContainsFunc(must(u.c.Shapes(u.ctx)), func(s api.Shape) bool { return s.ID == small }), "there is no shape %s", small)
	expect(must(u.c.System(u.ctx)).Pooled <= poolSize, "the pool is over its limit")
	expect(len(must(u.operator.DiskUsage(u.ctx)).Items) > 0, "nothing takes the disk")
	expect(len(must(u.operator.AuditAll(u.ctx, client.Part{Limit: 5})).Data) > 0, "the audit log is empty")
	export := must(u.c.ExportLedger(u.ctx, api.Period{}))
	defer export.Close()
	expect(strings.Count(string(must(io.ReadAll(export))), "\n") > len(u.owned.now().under(topUps)), "the ledger's export lacks lines")

	who, metrics, series := must(u.c.Whoami(u.ctx)), must(u.c.Metrics(u.ctx, api.Period{})), must(u.c.MetricsSeries(u.ctx, api.Period{}))
	u.auditAccount() // so none had died by the time of those
	equal("the caller", who.UserID, u.account)
	equal("its live sandboxes", who.Stats.Running+who.Stats.Paused, len(u.boxes))
	equal("those in its metrics", metrics.Current[api.StatusRunning]+metrics.Current[api.StatusPaused], len(u.boxes))
	var spawned int64
	for _, bucket := range series.Buckets {
		spawned += bucket.Spawned
	}
	equal("the sandboxes in its series", spawned, metrics.Window.Spawned)
}
