//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// sharedGroup is in the range that Debian leaves unassigned.
const sharedGroup = 65432

// installedFor returns a directory from which any user can run mayfly, and lets them as far as a server's data directory.
func installedFor(t *testing.T, s *testbed.Server) string {
	dir := must(os.MkdirTemp("/var/tmp", "mayfly-test-"))(t)
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	for _, name := range []string{"mayfly", "mayfly-guest"} {
		check(t, fsutil.Clone(filepath.Join(dir, name), filepath.Join(filepath.Dir(testbed.Binary()), name), 0o755))
	}
	check(t, errors.Join(os.Chmod(dir, 0o755), os.Chmod(s.Dir, 0o755)))
	return dir
}

func TestTheSocketsGroup(t *testing.T) {
	t.Parallel()
	s := idleServer(t)
	bin, inside := installedFor(t, s), []uint32{sharedGroup}
	credentials := func(groups []uint32) *syscall.SysProcAttr {
		return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534, Groups: groups}}
	}
	as := func(groups []uint32, args ...string) outcome {
		c := newCLI(t, args...).local(s)
		c.Path, c.Dir, c.SysProcAttr = bin+"/mayfly", "/", credentials(groups)
		return c.run()
	}
	member := func(args ...string) string {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = s.DataDir(), []string{"LC_ALL=C"}, credentials(inside)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}

	mayfly(t, "serve", "--data-dir", s.DataDir(), "--socket-group", "no such").failed(t, 1, "--socket-group", "no such")
	check(t, s.Launch("--pool-max", "0", "--socket-group", ""))
	check(t, s.AwaitReady())
	as(inside, "whoami").failed(t, 1, "open only to root", "sudo")
	check(t, errors.Join(s.Stop(), os.WriteFile(s.DataDir()+"/notes", []byte("the operator's"), 0o644), s.Start("--pool-max", "0", "--socket-group", fmt.Sprint(sharedGroup))))

	equal(t, "a member's command", as(inside, "run", "echo", "works").ok(t), "works")
	contains(t, "a member's doctor", as(inside, "doctor").ok(t), "no sudo", "sandboxes: 0")
	as(inside, "stop").failed(t, 1, "only root")
	as(nil, "run", "true").failed(t, 125, fmt.Sprint("sudo usermod -aG ", sharedGroup, " nobody"))
	contains(t, "another's doctor", as(nil, "doctor").stdout, "FAIL  daemon", "usermod")

	find := []string{"find"}
	for _, entry := range must(os.ReadDir(s.DataDir()))(t) {
		find = append(find, entry.Name())
	}
	equal(t, "what a member can open", member(append(find, ".", "-prune", "(", "-readable", "-o", "-writable", "-o", "-executable", ")", "-print")...), filepath.Base(dirs.Socket(""))+"\n.\n")
	contains(t, "a member's listing", member("ls"), "Permission denied")
	contains(t, "a member's backup", member("curl", "-sXPOST", "--unix-socket", "mayfly.sock", "http://mayfly/local/backup"), "only root")

	check(t, errors.Join(s.Stop(), os.Remove(s.DataDir()+"/notes")))
	as(inside, "run", "true").failed(t, 125, "no daemon is running", "sudo")
}

func TestTheServiceTakesOverOnlyFromADaemonOnDemand(t *testing.T) {
	t.Parallel()
	s := idleServer(t)
	stop := func() outcome { return newCLI(t, "stop", "--if-on-demand").local(s).run() }
	newCLI(t, "whoami").local(s).run().ok(t)
	equal(t, "one on demand", stop().ok(t), "stopped")
	check(t, s.Start("--pool-max", "0"))
	stop().failed(t, 1, "left running")
	check(t, s.Client.Health(t.Context()))
}
