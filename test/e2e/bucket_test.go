//go:build linux

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestClustersBucketServesOneMachineToo(t *testing.T) {
	c, s := emptyCluster(t), idleServer(t)
	check(t, c.GiveKeys(s))
	flags := []string{"--bucket", c.BucketURL, testbed.ShareBucket, "--pool-min", "0"}
	check(t, s.Start(flags...))
	paused, running := newWitness(createOn(t, s, api.CreateRequest{Shape: small})), newWitness(createOn(t, s, api.CreateRequest{Shape: small}))
	for _, w := range []*witness{paused, running} {
		w.pause()
		w.awaitDurable()
	}
	asPaused := *running
	running.resume()
	running.testify()

	t.Log("the machine goes down, and loses all its snapshots and images")
	check(t, s.Halt())
	for _, dir := range []string{"snapshots", "assets"} {
		check(t, os.RemoveAll(filepath.Join(s.DataDir(), dir)))
	}
	check(t, s.Launch(flags...))
	contains(t, "the one that was running", running.await(api.StatusError).StatusReason, "a resume takes it back")
	for _, w := range []*witness{paused, &asPaused} {
		w.resume()
		w.testify()
	}

	t.Log("a VM that is killed can go back too")
	asPaused = *paused
	paused.pause()
	paused.awaitDurable()
	paused.resume()
	pid, _, err := s.MonitorOf(paused.ID)
	check(t, cmp.Or(err, syscall.Kill(pid, syscall.SIGKILL)))
	paused.await(api.StatusError)
	asPaused.resume()
	asPaused.testify()

	t.Log("records that know nothing of the bucket are not let empty it")
	newCLI(t, "serve", "--data-dir", t.TempDir(), "--keys-dir", s.DataDir(), "--listen", "127.0.0.1:0", "--database", c.DatabaseURL, "--bucket", c.BucketURL).env(c.Env()...).run().failed(t, 1, "--take-over-bucket")
}

func TestClusterTakesOverOneMachineWhole(t *testing.T) {
	c, ctx := emptyCluster(t), t.Context()
	s := must(testbed.NewServer(srv))(t)
	check(t, c.GiveKeys(s))
	check(t, s.Start("--pool-min", "0"))
	made := must(s.Client.CreateAccount(ctx, api.AccountRequest{ID: "ann"}))(t)
	must(s.Client.TopUp(ctx, "ann", api.TopUp{Amount: 7 * api.Credit}))(t)
	template, log := build(t, s, api.TemplateRequest{Name: "app", Base: "base", Dockerfile: "RUN echo built >/built"})
	equal(t, "the build: "+log, template.Status, api.TemplateReady)
	request := api.CreateRequest{Shape: small, Envs: map[string]string{"SECRET": "kept through it"}, Labels: map[string]string{"run": "1"}}
	running, paused, ended := newWitness(createOn(t, s, request)), newWitness(createOn(t, s, request)), createOn(t, s, request)
	snap, asSaved := paused.snapshot(api.SnapshotRequest{}), *paused
	paused.pause()
	ended.destroy()

	migrate := func() outcome {
		return newCLI(t, "admin", "migrate", "--data-dir", s.DataDir(), "--database", c.DatabaseURL, "--bucket", c.BucketURL, testbed.ShareBucket).env(c.Env()...).run()
	}
	migrate().failed(t, 1, "already using")
	check(t, s.Stop())
	contains(t, "what it said", migrate().ok(t), "2 accounts, 3 sandboxes, 1 snapshots and 1 templates")
	migrate().failed(t, 1, "has Mayfly's records already")
	mayfly(t, "serve", "--data-dir", s.DataDir()).failed(t, 1, "--database")

	t.Log("a new machine has it all from the bucket")
	replica := must(testbed.NewServer(nil))(t)
	check(t, c.GiveKeys(replica))
	check(t, os.WriteFile(filepath.Join(replica.DataDir(), "admin.key"), []byte(s.Key), 0o600))
	check(t, c.Adopt(replica))
	c.addHost("new")
	running.box, paused.box, asSaved.box = running.through(replica), paused.through(replica), asSaved.through(replica)
	running.await(api.StatusRunning)
	running.testify()
	asSaved.as(c.create("", api.CreateRequest{SnapshotID: snap.ID}).Sandbox).testify()
	equal(t, "the template", c.create("", api.CreateRequest{Rootfs: "app"}).sh("cat /built"), "built")
	equal(t, "the ended one", ended.through(replica).refresh().Status, api.StatusDestroyed)
	equal(t, "ann's key and ledger", must(replica.WithKey(made.Key.Secret).Client.Ledger(ctx, "", client.Part{}))(t).Data[0].Amount, 7*api.Credit)

	t.Log("and the old one joins as it is")
	check(t, must(c.NewHost("old", s, "--pool-min", "0"))(t).Start())
	paused.resumeOn("old")
	paused.testify()
	equal(t, "its env", paused.sh("echo $SECRET"), "kept through it")
}

