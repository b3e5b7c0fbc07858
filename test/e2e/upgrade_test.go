//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// The first release has a database of schema 1, snapshots of format 1, and an agent
// that knows nothing of pausing.
func TestUpgradeUnderRunningSandboxes(t *testing.T) {
	t.Parallel()
	old := filepath.Join(os.Getenv("MAYFLY_TEST_FIRST_RELEASE"), "mayfly")
	if _, err := os.Stat(old); err != nil {
		skip(t, errors.New("the first release is not in this clone's history"))
	}
	s, ctx := idleServer(t), t.Context()
	s.Binary = old
	check(t, s.Start("--pool-max", "0"))
	w := newWitness(createOn(t, s, api.CreateRequest{Envs: map[string]string{"A": "b"}, Labels: map[string]string{"c": "d"}}))
	ended := createOn(t, s, api.CreateRequest{})
	ended.destroy()
	w.sh("rm /etc/hostname") // which that agent needs, to take a name
	before := encode([]api.Sandbox{w.refresh(), ended.refresh()})

	s.Kill()
	s.Binary = testbed.Binary()
	check(t, s.Start(append([]string{"--pool-max", "0"}, testbed.NetworkFlags...)...))
	adopted := w.refresh()
	equal(t, "it is metered from now", adopted.RunningSeconds > 0, true)
	adopted.IP, adopted.RunningSeconds = "", 0
	equal(t, "the records", encode([]api.Sandbox{adopted, ended.refresh()}), before)
	w.testify()
	settings, err := s.Client.Settings(ctx)
	check(t, err)
	equal(t, "billing, and what is deleted", fmt.Sprint(settings.Billing, settings.KeepSandboxesDays, settings.KeepTimelineDays), "false 0 0")
	// It had no network, and gets one only when asked.
	w.probe(probes{"tcp " + ipA + " 5432 = denied"})
	w.allow("a.test")
	w.probe(probes{"http a.test = ok", "tcp " + ipA + " 5432 = denied"})
	// By the second start, the old base snapshot is long gone.
	check(t, errors.Join(s.Stop(), s.Start("--pool-max", "0")))
	w.forks(api.ForkRequest{})[0].testify()
	w.pause()
	w.resume()
	w.hasTheTime()
	w.testify()
	_, err = s.Client.Resize(ctx, w.ID, 20480)
	contains(t, "resize", refused(t, err, api.ReasonConflict).Message, "predates")

	booted := createOn(t, s, api.CreateRequest{SnapshotID: w.snapshot(api.SnapshotRequest{Type: api.SnapshotDisk}).ID})
	equal(t, "its disk, booted", booted.sh("echo $(cat /root/lines)"), w.lines)
	_, err = s.Client.Resize(ctx, booted.ID, 20480)
	contains(t, "resize", fmt.Sprint(err), "cannot grow")

	// And the old command line still works against the new server.
	run := newCLI(t, "sandbox", "exec", w.Name, "--", "printenv", "A").local(s)
	run.Path = old
	equal(t, "the old CLI", run.run().ok(t), "b")
}
