//go:build linux && kvm

package e2e

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// The tests in files with the tag kvm are run by `make test-kvm`.

func (b box) monitorPID() int {
	b.t.Helper()
	pid, _, err := b.server.MonitorOf(b.ID)
	check(b.t, err)
	return pid
}

// program is the file that a sandbox's monitor was run from.
func (b box) program() string {
	return fmt.Sprintf("/proc/%d/exe", b.monitorPID())
}

func (b box) runsOn(name string) {
	b.t.Helper()
	path, err := os.Readlink(b.program())
	check(b.t, err)
	contains(b.t, "the monitor of "+b.Name, path, name)
}

func TestTheGuestRunsOnKVM(t *testing.T) {
	t.Log(strings.SplitN(srv.Log(), "\n", 2)[0])
	equal(t, "the monitor", monitor(t), map[string]string{"firecracker": "Firecracker", "qemu": "QEMU on KVM"}[testbed.VMM()])
	b := newBox(t)
	b.runsOn(testbed.VMM())
	proc, err := procfs.NewProc(b.monitorPID())
	check(t, err)
	held, err := proc.FileDescriptorTargets()
	check(t, err)
	contains(t, "its descriptors", strings.Join(held, " "), "anon_inode:kvm-vm", "anon_inode:kvm-vcpu:0")
	contains(t, "its clocks", b.sh("cat /sys/devices/system/clocksource/*/available_clocksource"), "kvm-clock")
	equal(t, "nested virtualisation", b.sh("grep -owE 'vmx|svm' /proc/cpuinfo || true"), "")
}

// The monitors differ most in what the next daemon must undo of a capture.
func TestDaemonKilledWhileAGuestIsStopped(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	r := &faultRun{witness: newWitness(createOn(t, s, api.CreateRequest{})), points: map[string]bool{}}
	for _, kind := range []api.SnapshotType{api.SnapshotFull, api.SnapshotDisk} {
		call := faultyCall{name: string(kind), prepare: func(r *faultRun) (func(*client.Client) error, func(bool)) {
			return func(c *client.Client) error {
				_, err := c.CreateSnapshot(t.Context(), r.ID, api.SnapshotRequest{Type: kind})
				return err
			}, func(bool) {}
		}}
		for point := 1; r.lastPoint != "disk copied"; point++ {
			if !r.round(call, point) {
				t.Fatalf("a %s snapshot has only %d crash points", kind, point-1)
			}
		}
		r.lastPoint = ""
	}
	// What the interrupted captures took out of the monitor must be in this one.
	r.pause()
	r.resume()
	r.testify()
}

// What a monitor writes of its guest's memory counts against the VM's own limit.
func TestPauseWithMemoryFull(t *testing.T) {
	t.Parallel()
	w := newWitness(newBox(t))
	const sample = "head -c 4k /full/first; tail -c 4k /full/last"
	was := w.sh(`mkdir /full; mount -t tmpfs -o size=900M full /full; cd /full
		seq 999 >first; dd if=/dev/zero of=middle bs=1M count=800; seq 9999 >last; ` + sample)
	w.snapshot(api.SnapshotRequest{})
	w.testify()
	w.pause()
	w.resume()
	equal(t, "its memory", w.sh(sample), was)
	w.testify()
}

