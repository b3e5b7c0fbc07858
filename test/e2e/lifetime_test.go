//go:build linux

package e2e

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// All that takes real minutes is here, so that they pass once.
func TestAsTimePasses(t *testing.T) {
	t.Parallel()
	s, ctx := ownServer(t, "--pool-max", "0"), t.Context()
	with := func(lifetime api.Lifetime) box { return createOn(t, s, api.CreateRequest{Lifetime: lifetime}) }
	const trap = "(trap 'echo TERM at $(date +%s) >/dev/console' TERM; while :; do sleep 999 & wait; done) >/dev/null 2>&1 &"

	warned, unwarned := with(api.Lifetime{TimeoutMinutes: 2, SigtermBeforeExpiry: true}), with(api.Lifetime{TimeoutMinutes: 2})
	extended, pausedThrough := with(api.Lifetime{TimeoutMinutes: 2, SigtermBeforeExpiry: true}), with(api.Lifetime{TimeoutMinutes: 2})
	equal(t, "expires_at", warned.ExpiresAt.Sub(warned.CreatedAt.Time), 2*time.Minute)
	pausedThrough.pause()
	for _, b := range []box{warned, unwarned, extended} {
		b.sh(trap)
	}
	_, err := s.Client.Edit(ctx, extended.ID, api.EditRequest{TimeoutMinutes: new(30)})
	check(t, err)
	sleeper := with(api.Lifetime{})
	snap := sleeper.snapshot(api.SnapshotRequest{})
	sleeper.pause()
	slept := time.Now()
	idle, busy := newWitness(with(api.Lifetime{AutoPauseAfterSeconds: 60})), with(api.Lifetime{AutoPauseAfterSeconds: 60})

	s.Kill() // none of it is only in the daemon's memory
	check(t, s.Start())
	stream := busy.start(script("sleep 999"))
	used := time.Now()
	idle.testify()
	createOn(t, s, api.CreateRequest{SnapshotID: snap.ID}).destroy() // and so another waits in the pool

	paused := idle.await(api.StatusPaused)
	contains(t, "reason", paused.StatusReason, "idle for 60 s")
	equal(t, "it had its whole minute", paused.PausedAt.Sub(used) >= time.Minute, true)
	idle.resume()
	idle.testify()

	time.Sleep(time.Until(slept.Add(time.Minute)))
	sleeper.fork(api.ForkRequest{})[0].hasTheTime()
	sleeper.resume()
	sleeper.hasTheTime()

	for _, b := range []box{warned, unwarned, pausedThrough} {
		ended := b.await(api.StatusDestroyed)
		contains(t, "reason", ended.StatusReason, "timeout of 2 minutes")
		equal(t, "it had all its time", ended.DestroyedAt.Before(b.ExpiresAt.Time), false)
		b.isTrue()
	}
	var at int64
	console := warned.logs().Console
	if _, err := fmt.Sscanf(console, "TERM at %d", &at); err != nil || at < warned.ExpiresAt.Unix()-62 || console != fmt.Sprintf("TERM at %d\n", at) {
		t.Errorf("the console of one that expired at %d: %q", warned.ExpiresAt.Unix(), console)
	}
	equal(t, "the others' consoles", unwarned.logs().Console+extended.logs().Console, "")
	equal(t, "the extended one", extended.isTrue(), api.StatusRunning)
	equal(t, "the busy one", history(t, s, busy.ID), "creating,running")
	stream.cancel()
	createOn(t, s, api.CreateRequest{SnapshotID: snap.ID}).hasTheTime()
}

func TestRunsSandboxGoesAfterItsClientIsKilled(t *testing.T) {
	t.Parallel()
	killed := newCLI(t, "run", "--name", "orphan", "--", "sh", "-c", "echo up; sleep 999").start()
	// This one is silent for longer than an orphan lasts.
	patient := newCLI(t, "run", "--", "sh", "-c", "sleep 15; echo done").start()
	killed.stdout.await(t, "up")
	check(t, killed.Process.Signal(syscall.SIGKILL))
	killed.wait()
	orphan := box{decode[api.Sandbox](t, mayfly(t, "sandbox", "get", "orphan", "--json").ok(t)), t, srv}
	contains(t, "reason", orphan.await(api.StatusDestroyed).StatusReason, "idle")
	orphan.isTrue()
	equal(t, "the other", patient.wait().ok(t), "done")
}

