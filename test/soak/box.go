//go:build linux

package main

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

// The facts of a sandbox. A name that ends in a slash begins several.
const (
	record   = "record/"
	status   = record + "status"
	shape    = record + "shape"
	diskMiB  = record + "disk_mib"
	egress   = record + "egress"
	ingress  = record + "ingress"
	quota    = record + "bandwidth"
	sshKeys  = record + "ssh_keys"
	labels   = record + "label/"
	envNames = record + "env/"
	networks = record + "network/"

	env = "env" // the value of the variable secretName

	// guest is what a snapshot has.
	guest    = "guest/"
	isBase   = guest + "base"
	files    = guest + "file/"
	memory   = guest + "memory/"
	witness  = memory + "witness"
	serving  = memory + "serving"
	counter  = memory + "counter"
	variable = memory + "variable" // in the interpreter
)

// The facts of an account.
const (
	snapshots  = "snapshot/"
	team       = "network/"
	keys       = "key/"
	templates  = "template/"
	images     = "image/"
	disks      = "disk/"
	topUps     = "top-up/"
	ownQuota   = "quota"
	yes        = "yes"
	secretName = "SECRET"
	birthLabel = "birth"

	running = string(api.StatusRunning)
	paused  = string(api.StatusPaused)
)

// box is a sandbox that has not ended.
type box struct {
	*model
	id, name, ip string
	token        string
	// survived is how many shots had been fired at it when it last answered, and unproven is set until a new VM of its has.
	survived int
	unproven bool
	// inError is set after a resume that was killed. The model has it as paused, since it must be as whole.
	inError bool
	// doomed has a recovery destroy it, since its step may have left it in any state.
	doomed bool
}

func (b *box) String() string { return b.id }

func (b *box) is(want string) bool { return b.now()[status] == want }

func flagOf(on bool) string { return map[bool]string{true: yes}[on] }

func number(text string) int {
	n, _ := strconv.Atoi(text) // absent is zero
	return n
}

func recordOf(sb api.Sandbox) state {
	s := state{
		status: string(sb.Status), shape: sb.Shape, diskMiB: fmt.Sprint(sb.DiskMiB), egress: strings.Join(sb.Egress, " "),
		ingress: flagOf(sb.IngressEnabled), quota: fmt.Sprint(sb.BandwidthQuota), sshKeys: flagOf(len(sb.SSHKeys) > 0),
	}
	s.replace(labels, sb.Labels)
	for _, name := range sb.Envs {
		s[envNames+name] = yes
	}
	for _, id := range sb.Networks {
		s[networks+id] = yes
	}
	return s.under(record)
}

// see holds an answer to the model.
func (u *user) see(b *box, sb api.Sandbox) {
	equal("a sandbox's identity", sb.ID+" "+sb.Name+" "+sb.CreatedBy, b.id+" "+b.name+" "+u.account)
	if b.ip = sb.IP; sb.Status == api.StatusFailed {
		expect(b.may(status, running) && u.mayHaveDied(b), "%s has failed, and no running VM of its was killed: %s", b, sb.StatusReason)
		expect(sb.StatusReason != "", "%s has failed with no reason", b)
		u.forget(b)
		check(errDied)
	}
	excused := b.inError || (b.unproven && u.mayHaveDied(b))
	if b.inError = sb.Status == api.StatusError; b.inError {
		expect(excused, "%s is in error, and no resume of it was killed: %s", b, sb.StatusReason)
		sb.Status = api.StatusPaused
	}
	b.observe(record, recordOf(sb))
}

func (u *user) forget(b *box) {
	u.boxes = slices.DeleteFunc(u.boxes, func(other *box) bool { return other == b })
}

func (u *user) touch(b *box) *box {
	if !slices.Contains(u.touched, b) {
		u.touched = append(u.touched, b)
	}
	return b
}

// birth is a create or a fork that has not been acknowledged. Its sandboxes have a label in common.
type birth struct {
	count int
	state state
}

// bear makes a call that should give count sandboxes in a state, which must have a fresh birthLabel.
func (u *user) bear(count int, s state, call func() []api.Sandbox) (born []*box) {
	u.birth, u.startsVMs = &birth{count, s}, true
	made := call()
	equal("the number of new sandboxes", len(made), count)
	born = u.adopt(made)
	for i, b := range born {
		u.see(b, made[i])
		u.audit(b)
	}
	return born
}

func (u *user) adopt(made []api.Sandbox) (born []*box) {
	for _, sb := range made {
		u.soak.shots.know(sb.ID)
		born = append(born, u.touch(&box{model: newModel(sb.ID, maps.Clone(u.birth.state)), id: sb.ID, name: sb.Name, unproven: true}))
	}
	u.boxes, u.birth = append(u.boxes, born...), nil
	return born
}

// settleBirth finds all of the sandboxes of a birth that was cut off, or none.
func (u *user) settleBirth() {
	if u.birth == nil {
		return
	}
	made := must(u.c.List(u.ctx, client.ListOptions{Labels: map[string]string{birthLabel: u.birth.state[labels+birthLabel]}}))
	made = slices.DeleteFunc(made, func(sb api.Sandbox) bool { return sb.Status.Ended() && sb.RunningAt == nil && sb.PausedAt == nil })
	expect(len(made) == 0 || len(made) == u.birth.count, "a call for %d sandboxes has left %+v", u.birth.count, made)
	u.adopt(made)
}
