//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	small        = "s-1vcpu-256mb"
	maxSnapshots = 2
)

func newGuest() state { return state{isBase: yes} }

// plan fills in a request, and returns the state that it should give. from has the guest, and any snapshot's size.
func (u *user) plan(request *api.CreateRequest, from state) state {
	request.Name, request.Labels, request.Envs = u.fresh(), map[string]string{birthLabel: u.fresh()}, map[string]string{secretName: u.fresh()}
	request.IngressEnabled = u.chance(2)
	if request.Egress == nil {
		request.Egress = pick(u, ruleSets)
	}
	s := state{
		status: running, shape: cmp.Or(request.Shape, from[shape], api.DefaultShape), diskMiB: cmp.Or(from[diskMiB], fmt.Sprint(api.DiskStepMiB)),
		egress: strings.Join(request.Egress, " "), ingress: flagOf(request.IngressEnabled), quota: fmt.Sprint(bandwidthQuota),
		labels + birthLabel: request.Labels[birthLabel], envNames + secretName: yes, env: request.Envs[secretName],
	}
	if u.owned.now()[team+teamName] == yes && u.chance(2) {
		request.Networks = []api.NetworkRef{{ID: teamName}}
		s[networks+must(u.c.Network(u.ctx, teamName)).ID] = yes
	}
	s.replace(guest, from.under(guest))
	return s
}

func (u *user) create(request api.CreateRequest, from state) *box {
	s := u.plan(&request, from)
	return u.bear(1, s, func() []api.Sandbox { return []api.Sandbox{must(u.c.Create(u.ctx, request))} })[0]
}

// createTwice must end with one sandbox, however far the first request had got.
func (u *user) createTwice() {
	request, patience := api.CreateRequest{IdempotencyKey: u.fresh()}, time.Duration(u.random.IntN(1500))*time.Millisecond
	s := u.plan(&request, newGuest())
	u.bear(1, s, func() []api.Sandbox {
		ctx, cancel := context.WithTimeout(u.ctx, patience)
		defer cancel()
		first, err := u.c.Create(ctx, request)
		if ctx.Err() == nil {
			check(err)
		}
		second := must(u.c.Create(u.ctx, request))
		expect(err != nil || first.ID == second.ID, "one idempotency key gave %s and %s", first.ID, second.ID)
		return []api.Sandbox{second}
	})
	u.auditAccount()
}

func (u *user) destroy(b *box) {
	b.doomed = true
	sb := must(u.c.Destroy(u.ctx, b.id))
	expect(sb.Status == api.StatusDestroyed || (sb.Status == api.StatusFailed && u.mayHaveDied(b)), "a destroy left %s %s: %s", b, sb.Status, sb.StatusReason)
	u.forget(b)
}

func (u *user) expire(b *box) {
	b.doomed = true
	sb := must(u.c.Edit(u.ctx, b.id, api.EditRequest{TimeoutSeconds: 1}))
	expect(sb.ExpiresAt != nil, "%s has no expiry", b)
	await(u.ctx, "an expiry", func() bool { return must(u.c.Get(u.ctx, b.id)).Status.Ended() })
	u.destroy(b)
}

// apply makes a call that changes a sandbox and answers with its record.
func (u *user) apply(b *box, edit func(state), call func() (api.Sandbox, error)) {
	var sb api.Sandbox
	b.change(edit, func() { sb = must(call()) })
	u.see(b, sb)
}

func (u *user) pause(b *box) {
	u.apply(b, func(s state) { s[status] = paused }, func() (api.Sandbox, error) { return u.c.Pause(u.ctx, b.id) })
}

func (u *user) resume(b *box, cold bool) {
	u.startsVMs, b.unproven = true, true
	u.apply(b, func(s state) {
		if s[status] = running; cold {
			s.replace(memory, nil)
		}
	}, func() (api.Sandbox, error) { return u.c.Resume(u.ctx, b.id, api.ResumeRequest{ColdBoot: cold}) })
	u.audit(b)
}

func (u *user) refusals(b *box) {
	refused("a command in a paused sandbox", errorOf(u.c.Exec(u.ctx, b.id, api.ExecRequest{Cmd: "true"})), api.ReasonConflict)
	refused("a second pause", errorOf(u.c.Pause(u.ctx, b.id)), api.ReasonConflict)
	refused("a name that is in use", errorOf(u.c.Create(u.ctx, api.CreateRequest{Name: b.name})), api.ReasonConflict)
	refused("another account's sandbox", errorOf(u.operator.Get(u.ctx, b.id)), api.ReasonNotFound)
}

