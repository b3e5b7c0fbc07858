//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// witnessScript counts, in its memory, the words that it is given.
const witnessScript = `n=0; while read -r word; do n=$((n+1)); echo "$word $n"; done`

// audit reads all that a sandbox should have kept.
func (u *user) audit(b *box) {
	u.see(u.touch(b), must(u.c.Get(u.ctx, b.id)))
	if b.may(status, paused) {
		b.unproven, b.survived = false, u.soak.shots.count(b.id)
		return
	}
	u.askWitness(b)
	u.readFiles(b)
	if len(b.legal) > 1 {
		u.readVariable(b)
	}
	said := u.shell(b, `read -r name </proc/sys/kernel/hostname; echo "$name $`+secretName+`"`)
	equal("the hostname and the environment of "+b.id, said, b.name+" "+b.now()[env])
	b.unproven = false
}

// askWitness starts one if the sandbox has rightly none.
func (u *user) askWitness(b *box) {
	shots := u.soak.shots.count(b.id)
	var process api.Process
	var secret string
	for _, p := range must(u.c.Processes(u.ctx, b.id)) {
		if len(p.Args) == 3 && p.Args[1] == witnessScript && p.State == api.ProcessRunning {
			process, secret = p, p.Args[2]
		}
	}
	if b.observeOne(witness, secret); secret == "" {
		secret = u.fresh()
		b.set(witness, secret, func() {
			process = must(u.c.StartProcess(u.ctx, b.id, api.ProcessRequest{Cmd: "sh", Args: []string{"-c", witnessScript, secret}}))
		})
	}
	word := u.fresh()
	b.change(func(s state) { s[counter] = fmt.Sprint(number(s[counter]) + 1) }, func() {
		check(u.c.WriteProcess(u.ctx, b.id, process.ID, []byte(word+"\n")))
	})
	var said, count string
	answered := errors.New("answered")
	last, err := u.c.FollowProcess(u.ctx, b.id, process.ID, process.Output.NewestSeq, func(frame api.ProcessFrame) error {
		said += string(frame.Data)
		_, rest, _ := strings.Cut(said, word+" ")
		var whole bool
		if count, _, whole = strings.Cut(rest, "\n"); whole {
			return answered
		}
		return nil
	})
	if expect(err != nil, "the witness of %s has exited: %+v, after %q", b, last, said); !errors.Is(err, answered) {
		check(err)
	}
	b.observeOne(counter, count)
	b.survived = shots
}

// recover settles whatever a step that was cut off has left in doubt.
func (u *user) recover() {
	u.settleBirth()
	for _, b := range slices.Clone(u.boxes) {
		if b.doomed {
			u.destroy(b)
		}
	}
	u.auditAccount()
	for _, b := range u.touched {
		if !slices.Contains(u.boxes, b) {
			continue
		}
		if u.audit(b); b.inError {
			u.resume(b, false)
		}
	}
}

// auditAll resumes what is paused, since only that shows it to be whole.
func (u *user) auditAll() {
	u.auditAccount()
	for _, b := range slices.Clone(u.boxes) {
		if u.audit(b); b.is(paused) {
			u.resume(b, false)
		}
	}
}

// auditAccount requires each list to have what was acknowledged, and no more.
func (u *user) auditAccount() {
	var live []api.Sandbox
	await(u.ctx, "the judge's sandboxes to end", func() bool {
		live = liveOf(u.ctx, u.c)
		return !slices.ContainsFunc(live, func(sb api.Sandbox) bool { return sb.Labels[judgeLabel] != "" })
	})
	for _, b := range u.boxes {
		if at := slices.IndexFunc(live, func(sb api.Sandbox) bool { return sb.ID == b.id }); at >= 0 {
			u.see(b, live[at])
			live = slices.Delete(live, at, at+1)
		} else {
			u.see(b, must(u.c.Get(u.ctx, b.id)))
			expect(false, "%s has not ended, and is not listed", b)
		}
	}
	for _, sb := range live {
		expect(u.debugging, "the account has a sandbox that it should not: %+v", sb)
		must(u.c.Destroy(u.ctx, sb.ID))
	}
	u.owned.observe(snapshots, factsOf(must(u.c.Snapshots(u.ctx, "")), func(s api.Snapshot) (string, string) { return s.Name, string(s.Status) }))
	u.owned.observe(team, factsOf(must(u.c.Networks(u.ctx)), func(n api.Network) (string, string) { return n.Name, yes }))
	u.owned.observe(keys, factsOf(must(u.c.Keys(u.ctx)), func(k api.Key) (string, string) { return k.Name, flagOf(k.RevokedAt == nil) }))
	u.owned.observe(disks, factsOf(must(u.c.Disks(u.ctx)), func(d api.Disk) (string, string) { return d.Name, yes }))
	u.auditTemplates()
	u.owned.observe(images, factsOf(must(u.c.Images(u.ctx)), func(i api.Image) (string, string) { return i.Name, yes }))
	u.owned.observeOne(ownQuota, strings.TrimPrefix(fmt.Sprint(must(u.c.Account(u.ctx)).OwnQuotas[api.QuotaSandboxes]), "0"))
	if len(u.owned.legal) > 1 {
		u.readLedger()
	}
}

func factsOf[T any](items []T, fact func(T) (name, value string)) state {
	s := state{}
	for _, item := range items {
		name, value := fact(item)
		_, repeated := s[name]
		expect(!repeated, "%s is listed twice", name)
		s[name] = value
	}
	return s
}

func liveOf(ctx context.Context, c *client.Client) []api.Sandbox {
	return must(c.List(ctx, client.ListOptions{Statuses: slices.DeleteFunc(api.Statuses(), api.Status.Ended)}))
}

// clear deletes all that takes room. Its sandboxes may have been killed, but a destroy must work even so.
func (u *user) clear() {
	for len(u.boxes) > 0 {
		u.destroy(u.boxes[0])
	}
	u.auditAccount()
	empty(u.ctx, u.c)
	u.owned.change(func(s state) {
		for _, prefix := range []string{snapshots, team, templates, images, disks} {
			s.replace(prefix, nil)
		}
	}, func() {})
	u.auditAccount()
}

func empty(ctx context.Context, c *client.Client) {
	for _, sb := range liveOf(ctx, c) {
		must(c.Destroy(ctx, sb.ID))
	}
	for _, snapshot := range must(c.Snapshots(ctx, "")) {
		must(c.DeleteSnapshot(ctx, snapshot.ID))
	}
	for _, network := range must(c.Networks(ctx)) {
		check(c.DeleteNetwork(ctx, network.ID))
	}
	for _, template := range must(c.Templates(ctx)) {
		check(c.DeleteTemplate(ctx, template.ID))
	}
	for _, image := range must(c.Images(ctx)) {
		check(c.DeleteImage(ctx, image.Name))
	}
	for _, disk := range must(c.Disks(ctx)) {
		check(c.DeleteDisk(ctx, disk.ID))
	}
}
