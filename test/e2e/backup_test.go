//go:build linux

package e2e

import (
	"fmt"
	"io"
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
	ledger := ledgerOf(t, ann)

	// Compressing is slow under the race detector, so it is left to the full run.
	file := filepath.Join(t.TempDir(), "backup.tar")
	contains(t, "backup", newCLI(t, "admin", "backup", file).local(s).run().ok(t), "keep it private")
	equal(t, "its mode", must(os.Stat(file))(t).Mode(), 0o600)
	newCLI(t, "admin", "backup", file+".gz").local(s).run().failed(t, 1, ".tar.zst")
	saved := *running
	running.testify() // it has run on
	equal(t, "its history", history(t, s, running.ID), "creating,running")
	eventually(t, "what was saved for the backup to go", func() bool { return len(running.savedStates()) == 2 })
	newCLI(t, "admin", "restore", file).local(s).run().failed(t, 1, "is not empty")

	restore := func(file string) (restored, asAnn *testbed.Server) {
		restored = must(testbed.NewServer(nil))(t)
		t.Cleanup(func() { check(t, restored.Close()) })
		whole := must(os.Open(file))(t)
		defer whole.Close()
		check(t, os.WriteFile(file+".cut", must(io.ReadAll(io.LimitReader(whole, 4<<20)))(t), 0o600))
		newCLI(t, "admin", "restore", file+".cut").local(restored).run().failed(t, 1, "cannot restore")
		newCLI(t, "admin", "restore", file).local(restored).run().ok(t)
		check(t, restored.Start("--pool-max", "0"))
		return restored, restored.WithKey(ann.Key)
	}
	if full {
		s.Kill()
		newCLI(t, "admin", "backup", file+".zst", "--skip-running").local(s).run().ok(t)
		check(t, s.Start("--pool-max", "0")) // so the daemon that took it has gone
		_, asAnn := restore(file + ".zst")
		equal(t, "with --skip-running", fmt.Sprint(must(asAnn.Client.Get(ctx, running.ID))(t).Status, " ", must(asAnn.Client.Get(ctx, paused.ID))(t).Status), "failed paused")
	}
	check(t, s.Close()) // so that nothing can be leaning on it

	restored, ann := restore(file)
	equal(t, "the operator's key", restored.Key, s.Key)
	equal(t, "the ledger", encode(ledgerOf(t, ann)[:len(ledger)]), encode(ledger))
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