func (u *user) fork(b *box) {
	request := api.ForkRequest{Count: 1 + u.random.IntN(maxBoxes-len(u.boxes)), StartPaused: u.chance(4), Labels: map[string]string{birthLabel: u.fresh()}}
	s := maps.Clone(b.now())
	s[status], s[quota], s[labels+birthLabel] = running, fmt.Sprint(bandwidthQuota), request.Labels[birthLabel]
	if request.StartPaused {
		s[status] = paused
	}
	if u.chance(2) {
		s[env] = u.fresh()
		request.AddEnvs = map[string]string{secretName: s[env]}
	}
	children := u.bear(request.Count, s, func() []api.Sandbox { return must(u.c.Fork(u.ctx, b.id, request)) })
	tree := must(u.c.ForkTree(u.ctx, b.id))
	for _, child := range children {
		expect(slices.ContainsFunc(tree.Sandboxes, func(r api.Relative) bool { return r.ID == child.id && r.ForkedFrom == b.id }), "%s is not in %+v", child, tree)
	}
	u.audit(b)
}

// snapshotsOf names the full snapshots of a shape, or of any.
func (u *user) snapshotsOf(size string) []string {
	return slices.DeleteFunc(u.owned.now().under(snapshots).names(), func(name string) bool {
		return u.snapshots[name] == nil || (size != "" && u.snapshots[name][shape] != size)
	})
}

func (u *user) snapshot(b *box) {
	if len(u.snapshotsOf("")) >= maxSnapshots {
		u.deleteSnapshot()
	}
	name := u.fresh()
	u.snapshots[name] = maps.Clone(b.now())
	u.save(b, api.SnapshotRequest{Name: name, Type: api.SnapshotFull})
}

func (u *user) save(b *box, request api.SnapshotRequest) {
	u.owned.set(snapshots+request.Name, string(api.SnapshotReady), func() { must(u.c.CreateSnapshot(u.ctx, b.id, request)) })
	saved := must(u.c.Snapshot(u.ctx, request.Name))
	equal("a snapshot", fmt.Sprintln(saved.SandboxID, saved.Type, saved.Status, saved.Shape, saved.DiskMiB), fmt.Sprintln(b.id, request.Type, api.SnapshotReady, b.now()[shape], b.now()[diskMiB]))
}

func (u *user) deleteSnapshot() {
	name := pick(u, u.snapshotsOf(""))
	u.owned.set(snapshots+name, "", func() { must(u.c.DeleteSnapshot(u.ctx, name)) })
	delete(u.snapshots, name)
	refused("a deleted snapshot", errorOf(u.c.Snapshot(u.ctx, name)), api.ReasonNotFound)
}

func (u *user) createFromSnapshot() {
	name := pick(u, u.snapshotsOf(""))
	u.create(api.CreateRequest{SnapshotID: name}, u.snapshots[name])
}

func (u *user) rollBack(b *box) {
	name := pick(u, u.snapshotsOf(b.now()[shape]))
	u.startsVMs, b.unproven = true, true
	u.apply(b, func(s state) {
		s[status], s[diskMiB] = running, u.snapshots[name][diskMiB]
		s.replace(guest, u.snapshots[name].under(guest))
	}, func() (api.Sandbox, error) { return u.c.Rollback(u.ctx, b.id, api.RollbackRequest{SnapshotID: name}) })
	u.audit(b)
}

func (u *user) resize(b *box) {
	mib := number(b.now()[diskMiB]) + api.DiskStepMiB
	u.apply(b, func(s state) { s[diskMiB] = fmt.Sprint(mib) }, func() (api.Sandbox, error) { return u.c.Resize(u.ctx, b.id, mib) })
	said := strings.Fields(u.shell(b, "busybox stat -f -c '%b %S' /"))
	expect(len(said) == 2 && number(said[0])*number(said[1])>>20 > mib-api.DiskStepMiB/2, "a disk of %d MiB has the blocks %v", mib, said)
}

func (u *user) edit(b *box) {
	order, value, open := u.random.Perm(3), u.fresh(), !u.chance(4)
	set, drop := fmt.Sprint("label", order[0]), fmt.Sprint("label", order[1])
	u.apply(b, func(s state) { s[labels+set], s[labels+drop], s[ingress] = value, "", flagOf(open) }, func() (api.Sandbox, error) {
		return u.c.Edit(u.ctx, b.id, api.EditRequest{Labels: map[string]string{set: value}, RemoveLabels: []string{drop}, IngressEnabled: &open})
	})
}
