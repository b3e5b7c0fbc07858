//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

const (
	stepPatience   = 5 * time.Minute
	costlyPatience = 12 * time.Minute
	storyLength    = 12
)

// errDied ends a step whose sandbox has turned out to be one that was killed.
var errDied = errors.New("its sandbox was killed")

// user is one client. It has an account to itself, so it knows all that should be there.
type user struct {
	soak          *soak
	account, key  string
	random        *rand.Rand
	index, serial int
	story         []string

	boxes []*box
	// owned has its snapshots, network, keys, templates, images, disks, top-ups and quota.
	owned     *model
	snapshots map[string]state // the sandbox's, by the snapshot's name
	birth     *birth

	turn
}

// turn is what lasts for one step, with its recovery.
type turn struct {
	ctx         context.Context
	life        *life
	c, operator *client.Client
	touched     []*box
	began       time.Time
	// startsVMs is set by a step that needs a VM that no client knows of yet, and needsAll by one that needs every VM.
	startsVMs, needsAll bool
	// debugging is set while the judge may have made a sandbox that the model lacks.
	debugging bool
}

func newUser(s *soak, index int) *user {
	u := &user{soak: s, index: index, random: rand.New(rand.NewPCG(*seed, uint64(index+1)))}
	u.begin()
	return u
}

// begin takes a new account. After a fault that leaves the old one empty, since its model is then of no use.
func (u *user) begin() {
	d := &u.soak.daemon
	d.truce.RLock()
	defer d.truce.RUnlock()
	if u.account != "" {
		empty(u.soak.ctx, d.Client.As(u.account))
	}
	u.account, u.boxes, u.snapshots, u.birth = fmt.Sprint("client-", u.index, ".", u.serial), nil, map[string]state{}, nil
	u.serial++
	operator := must(client.NewWithTransport(d.life.url, u.soak.adminKey, counting{u.soak.tally, d.life.transport}))
	made := must(operator.CreateAccount(u.soak.ctx, api.AccountRequest{ID: u.account}))
	u.key, u.owned = made.Key.Secret, newModel(u.account, state{keys + made.Key.Name: yes})
}

func (u *user) connect(ctx context.Context) {
	u.ctx, u.life = ctx, u.soak.daemon.current()
	u.c, u.operator = u.with(u.key), u.with(u.soak.adminKey)
}

func (u *user) transport() http.RoundTripper { return counting{u.soak.tally, u.life.transport} }

func (u *user) with(key string) *client.Client {
	return must(client.NewWithTransport(u.life.url, key, u.transport()))
}

func (u *user) fetch(path, key string) string { return get(u.ctx, u.transport(), u.life.url+path, key) }

// fresh returns a word that this client has not used.
func (u *user) fresh() string {
	u.serial++
	return fmt.Sprintf("w%d-%06x", u.serial, u.random.Uint32()>>8)
}

func (u *user) chance(oneIn int) bool { return u.random.IntN(oneIn) == 0 }

func pick[T any](u *user, among []T) T { return among[u.random.IntN(len(among))] }

func (u *user) work(round context.Context) {
	for sleep(round, time.Duration(u.random.Int64N(int64(*think)))) {
		if end, _ := round.Deadline(); !*slice && time.Until(end) > *duration/60 && u.soak.costly.TryLock() {
			costly := u.soak.tally.neediest(u.soak.costlySteps)
			began := time.Now()
			outcome := map[bool]string{false: "took", true: "was cut off, and settled in"}[u.perform(costly)]
			note("%s %s %v", costly.name, outcome, time.Since(began).Round(time.Second))
			u.soak.costly.Unlock()
		} else {
			u.perform(u.draw())
		}
	}
}

// perform takes a step. If a kill cuts that off, it reads what has become of everything.
func (u *user) perform(s step) (cutOff bool) {
	if u.soak.ctx.Err() != nil {
		return false
	}
	patience := stepPatience
	if s.weight == 0 {
		patience = costlyPatience
	}
	ctx, cancel := context.WithTimeout(u.soak.ctx, patience)
	defer cancel()
	u.turn = turn{began: time.Now()}
	try := func(name string, run func(*user)) error {
		began := time.Now()
		err := attempt(func() { u.connect(ctx); run(u) })
		line := fmt.Sprintf("%s %s %v took %v: %v", began.Format("15:04:05.000"), name, u.touched, time.Since(began).Round(time.Millisecond), err)
		u.story = append(u.story[max(0, len(u.story)-storyLength):], line)
		return err
	}
	err := try(s.name, s.run)
	succeeded := err == nil
	for err != nil && ctx.Err() == nil && u.excuses(err) {
		sleep(ctx, 200*time.Millisecond)
		err = try("recovery", (*user).recover)
	}
	if err == nil {
		u.soak.tally.step(s.name, succeeded)
	} else if u.soak.ctx.Err() == nil {
		u.soak.report(fmt.Errorf("%s, in the step %q: %w (%s)", u.account, s.name, err, api.ReasonOf(err)), u.story)
		if err := attempt(u.begin); err != nil {
			u.soak.fail(err)
		}
	}
	return err == nil && !succeeded
}

// lossReasons are what a call may answer when a VM that it needs is killed. One with none has broken off.
var lossReasons = []api.Reason{"", api.ReasonConflict, api.ReasonGuestUnreachable}

// excuses reports whether a kill explains a failure.
func (u *user) excuses(err error) bool {
	switch reason := api.ReasonOf(err); {
	case errors.Is(err, errWrong):
		return false
	case errors.Is(err, errDied), reason == "" && u.life.killed.Load():
		return true
	default:
		shots, _ := u.soak.shots.since(u.began)
		hit := u.metStray() || slices.ContainsFunc(u.touched, u.mayHaveDied) || (u.needsAll && shots > 0)
		// Only a VM that dies as it starts, or as it is saved, has no better reason.
		return hit && (slices.Contains(lossReasons, reason) || (reason == api.ReasonInternal && (u.startsVMs || u.needsAll)))
	}
}

func (u *user) metStray() bool {
	_, strays := u.soak.shots.since(u.began)
	return u.startsVMs && strays > 0
}

// mayHaveDied reports whether a sandbox's monitor has been killed since it last answered.
func (u *user) mayHaveDied(b *box) bool {
	return u.soak.shots.count(b.id) > b.survived || (b.unproven && u.metStray())
}
