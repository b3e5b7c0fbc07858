//go:build linux

package main

import (
	"slices"

	"github.com/mayfly-vm/mayfly/api"
)

const maxBoxes = 3

// step is something that a client does, and checks.
type step struct {
	name string
	// weight is its share of the mix. The costly steps have none, and take turns.
	weight int
	run    func(*user)
	// can is nil for a step that needs nothing.
	can func(*user) bool
}

// on makes a step that takes one of the sandboxes that suit it.
func on(suits func(*user, *box) bool, name string, weight int, run func(*user, *box)) step {
	suitable := func(u *user) []*box {
		return slices.DeleteFunc(slices.Clone(u.boxes), func(b *box) bool { return !suits(u, b) })
	}
	return step{name, weight, func(u *user) { run(u, u.touch(pick(u, suitable(u)))) }, func(u *user) bool { return len(suitable(u)) > 0 }}
}

func anyBox(*user, *box) bool        { return true }
func runs(_ *user, b *box) bool      { return b.is(running) }
func isPaused(_ *user, b *box) bool  { return b.is(paused) }
func runsBase(_ *user, b *box) bool  { return b.is(running) && b.now()[isBase] == yes }
func serves(u *user, b *box) bool    { return runsBase(u, b) && len(b.now().under(files)) > 0 }
func mayFork(u *user, _ *box) bool   { return hasRoom(u) }
func mayGrow(_ *user, b *box) bool   { return b.is(running) && number(b.now()[diskMiB]) < api.MaxDiskMiB }
func mayGoBack(u *user, b *box) bool { return len(u.snapshotsOf(b.now()[shape])) > 0 }

func hasURL(u *user, b *box) bool {
	return b.now()[ingress] == yes && (serves(u, b) || (b.now()[serving] == yes && len(b.now().under(files)) > 0))
}

func hasRoom(u *user) bool                        { return len(u.boxes) < maxBoxes }
func mayBoot(*user) bool                          { return !*slice }
func hasSnapshot(u *user) bool                    { return len(u.snapshotsOf("")) > 0 }
func hasTemplate(u *user) bool                    { return len(u.owned.now().under(templates)) > 0 }
func isFirst(u *user) bool                        { return u.index == 0 }
func both(a, b func(*user) bool) func(*user) bool { return func(u *user) bool { return a(u) && b(u) } }

var mix = []step{
	{"create", 8, func(u *user) { u.create(api.CreateRequest{}, newGuest()) }, hasRoom},
	{"create, another shape", 3, func(u *user) { u.create(api.CreateRequest{Shape: small}, newGuest()) }, both(hasRoom, mayBoot)},
	{"create, hanging up and repeating", 3, (*user).createTwice, hasRoom},
	{"create from a snapshot", 5, (*user).createFromSnapshot, both(hasRoom, hasSnapshot)},
	{fromTemplateStep, 10, (*user).createFromTemplate, both(hasRoom, hasTemplate)},
	on(anyBox, "destroy", 5, (*user).destroy),
	on(anyBox, "expire", 1, (*user).expire),
	on(runs, "pause", 4, (*user).pause),
	on(isPaused, "resume", 8, func(u *user, b *box) { u.resume(b, false) }),
	on(isPaused, "refusals", 1, (*user).refusals),
	on(mayFork, "fork", 4, (*user).fork),
	on(anyBox, "snapshot", 3, (*user).snapshot),
	{"delete a snapshot", 1, (*user).deleteSnapshot, hasSnapshot},
	on(mayGoBack, "rollback", 4, (*user).rollBack),
	on(mayGrow, "resize", 1, (*user).resize),
	on(anyBox, "edit", 4, (*user).edit),
	on(anyBox, "audit", 5, (*user).audit),
	{"lists", 3, (*user).auditAccount, nil},

	on(runs, "exec", 5, (*user).exec),
	on(runs, "exec, streamed with stdin", 3, (*user).execStreamed),
	on(runs, "exec, ended early", 3, (*user).execEnded),
	on(runs, "managed process", 3, (*user).process),
	on(runsBase, "interpreter", 2, (*user).interpret),
	on(runs, "upload", 9, (*user).upload),
	on(runs, "remove", 1, (*user).remove),
	on(runs, "directories", 2, (*user).directories),
	on(runs, "sync", 1, (*user).sync),

	on(runs, "terminal", 2, (*user).terminal),
	on(runs, "terminal, by WebSocket", 1, (*user).webTerminal),
	on(runsBase, "tunnel, half-closed at once", 4, (*user).tunnel),
	on(runsBase, "ssh", 1, (*user).ssh),
	on(hasURL, "URL", 5, (*user).visit),
	on(anyBox, "egress", 4, (*user).changeEgress),
	on(runs, "probe", 3, (*user).probe),
	on(anyBox, "bandwidth", 1, (*user).bandwidth),
	on(anyBox, "join or leave a network", 4, (*user).joinOrLeave),
	on(serves, "reach a neighbour", 3, (*user).reach),

	{"judge", 2, (*user).judge, mayBoot},
	on(anyBox, "token", 2, (*user).token),
	{"keys", 1, (*user).replaceKey, nil},
	{"top-up and quota", 1, (*user).administer, nil},
	{"settings", 4, (*user).reprice, isFirst},
	on(anyBox, "history", 2, (*user).history),
	{"reports", 1, (*user).reports, nil},
}

var costlySteps = []step{
	{name: "template", run: (*user).buildTemplate},
	{name: "verify", run: (*user).verify},
	{name: bucketStep, run: (*user).mountBucket},
	{name: "backup", run: (*user).backUp},
	{name: "debug a program", run: (*user).debugProgram},
	{name: "cold boot", run: (*user).coldBoot},
	{name: "disk snapshot", run: (*user).diskSnapshot},
}

// draw at times takes what has been done least, so that no run lacks a step by chance.
func (u *user) draw() step {
	var urn []step
	for _, s := range mix {
		if s.can == nil || s.can(u) {
			urn = append(urn, slices.Repeat([]step{s}, s.weight)...)
		}
	}
	if u.chance(3) {
		return u.soak.tally.neediest(urn)
	}
	return pick(u, urn)
}
