//go:build linux

package main

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

func isWrong(step func()) bool { return errors.Is(attempt(step), errWrong) }

func cutOff() { check(io.ErrUnexpectedEOF) }

func TestWhatWasAcknowledgedMustBeThere(t *testing.T) {
	m := newModel("a sandbox", state{files + "a": "old"})
	m.set(files+"a", "new", func() {})
	for name, seen := range map[string]state{"stale": {"a": "old"}, "lost": {}, "altered": {"a": "odd"}, "extra": {"a": "new", "b": "x"}} {
		if !isWrong(func() { m.observe(files, seen) }) {
			t.Errorf("a %s file passed", name)
		}
	}
	if err := attempt(func() { m.observe(files, state{"a": "new"}) }); err != nil {
		t.Error(err)
	}
}

func TestACallThatWasCutOffHappenedWholeOrNotAtAll(t *testing.T) {
	for _, c := range []struct {
		file, count string
		legal       bool
	}{{"now", "9", true}, {"then", "2", true}, {"then", "9", false}, {"now", "2", false}, {"other", "9", false}} {
		m := newModel("a sandbox", state{files + "a": "now", counter: "9"})
		_ = attempt(func() { m.change(func(s state) { s[files+"a"], s[counter] = "then", "2" }, cutOff) })
		if wrong := isWrong(func() { m.observe(files, state{"a": c.file}); m.observeOne(counter, c.count); m.now() }); wrong == c.legal {
			t.Errorf("%+v: found wrong: %v", c, wrong)
		}
	}
}

func TestOnlyAKillExcusesAFailure(t *testing.T) {
	lost, gone := api.Errorf(api.ReasonGuestUnreachable, "lost"), api.Errorf(api.ReasonNotFound, "gone")
	killDaemon := func(u *user) { u.life.killed.Store(true) }
	shoot := func(id string) func(*user) { return func(u *user) { u.soak.shots.at[id]++ } }
	stray := func(ago time.Duration, startsVMs bool) func(*user) {
		return func(u *user) { u.soak.shots.strays, u.startsVMs = []time.Time{u.began.Add(-ago)}, startsVMs }
	}
	for _, c := range []struct {
		name    string
		kill    func(*user)
		err     error
		excused bool
	}{
		{"a broken connection", func(*user) {}, io.EOF, false},
		{"that, from a killed daemon", killDaemon, io.EOF, true},
		{"an error that a daemon gave before it was killed", killDaemon, lost, false},
		{"a wrong answer, at any kill", func(u *user) { killDaemon(u); shoot("ours")(u) }, errWrong, false},
		{"the loss of a sandbox that was killed", shoot("ours"), lost, true},
		{"the loss of its record", shoot("ours"), gone, false},
		{"the loss of one that has answered since", func(u *user) { shoot("ours")(u); u.touched[0].survived = 1 }, lost, false},
		{"a loss, when another was killed", shoot("theirs"), lost, false},
		{"a loss, when a pooled VM was", stray(0, false), lost, false},
		{"that, in a create", stray(0, true), lost, true},
		{"that, in a create a minute later", stray(time.Minute, true), lost, false},
	} {
		u := &user{soak: &soak{shots: newShots()}, turn: turn{began: time.Now(), life: &life{}, touched: []*box{{id: "ours"}}}}
		if c.kill(u); u.excuses(c.err) != c.excused {
			t.Errorf("%s: excused: %v", c.name, !c.excused)
		}
	}
}

func TestASandboxFailsOnlyIfItWasRunningAndKilled(t *testing.T) {
	for _, c := range []struct {
		status string
		shots  int
		want   error
	}{{running, 1, errDied}, {running, 0, errWrong}, {paused, 1, errWrong}} {
		u := &user{soak: &soak{shots: newShots()}, turn: turn{ctx: context.Background()}}
		u.soak.shots.at["sb"] = c.shots
		b := &box{model: newModel("sb", state{status: c.status}), id: "sb"}
		if err := attempt(func() { u.see(b, api.Sandbox{ID: "sb", Status: api.StatusFailed, StatusReason: "killed"}) }); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestOnlyAKillExcusesALoggedError(t *testing.T) {
	const line = `time=2027-01-02T03:04:05.678Z level=ERROR msg="cannot put every sandbox's network rules in force" error="add tc's hooks (sch_ingress): no such device"`
	then := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	if err := complaints(line, []time.Time{then}); err != nil {
		t.Error(err)
	}
	if complaints(line, []time.Time{then.Add(-time.Minute)}) == nil || complaints(`level=ERROR msg="cannot trim the image cache"`, []time.Time{then}) == nil {
		t.Error("an error that no kill explains passed")
	}
}