func TestEdit(t *testing.T) {
	b := createOn(t, srv, api.CreateRequest{Labels: map[string]string{"a": "1", "b": "2"}})
	for _, c := range []struct{ body, want string }{
		{`{}`, "map[a:1 b:2] {0 false 0 0} false"},
		{`{"labels":{"b":"3","c":"4"},"remove_labels":["a"],"ingress_enabled":false}`, "map[b:3 c:4] {0 false 0 0} false"},
		{`{"timeout_minutes":9,"sigterm_before_expiry":true,"auto_pause_after_seconds":600}`, "map[b:3 c:4] {9 true 600 0} true"},
		{`{"auto_pause_after_seconds":70,"disable_auto_pause":true,"destroy_after_idle_seconds":900}`, "map[b:3 c:4] {9 true 0 900} true"},
		{`{"labels":{"d":"refused with the rest"},"timeout_minutes":1}`, "map[b:3 c:4] {9 true 0 900} true"},
		{`{"disable_timeout":true,"destroy_after_idle_seconds":0}`, "map[b:3 c:4] {0 false 0 0} false"},
	} {
		send(t, srv, "PATCH", b.path(""), c.body)
		now := b.refresh()
		equal(t, c.body, fmt.Sprint(now.Labels, now.Lifetime, now.ExpiresAt != nil), c.want)
	}
	many := map[string]string{}
	for i := range api.MaxLabels - 1 {
		many[fmt.Sprint(i)] = ""
	}
	_, err := srv.Client.Edit(t.Context(), b.ID, api.EditRequest{Labels: many})
	contains(t, "too many once merged", refused(t, err, api.ReasonInvalid).Message, "101 labels")
	b.destroy()
	_, err = srv.Client.Edit(t.Context(), b.ID, api.EditRequest{TimeoutMinutes: new(5)})
	refused(t, err, api.ReasonConflict)
}

func TestLogsOutlastPausesRestartsAndDeath(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	b := createOn(t, s, api.CreateRequest{})
	b.sh("echo one >/dev/console")
	equal(t, "the console", b.logs().Console, "one\n")
	s.Kill()
	check(t, s.Start("--pool-max", "0"))
	b.sh(`printf 'two \033[2J\377\n' >/dev/console`)
	b.pause()
	equal(t, "while paused", b.logs().Console, "one\ntwo \x1b[2J\uFFFD\n")
	b.resume()
	_, _ = s.Client.Exec(t.Context(), b.ID, script("echo 1 >/proc/sys/kernel/sysrq; echo c >/proc/sysrq-trigger"))
	b.await(api.StatusFailed)
	contains(t, "after its death", newCLI(t, "sandbox", "logs", b.Name).local(s).run().ok(t),
		"console:\n  one\n  two \\x1b[2J", "Kernel panic", "failed: the guest's kernel panicked: sysrq triggered crash")

	noisy := createOn(t, s, api.CreateRequest{})
	noisy.sh("seq 15000 >/dev/console")
	noisy.destroy()
	console := noisy.logs().Console
	equal(t, "the end of a long console", len(console) <= api.MaxLogBytes && console[len(console)-12:] == "14999\n15000\n", true)
}

func TestLifecycleVerbs(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	run := func(args ...string) outcome { return newCLI(t, args...).local(s).run() }
	sb := func(args ...string) string { return run(append([]string{"sandbox"}, args...)...).ok(t) }
	id := sb("create", "--name", "work", "--timeout-minutes", "30", "--sigterm-before-expiry", "--auto-pause", "10m")
	contains(t, "get", sb("get", "work"), "10m0s idle", "expires")
	sb("exec", "work", "--", "sh", "-c", "echo one >/file")
	snap := sb("snapshot", "create", "work", "--name", "ready")
	contains(t, "snapshot list", sb("snapshot", "list", "work"), snap, "ready", "full", "MiB")
	contains(t, "snapshot get", sb("snapshot", "get", "ready"), id)
	equal(t, "run", run("run", "--snapshot", "ready", "--", "cat", "/file").ok(t), "one")
	sb("exec", "work", "--", "rm", "/file")
	equal(t, "rollback", sb("rollback", "work", "ready"), id)
	equal(t, "resize", decode[api.Sandbox](t, sb("resize", "work", "--disk-mib", "20480", "--json")).DiskMiB, 20480)
	edited := decode[api.Sandbox](t, sb("edit", "work", "--auto-pause", "off", "--timeout-minutes", "60", "-l", "a=b", "--json"))
	equal(t, "edit", fmt.Sprint(edited.Lifetime, edited.Labels), "{60 true 0 0} map[a:b]")
	equal(t, "pause", sb("pause", "work"), id)
	contains(t, "df", run("system", "df").ok(t), "paused", "work", id, "snapshot", "ready", "image", "base", "free")
	forks := decode[[]api.Sandbox](t, sb("fork", "work", "--count", "2", "--paused", "--timeout-minutes", "0", "--json"))
	equal(t, "fork", fmt.Sprint(len(forks), forks[1].Status, forks[1].Lifetime), "2paused{0 false 0 0}")
	equal(t, "a single fork", sb("exec", sb("fork", "work"), "--", "cat", "/file"), "one")
	equal(t, "resume", sb("resume", "work"), id)
	equal(t, "snapshot rm", sb("snapshot", "rm", "--force", "ready", "never-was"), snap)

	run("sandbox", "fork", "work", "--count", "0").failed(t, 1, "between 1 and 256")
	run("sandbox", "edit", "work").failed(t, 1, "what to change")
	run("sandbox", "create", "--auto-pause", "5s").failed(t, 1, "from 60s to 24h")
	run("sandbox", "create", "--snapshot", "ready").failed(t, 1, `no snapshot has the id or name "ready"`)
	run("sandbox", "snapshot", "create", "work", "--type", "memory").failed(t, 1, "full, disk")
	run("sandbox", "self", "pause").failed(t, 1, "only inside a sandbox")
}
