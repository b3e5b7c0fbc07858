//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestCreateTakesAWarmVMAndNeverReusesIt(t *testing.T) {
	check(t, srv.AwaitPool(2))
	warm := slices.Collect(maps.Values(srv.Guests()))
	b := createOn(t, srv, api.CreateRequest{Name: "warm", Envs: map[string]string{"A": "b"}, Labels: map[string]string{"c": "d"}})
	pid, _, err := srv.MonitorOf(b.ID)
	check(t, err)
	equal(t, "it was running before the create", slices.Contains(warm, pid), true)
	equal(t, "it maps a snapshot privately", regexp.MustCompile(`(?m) rw-p .* /memory$`).MatchString(readFile(t, fmt.Sprintf("/proc/%d/maps", pid))), true)
	equal(t, "its environment", b.sh("env -u PWD -u SHLVL -u _ | cut -d= -f1 | sort | xargs"), "A HOME LANG PATH USER")
	_, err = srv.Client.Destroy(t.Context(), b.ID)
	check(t, err)
	equal(t, "afterwards", syscall.Kill(pid, 0), error(syscall.ESRCH))
	check(t, srv.AwaitPool(2))
}

func TestCreateSurvivesDeadPooledVMs(t *testing.T) {
	s := ownServer(t)
	check(t, s.AwaitPool(2))
	for _, pid := range s.Monitors() {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	equal(t, "a command", createOn(t, s, api.CreateRequest{}).sh("echo works"), "works")
}

// Busy sandboxes can keep the CPU from a warming VM until its restore fails.
func TestThePoolRefillsAfterAWarmingVMHasStalled(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-min", "1")
	warming := func() bool {
		info, err := s.Client.System(t.Context())
		check(t, err)
		return info.Warming > 0
	}
	check(t, s.AwaitPool(1))
	var stalled int
	eventually(t, "a VM to be stopped as it warms", func() bool {
		for _, stalled = range s.Guests() {
			if syscall.Kill(stalled, syscall.SIGSTOP) == nil {
				if time.Sleep(time.Second); warming() {
					return true
				}
				_ = syscall.Kill(stalled, syscall.SIGKILL) // it was warm already, so have it replaced
			}
		}
		return false
	})
	time.Sleep(testbed.Patience / 2)
	equal(t, "it is still warming", warming(), true)
	check(t, syscall.Kill(stalled, syscall.SIGKILL))
	check(t, s.AwaitPool(1))
	contains(t, "the log", s.Log(), "cannot fill the pool")
}

func TestServerKilledAndRestarted(t *testing.T) {
	s := ownServer(t)
	var boxes []box
	for i := range 3 {
		boxes = append(boxes, createOn(t, s, api.CreateRequest{Envs: map[string]string{"N": fmt.Sprint(i)}}))
		boxes[i].sh("echo $N >/tmp/n; sleep 300 >/dev/null 2>&1 &")
	}
	// The kill lands in the middle of frames, both ways.
	flood := boxes[0].start(script("yes"))
	flood.out.await(t, "y\n")
	zeros, err := os.Open("/dev/zero")
	check(t, err)
	defer zeros.Close()
	go func(c *client.Client) {
		_, _ = c.Upload(t.Context(), boxes[1].ID, "/up/big", zeros, client.CreateOptions{})
	}(s.Client)
	eventually(t, "the upload", func() bool { return boxes[1].sh("ls -A /up 2>/dev/null || true") != "" })
	lost, _, err := s.MonitorOf(boxes[2].ID)
	check(t, err)
	key := s.Key

	s.Kill()
	<-flood.done
	contains(t, "the stream's error", fmt.Sprint(flood.err), "connection to the server broke")
	check(t, syscall.Kill(lost, syscall.SIGKILL))
	eventually(t, "the VM to die", func() bool { _, _, err := s.MonitorOf(boxes[2].ID); return err != nil })
	check(t, s.Start("--pool-max", "0"))

	equal(t, "key", s.Key, key)
	for i, b := range boxes[:2] {
		equal(t, "an adopted sandbox", b.sh("echo $N $(cat /tmp/n) $(pgrep -c sleep)"), fmt.Sprint(i, i, 1))
	}
	eventually(t, "the partial upload to go", func() bool { return boxes[1].sh("ls -A /up") == "" })
	equal(t, "the lost one", boxes[2].refresh().StatusReason, "its VM ended while the server was down")
	equal(t, "VMs", len(s.Monitors()), 2)
	left, err := os.ReadDir(filepath.Join(s.DataDir(), "vms"))
	check(t, err)
	equal(t, "VM directories", len(left), 2)

	// A graceful stop leaves them running too, and their deaths are still seen.
	check(t, errors.Join(s.Stop(), s.Start("--pool-max", "0")))
	_, _ = s.Client.Exec(t.Context(), boxes[0].ID, script("busybox poweroff -nf"))
	eventually(t, "the failure", func() bool { return boxes[0].refresh().StatusReason == "the guest shut down" })
}

// This is also the test that the leak check can see anything.
func TestLeaksAreFoundAndReclaimed(t *testing.T) {
	s := ownServer(t)
	check(t, s.AwaitPool(2))
	s.Kill()
	contains(t, "leaks", strings.Join(s.Leaks(), "\n"), "process ", "cgroup ", "a mount ", "file vms/", "file mayfly.sock")
	check(t, errors.Join(s.Start(), s.Stop()))
	equal(t, "leaks", strings.Join(s.Leaks(), "\n"), "")
}

func TestNoCapacity(t *testing.T) {
	t.Parallel()
	var total syscall.Sysinfo_t
	check(t, syscall.Sysinfo(&total))
	roomForTwo := fmt.Sprint(2.5 * (1 << 30) / float64(total.Totalram))
	for _, c := range []struct {
		flag, value string
		fit, status int
	}{
		{"--max-sandboxes", "1", 1, http.StatusServiceUnavailable},
		{"--overcommit", roomForTwo, 2, http.StatusServiceUnavailable},
		{"--memory-headroom-mib", fmt.Sprint(total.Totalram>>20 - 100), 0, http.StatusServiceUnavailable},
		{"--min-free-disk-mib", "999999999", 0, http.StatusInsufficientStorage},
	} {
		t.Run(c.flag, func(t *testing.T) {
			s := idleServer(t)
			check(t, s.Launch(c.flag, c.value))
			var last box
			for range c.fit {
				last = createOn(t, s, api.CreateRequest{})
			}
			got := send(t, s, "POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb"}`)
			equal(t, "status", got.status, c.status)
			equal(t, "has Retry-After", got.header.Get("Retry-After") != "", c.status == http.StatusServiceUnavailable)
			contains(t, "remedy", got.body, c.flag)
			who, err := s.Client.Whoami(t.Context())
			check(t, err)
			equal(t, "the refusal left no record", who.Stats, api.SandboxStats{Running: c.fit, Total: c.fit})
			if c.fit > 0 {
				_, err := s.Client.Destroy(t.Context(), last.ID)
				check(t, err)
				createOn(t, s, api.CreateRequest{})
			}
		})
	}
	t.Run("pooled VMs make way", func(t *testing.T) {
		s := ownServer(t, "--overcommit", roomForTwo)
		check(t, s.AwaitPool(2))
		equal(t, "vCPUs", createOn(t, s, api.CreateRequest{Shape: "s-1vcpu-2gb"}).sh("nproc"), "1")
		_, err := s.Client.Create(t.Context(), api.CreateRequest{Shape: "s-4vcpu-8gb"})
		contains(t, "a shape that can never fit", refused(t, err, api.ReasonNoCapacity).Message, "smaller shape")
	})
}

func TestASandboxCannotFillTheHostsDisk(t *testing.T) {
	s := idleServer(t)
	free, err := fsutil.FreeBytes(s.Dir)
	check(t, errors.Join(err, s.Start("--pool-max", "0", "--min-free-disk-mib", fmt.Sprint(free>>20-200))))
	hog, neighbour := createOn(t, s, api.CreateRequest{}), createOn(t, s, api.CreateRequest{})
	_, err = s.Client.Exec(t.Context(), hog.ID, script("dd if=/dev/zero of=/big bs=1M count=3000 oflag=direct"))
	contains(t, "error", fmt.Sprint(err), "host's disk")
	eventually(t, "the failure", func() bool { return strings.Contains(hog.refresh().StatusReason, "host's disk") })
	equal(t, "the neighbour", neighbour.sh("echo works >/file; sync; cat /file"), "works")
}

func TestJudgeWaitsForRoom(t *testing.T) {
	t.Parallel()
	stream, err := ownServer(t, "--max-sandboxes", "1").Client.Judge(t.Context(), api.JudgeRequest{
		DisableOSCalls: true, Programs: slices.Repeat([]api.Program{{Tests: "pass"}}, 5),
	})
	check(t, err)
	defer stream.Close()
	for _, verdict := range collect(t, stream) {
		equal(t, "verdict", fmt.Sprintf("%s %d", verdict.Outcome, verdict.Attempts), "passed 1")
	}
}

func TestOtherPeoplesFilesAndVMsAreLeftAlone(t *testing.T) {
	website := t.TempDir()
	check(t, errors.Join(os.Mkdir(website+"/assets", 0o755), os.WriteFile(website+"/assets/logo", []byte("logo"), 0o644)))
	mayfly(t, "serve", "--data-dir", website, "--listen=").failed(t, 1, "not Mayfly's", "--data-dir")
	equal(t, "their file", readFile(t, website+"/assets/logo"), "logo")

	b, copied := newBox(t), idleServer(t)
	for _, name := range []string{"id", "cgroup.json"} {
		check(t, fsutil.Clone(filepath.Join(copied.DataDir(), name), filepath.Join(srv.DataDir(), name), 0o600))
	}
	check(t, copied.Start("--pool-max", "0"))
	equal(t, "the original's sandbox", b.sh("echo works"), "works")
}

func TestFirstUseIsOneSharedBuildWithProgress(t *testing.T) {
	t.Parallel()
	s, err := testbed.NewServer(nil)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	// A cache of its own, to delete.
	cache := ownCache(t, s)
	check(t, s.Launch("--cache-dir", cache))
	contains(t, "the first log line", strings.SplitN(s.Log(), "\n", 2)[0], "runs VMs on", "because")

	ready := send(t, s, "GET", "/readyz", "")
	equal(t, "readyz", ready.status, http.StatusServiceUnavailable)
	contains(t, "readyz", ready.body, `"status":"fail"`, `"ready":false`)
	early := send(t, s, "POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb"}`, "Prefer", "wait=0")
	equal(t, "an impatient create", early.status, http.StatusServiceUnavailable)
	contains(t, "an impatient create", early.header.Get("Retry-After")+early.body, "1{", `"reason":"preparing"`)

	first, second := newCLI(t, "run", "echo", "1").local(s).start(), newCLI(t, "run", "echo", "2").local(s).start()
	for want, run := range map[string]*cli{"1": first, "2": second} {
		got := run.wait()
		equal(t, "output", got.ok(t), want)
		contains(t, "progress", got.stderr, "first use: booting base")
	}
	equal(t, "boots", strings.Count(s.Log(), "booting"), 1)

	// Nothing depends on the cache, and a damaged snapshot is made again.
	check(t, errors.Join(os.RemoveAll(cache), s.Stop(), s.Start("--cache-dir", cache, "--pool-max", "0")))
	equal(t, "boots after a restart", strings.Count(s.Log(), "booting"), 0)
	createOn(t, s, api.CreateRequest{})
	snapshots, err := os.ReadDir(filepath.Join(s.DataDir(), "snapshots"))
	check(t, errors.Join(err, os.Truncate(filepath.Join(s.DataDir(), "snapshots", snapshots[0].Name(), "state"), 100)))
	equal(t, "a command", createOn(t, s, api.CreateRequest{}).sh("echo works"), "works")
}

func TestDaemonOnDemand(t *testing.T) {
	s := idleServer(t)
	local := func(args ...string) *cli { return newCLI(t, args...).local(s) }
	defer local("stop").run()
	contains(t, "stop", local("stop").run().ok(t), "no daemon")
	var said string
	for _, run := range []*cli{local("run", "true").start(), local("run", "true").start(), local("run", "true").start()} {
		got := run.wait()
		said += got.ok(t) + got.stderr
	}
	contains(t, "doctor", local("doctor").run().ok(t), monitor(t), "because", "reflinks", "warm VMs")
	local("serve").run().failed(t, 1, "already using", "mayfly stop")

	id := local("sandbox", "create").run().ok(t)
	contains(t, "stop", local("stop").run().ok(t), "left running: 1")
	again := local("sandbox", "exec", id, "--", "echo", "here").run()
	equal(t, "the next daemon has it", again.ok(t), "here")
	fellBack := monitor(t) == "QEMU" && testbed.VMM() != "emulate"
	equal(t, "warnings of emulation", strings.Count(said+again.stderr, "QEMU, emulating, because"), map[bool]int{true: 1}[fellBack])
	local("sandbox", "rm", id).run().ok(t)
	equal(t, "stop", local("stop", "--json").run().ok(t), `{"stopped":true,"sandboxes_left_running":0}`)
}

func TestIdleExitWaitsForSandboxes(t *testing.T) {
	s := ownServer(t, "--idle-exit", "2s")
	b := createOn(t, s, api.CreateRequest{})
	time.Sleep(5 * time.Second) // for something not to happen
	_, err := s.Client.Destroy(t.Context(), b.ID)
	check(t, errors.Join(err, s.Wait()))
	contains(t, "log", s.Log(), "reason=idle")
}

func TestUnfitHostsAreToldWhatToDo(t *testing.T) {
	// A copy that any user can run, with no agent beside it.
	dir, err := os.MkdirTemp("/var/tmp", "mayfly-test-")
	check(t, err)
	defer os.RemoveAll(dir)
	lone := filepath.Join(dir, "mayfly")
	check(t, errors.Join(os.Chmod(dir, 0o755), fsutil.Clone(lone, testbed.Binary(), 0o755)))
	fresh := func(args ...string) *cli {
		return newCLI(t, args...).env("MAYFLY_URL=", "MAYFLY_API_KEY=", "MAYFLY_DATA_DIR="+dir+"/data", "MAYFLY_CACHE_DIR="+dir+"/cache")
	}
	nobodyRuns := func(c *cli) outcome {
		c.Path, c.Dir, c.SysProcAttr = lone, "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		return c.run()
	}
	asNobody := func(args ...string) outcome { return nobodyRuns(fresh(args...)) }
	contains(t, "doctor, with a server", nobodyRuns(newCLI(t, "doctor")).ok(t), "MAYFLY_URL answers")
	newCLI(t, "whoami").env("MAYFLY_URL="+strings.Replace(srv.URL, "http:", "https:", 1)).run().failed(t, 1, "must begin with http://")
	asNobody("serve").failed(t, 1, "needs root", "sudo")
	asNobody("run", "true").failed(t, 125, "sudo", "MAYFLY_URL")
	doctor := asNobody("doctor")
	equal(t, "doctor's status", doctor.status, 1)
	contains(t, "doctor", doctor.stdout, "FAIL  privileges", "FAIL  guest agent", "make build", "FAIL  daemon", "only root can start")

	const install = "apt-get install mmdebstrap"
	fresh("serve").env("PATH=/nonexistent").run().failed(t, 1, "not on PATH", install)
	fresh("setup", "--vmm", "qemu").env("PATH=/nonexistent").run().failed(t, 1, "not on PATH", install)
	fresh("run", "true").env("PATH=/nonexistent").run().failed(t, 125, "not on PATH", install)
	contains(t, "doctor", fresh("doctor", "--json").env("PATH=/nonexistent").run().stdout, `"ok":false`, install)

	noFirecracker := "PATH=" + programs{"mmdebstrap": ""}.dir(t)
	fresh("serve", "--vmm", "firecracker").env(noFirecracker).run().failed(t, 1, "--vmm firecracker cannot be used, because", "--vmm auto")
	fresh("run", "true").env(noFirecracker, "MAYFLY_VMM=firecracker").run().failed(t, 125, "--vmm firecracker cannot be used, because")
	fresh("serve", "--vmm", "kvm").run().failed(t, 1, "use auto, firecracker, qemu or emulate")
	fresh("serve", "--disk-iops", "-1").run().failed(t, 1, "--disk-iops must be from 0")
	fresh("serve", "--listen", strings.TrimPrefix(srv.URL, "http://")).run().failed(t, 1, "address already in use", "--listen")
}
