//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	teamName = "team"
	// These are test hosts.
	namedHost   = "a.test"
	unnamedHost = "203.0.113.21"
)

var ruleSets = [][]string{{}, {api.EgressNone}, {namedHost}, {unnamedHost}, {"b.test", unnamedHost + ":5432"}, {namedHost, unnamedHost}}

func (u *user) changeEgress(b *box) {
	rules := pick(u, ruleSets)
	b.set(egress, strings.Join(rules, " "), func() { must(u.c.SetEgress(u.ctx, b.id, rules)) })
	b.observeOne(egress, strings.Join(must(u.c.Egress(u.ctx, b.id)).Egress, " "))
	if b.is(running) {
		u.probe(b)
	}
}

// probe tries one host through the resolver and the name proxy, and another past the filter alone.
func (u *user) probe(b *box) {
	must(u.c.ClearEgressLog(u.ctx, b.id))
	rules := strings.Fields(b.now()[egress])
	allows := func(host string) bool { return len(rules) == 0 || slices.Contains(rules, host) }
	for _, host := range []string{namedHost, unnamedHost} {
		result := must(u.c.Exec(u.ctx, b.id, api.ExecRequest{Cmd: "busybox", Args: []string{"wget", "-qO-", "http://" + host + "/"}})).Result
		expect((result.Stdout == host) == allows(host), "under the rules %v, %s got %+v from %s", rules, b, result, host)
	}
	var log api.EgressLog
	await(u.ctx, "a line of the egress log", func() bool {
		log = must(u.c.EgressLog(u.ctx, b.id))
		u.see(b, must(u.c.Get(u.ctx, b.id)))
		return slices.ContainsFunc(log.Entries, func(c api.Contact) bool { return c.Host == unnamedHost && c.Allowed == allows(unnamedHost) })
	})
}

func (u *user) bandwidth(b *box) {
	more := 1 + u.random.IntN(1<<30)
	b.set(quota, fmt.Sprint(number(b.now()[quota])+more), func() { must(u.c.Recharge(u.ctx, b.id, int64(more))) })
	use := must(u.c.Bandwidth(u.ctx, b.id))
	b.observeOne(quota, fmt.Sprint(use.QuotaBytes))
	equal("the bytes that remain", use.RemainingBytes, use.QuotaBytes-use.UsedBytes)
}

func (u *user) joinOrLeave(b *box) {
	if u.owned.now()[team+teamName] == "" {
		u.owned.set(team+teamName, yes, func() { must(u.c.CreateNetwork(u.ctx, teamName)) })
	}
	member := networks + must(u.c.Network(u.ctx, teamName)).ID
	if b.now()[member] == "" {
		b.set(member, yes, func() { check(u.c.AttachNetwork(u.ctx, b.id, teamName)) })
	} else {
		b.set(member, "", func() { check(u.c.DetachNetwork(u.ctx, b.id, teamName)) })
	}
	got, want := state{}, state{}
	for _, other := range u.boxes {
		want[other.id] = other.now()[member]
	}
	for _, m := range must(u.c.Network(u.ctx, teamName)).Members {
		got[m.SandboxID] = yes
	}
	for _, other := range u.boxes { // one that has died is no member
		u.see(other, must(u.c.Get(u.ctx, other.id)))
	}
	equal("a network's members", fmt.Sprint(got), fmt.Sprint(want.under("")))
}

// reach has the client's other sandboxes ask b for a file, which just those in its network may get.
func (u *user) reach(b *box) {
	u.serve(b)
	u.see(b, must(u.c.Get(u.ctx, b.id)))
	name := pick(u, b.now().under(files).names())
	found := u.fetch("/v1/sandboxes-by-ip/"+b.ip, u.key)
	expect(strings.Contains(found, b.id), "%s has the address %s, which finds %s", b, b.ip, found)
	for _, other := range u.boxes {
		if other == b || !runsBase(u, other) {
			continue
		}
		together, host := len(b.now().under(networks)) > 0 && len(other.now().under(networks)) > 0, b.ip
		if together && u.chance(2) {
			host = b.name
		}
		result := must(u.c.Exec(u.ctx, u.touch(other).id, api.ExecRequest{Cmd: "busybox", Args: []string{"wget", "-qO-", "-T", "100", fmt.Sprintf("http://%s:%d/%s", host, webPort, name)}})).Result
		switch {
		case !together:
			expect(result.ExitCode != 0, "%s reached %s, with which it shares no network", other, b)
		case result.ExitCode != 0:
			check(fmt.Errorf("%s cannot reach %s as %s: %s", other, b, host, result.Stderr))
		default:
			equal("a neighbour's file", digest(result.Stdout), b.now()[files+name])
		}
	}
}
