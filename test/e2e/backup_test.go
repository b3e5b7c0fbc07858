//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), ownServer(t, "--pool-max", "0")
	configure(t, s, api.SettingsEdit{Billing: new(true)})
	_, ann := newAccount(t, s, api.AccountRequest{ID: "ann", Quotas: api.Quotas{api.QuotaSandboxes: 9}})
	running := newWitness(createOn(t, ann, api.CreateRequest{Envs: map[string]string{"TOKEN": "sealed away"}}))
	running.testify()
	snap, then := running.snapshot(api.SnapshotRequest{}), *running
	paused := running.forks(api.ForkRequest{})[0]
	paused.testify()
	paused.pause()
	ledger := ledgerOf(t, ann, "")

	file := filepath.Join(s.Dir, "backup.tar.zst")
	contains(t, "backup", newCLI(t, "admin", "backup", file).local(s).run().ok(t), "keep it private")
	equal(t, "its mode", must(os.Stat(file))(t).Mode(), 0o600)
	saved := *running
	running.testify() // it has run on
	equal(t, "its history", history(t, s, running.ID), "creating,running")
	eventually(t, "what was saved for the backup to go", func() bool { return len(running.savedStates()) == 2 })
	newCLI(t, "admin", "restore", file).local(s).run().failed(t, 1, "is not empty")

	restore := func(file string) (restored, asAnn *testbed.Server) {
		restored = must(testbed.NewServer(nil))(t)
		t.Cleanup(func() { check(t, restored.Close()) })
		whole := must(os.ReadFile(file))(t)
		check(t, os.WriteFile(file+".cut", whole[:min(len(whole)/2, 4<<20)], 0o600))
		newCLI(t, "admin", "restore", file+".cut").local(restored).run().failed(t, 1, "cannot restore")
		newCLI(t, "admin", "restore", file).local(restored).run().ok(t)
		check(t, restored.Start("--pool-max", "0"))
		return restored, restored.WithKey(ann.Key)
	}
	if full {
		newCLI(t, "admin", "backup", file+".tar", "--skip-running").local(s).run().ok(t)
		_, asAnn := restore(file + ".tar")
		equal(t, "with --skip-running", fmt.Sprint(must(asAnn.Client.Get(ctx, running.ID))(t).Status, " ", must(asAnn.Client.Get(ctx, paused.ID))(t).Status), "failed paused")
	}
	check(t, s.Close()) // so that nothing can be leaning on it

	restored, ann := restore(file)
	equal(t, "the operator's key", restored.Key, s.Key)
	equal(t, "the ledger", encode(ledgerOf(t, ann, "")[:len(ledger)]), encode(ledger))
	equal(t, "the quota", must(ann.Client.Account(ctx))(t).Quotas[api.QuotaSandboxes], 9)
	ledgerIsTrue(t, ann)
	for _, w := range []*witness{paused, &saved} {
		w.server = ann
		equal(t, "its status", w.refresh().Status, api.StatusPaused)
		w.resume()
		w.testify()
		equal(t, "its env", w.sh("echo $TOKEN"), "sealed away")
	}
	then.server = ann
	then.as(createOn(t, ann, api.CreateRequest{SnapshotID: snap.ID}).Sandbox).testify()
	equal(t, "problems", encode(must(restored.Client.Verify(ctx))(t).Problems), "[]")
}