func TestClusterRefusesMistakes(t *testing.T) {
	t.Parallel()
	c := emptyCluster(t)
	replica := must(c.AddReplica())(t)
	_, err := replica.Client.Create(t.Context(), api.CreateRequest{Shape: small})
	contains(t, "a create with no host", refused(t, err, api.ReasonNoCapacity).Message, "mayfly host")
	run := func(args ...string) outcome {
		return newCLI(t, append(args, "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0")...).env(c.Env()...).run()
	}
	run("host").failed(t, 1, "--join")
	run("host", "--join", replica.URL, "--token", "mfj_wrong").failed(t, 1, "token is wrong")
	run("host", "--join", srv.URL, "--token", c.Token()).failed(t, 1, "is not a cluster's server")
	run("host", "--join", replica.URL, "--token", c.Token(), "--label", "a b=c").failed(t, 1, "label")
	mayfly(t, "host", "--join", replica.URL, "--token", c.Token(), "--data-dir", srv.DataDir()).failed(t, 1, "admin migrate")

	stray := must(testbed.NewServer(nil))(t)
	check(t, c.GiveKeys(stray))
	stray.Key = "mf_" + strings.Repeat("x", 32)
	check(t, os.WriteFile(filepath.Join(stray.DataDir(), "admin.key"), []byte(stray.Key), 0o600))
	check(t, c.Adopt(stray))
	contains(t, "a replica with another admin.key", stray.Log(), "--replace-admin-key")
	must(replica.Client.Whoami(t.Context()))(t)
	c.Flags = append(c.Flags, "--replace-admin-key")
	check(t, cmp.Or(stray.Stop(), c.Relaunch(stray)))
	refused(t, errorOf(replica.Client.Whoami(t.Context())), api.ReasonUnauthorized)
	check(t, cmp.Or(replica.Stop(), c.Relaunch(replica)))

	run("serve", "--database", c.DatabaseURL).failed(t, 1, "needs --bucket")
	run("serve", "--host-timeout", "1m").failed(t, 1, "--database")
	serve := func(database, bucket string, more ...string) outcome {
		return run(append([]string{"serve", "--database", database, "--bucket", bucket}, more...)...)
	}
	serve(c.DatabaseURL, c.BucketURL, "--pool-min", "1").failed(t, 1, "runs no VMs")
	serve(c.DatabaseURL, c.BucketURL).failed(t, 1, "secret.key is missing")
	bad := serve("postgres://ann:hunter2@[", c.BucketURL)
	bad.failed(t, 1, "not a PostgreSQL URL")
	equal(t, "it shows the password", strings.Contains(bad.stderr, "hunter2"), false)
	keys := t.TempDir()
	check(t, os.WriteFile(filepath.Join(keys, "secret.key"), []byte(strings.Repeat("x", 32)), 0o600))
	serve(c.DatabaseURL, c.BucketURL, "--keys-dir", keys).failed(t, 1, "is not this cluster's")
	serve(c.Postgres.URL("absent"), c.BucketURL, "--keys-dir", keys+"/new").failed(t, 1, `"absent" does not exist`)
	serve(c.DatabaseURL, strings.Replace(c.BucketURL, "/shared", "/other", 1), "--keys-dir", replica.DataDir()).failed(t, 1, "not the bucket")
}