func TestFirecrackerStandsBy(t *testing.T) {
	s := ownServer(t, "--pool-min", "0")
	standbys := func() []int {
		eventually(t, "two monitors with no guest", func() bool { return len(s.Monitors()) >= len(s.Guests())+2 })
		all, guests := s.Monitors(), s.Guests()
		maps.DeleteFunc(all, func(name string, _ int) bool { return guests[name] != 0 })
		return slices.Collect(maps.Values(all))
	}
	waiting := standbys()
	w := newWitness(createOn(t, s, api.CreateRequest{}))
	equal(t, "a create that missed the pool took one", slices.Contains(waiting, w.monitorPID()), true)
	w.pause()
	waiting = standbys()
	w.resume()
	equal(t, "a resume took one", slices.Contains(waiting, w.monitorPID()), true)
	w.pause()
	for _, pid := range standbys() {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	w.resume()
	w.testify()
}

func TestFirecrackerGivesMemoryBack(t *testing.T) {
	o := onOwnDisk(t, false)
	w := o.witness
	heldMiB := func() uint64 {
		proc, err := procfs.NewProc(w.monitorPID())
		check(t, err)
		status, err := proc.NewStatus()
		check(t, err)
		return status.RssAnon >> 20
	}
	const fill = "dd if=/dev/zero of=/dev/shm/big bs=1M count=128"
	w.sh(fill)
	full := heldMiB()
	w.sh("rm /dev/shm/big")
	eventually(t, fmt.Sprint("most of ", full, " MiB to be freed"), func() bool { return full >= 128 && heldMiB() < full-80 })

	// A save writes them all the same, so it must not begin without room for them.
	undo := o.leave(int64(heldMiB()) + 40)
	_, err := w.server.Client.Pause(t.Context(), w.ID)
	contains(t, "a pause", refused(t, err, api.ReasonDiskFull).Message, "must be kept")
	undo()

	// Pages that were freed, and then used again, are saved like any others.
	sum := w.sh("head -c 1M /dev/urandom >/dev/shm/1; for i in {1..32}; do echo /dev/shm/1; done | xargs cat >/dev/shm/big; cksum /dev/shm/big")
	w.pause()
	w.resume()
	equal(t, "its memory", w.sh("cksum /dev/shm/big"), sum)
	w.testify()
}

// A host goes from QEMU to Firecracker, and then to another build of that.
func TestFirecrackerIsInstalledAndKept(t *testing.T) {
	genuine := programs{}
	for _, name := range []string{"firecracker", "jailer"} {
		path, err := exec.LookPath(name)
		check(t, err)
		genuine[name] = readFile(t, path)
	}
	s, ctx := idleServer(t), t.Context()
	cache, assets := ownCache(t, s), filepath.Join(s.DataDir(), "assets")
	// What a daemon runs, without Firecracker.
	path := t.TempDir()
	for _, name := range []string{"sh", "cat", "grep", "systemd-run"} {
		if found, err := exec.LookPath(name); err == nil {
			check(t, os.Symlink(found, filepath.Join(path, name)))
		}
	}
	s.Env = []string{"PATH=" + path, "MAYFLY_VMM=auto", "MAYFLY_CACHE_DIR=" + cache}
	restart := func(flags ...string) {
		t.Helper()
		check(t, errors.Join(s.Stop(), s.Start(append(flags, "--pool-max", "0")...)))
	}

	newCLI(t, "serve", "--data-dir", s.DataDir(), "--vmm", "firecracker").env(s.Env...).run().failed(t, 1, "not installed", "mayfly setup")
	check(t, s.Start("--pool-max", "0"))
	contains(t, "the log", s.Log(), "QEMU on KVM, because Firecracker is not installed")
	early := newWitness(createOn(t, s, api.CreateRequest{}))

	archive := genuine.pack(t)
	url, _ := publish(t, archive, checksumLine(archive))
	newCLI(t, "setup", "--firecracker-url", url).env(s.Env...).run().ok(t)
	restart("--vmm", "firecracker")
	early.testify()
	early.pause()
	_, err := s.Client.Resume(ctx, early.ID, api.ResumeRequest{})
	contains(t, "a resume", refused(t, err, api.ReasonUnrestorable).Message, "qemu", "--vmm rules out")
	restart()
	early.resume()
	early.testify()
	early.runsOn("qemu")
	early.destroy()
	w := newWitness(createOn(t, s, api.CreateRequest{}))
	w.runsOn("firecracker")
	w.pause()

	later := programs{"firecracker": genuine["firecracker"] + "another build", "jailer": genuine["jailer"]}
	s.Env[0] += ":" + later.dir(t)
	check(t, os.RemoveAll(cache))
	restart()
	equal(t, "builds that are kept", len(firecrackersIn(assets)), 2)
	w.resume()
	w.testify()
	equal(t, "the paused sandbox has its own build", readFile(t, w.program()) == genuine["firecracker"], true)
	equal(t, "a new one has the later", readFile(t, createOn(t, s, api.CreateRequest{}).program()) == later["firecracker"], true)
	w.destroy()
	restart()
	equal(t, "builds that are kept once nothing needs the first", len(firecrackersIn(assets)), 1)
}

// A builder has more drives than a sandbox, and is booted.
func TestABuilderRunsOnKVM(t *testing.T) {
	s := imageServer(t)
	template, log := build(t, s, api.TemplateRequest{
		Name: "app", Dockerfile: "FROM " + busybox + "\nRUN --mount=target=/context wget -qO- a.test | cat /context/file - >/both", Context: upload(t, s, testbed.Tar(entry{Name: "file", Content: "from "})),
	})
	equal(t, log, template.Status, api.TemplateReady)
	equal(t, "what it built", createOn(t, s, api.CreateRequest{Rootfs: "app", Shape: small}).ash("cat /both"), "from a.test")
}
