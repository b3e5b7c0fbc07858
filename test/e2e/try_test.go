//go:build linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/try"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func (c *cli) in(dir string) *cli {
	c.Dir = dir
	return c
}

// tryServer must be left with no sandbox.
func tryServer(t *testing.T) *testbed.Server {
	s := ownServer(t, append([]string{"--pool-max", "0"}, testbed.NetworkFlags...)...)
	t.Cleanup(func() {
		who, err := s.Client.Whoami(context.Background())
		check(t, err)
		equal(t, "sandboxes left", who.Stats.Running+who.Stats.Paused, 0)
	})
	return s
}

func TestTryTheExample(t *testing.T) {
	t.Parallel()
	s, dir := tryServer(t), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("../../examples/try")))
	command := regexp.MustCompile(`(?m)^mayfly try .*`).FindString(readFile(t, dir+"/README.md"))
	run := func(flags string) outcome {
		line := strings.Replace(command, "mayfly try", testbed.Binary()+" try "+flags, 1)
		return program(t, "sh", "-c", line).local(s).in(dir).run()
	}
	broken := readFile(t, dir+"/durations.py")
	first := run("")
	contains(t, "the table", strings.Join(strings.Fields(first.ok(t)), " "), "patches/1.diff failed", "patches/2.diff failed", "patches/3.diff passed")
	contains(t, "the first run", first.stderr, "made .venv")
	equal(t, "without --apply", readFile(t, dir+"/durations.py"), broken)

	second := run("--apply --json")
	report := decode[try.Report](t, second.ok(t))
	equal(t, "the second run", fmt.Sprint(report.SetupCached, strings.Contains(second.stderr, "made .venv"), " ", report.Applied), "true false patches/3.diff")
	contains(t, "the failures", report.Results[0].Output+report.Results[1].Output, "FAIL: test_several_units", "FAIL: test_nonsense")
	equal(t, "with --apply", readFile(t, dir+"/durations.py"), strings.Replace(broken, "total = int", "total += int", 1))
}

func TestTryKeepsSecretsAndTheNetworkFromTheTest(t *testing.T) {
	t.Parallel()
	s := tryServer(t)
	dir := writeFiles(t, map[string]string{".gitignore": ".env", ".env": "secret", ".git/config": "", "go.sum": "1", "edited": "old", "gone/f": "", "bad.diff": "words"})
	const get = "busybox wget -qT 20 -O- http://"
	run := func(args ...string) outcome {
		return newCLI(t, append([]string{"try", "--setup", get + "a.test >>fetched; grep -v bad go.sum"}, args...)...).local(s).in(dir).run()
	}
	const look = `echo $(find . -type f | sort) $(cat fetched edited) $(` + get + `a.test || echo closed)`
	equal(t, "the first", run("--", "sh", "-c", look).ok(t), "./.gitignore ./bad.diff ./edited ./fetched ./go.sum ./gone/f a.testold closed")

	check(t, os.RemoveAll(filepath.Join(dir, "gone")))
	check(t, os.WriteFile(filepath.Join(dir, "edited"), []byte("new"), 0o644))
	second := run("--egress", "a.test", "--", "sh", "-c", look+"; [ fetched -nt edited ]")
	second.failed(t, 1, "skipped the setup", "the test failed: exit status 1")
	equal(t, "the second", second.stdout, "./.gitignore ./bad.diff ./edited ./fetched ./go.sum a.testnew a.test\n")

	rejected := run("--patch", "bad.diff", "--apply", "--", "true")
	contains(t, "a bad patch", fmt.Sprint(rejected.stdout, rejected.status), "rejected", "\n1")
	check(t, os.WriteFile(filepath.Join(dir, "go.sum"), []byte("bad"), 0o644))
	run("true").failed(t, 125, "the setup failed: exit status 1")
	run("--setup", "sleep 1000", "--setup-timeout", "1s", "true").failed(t, 125, "the setup failed: it timed out")
}
