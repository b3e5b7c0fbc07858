//go:build linux

package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func number(t *testing.T, text string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	check(t, err)
	return n
}

func TestGuestHasItsOwnKernelAndNoHostFiles(t *testing.T) {
	canary := filepath.Join(srv.Dir, "canary-"+rand.Text())
	check(t, os.WriteFile(canary, nil, 0o644))
	b, neighbour := newBox(t), newBox(t)
	neighbour.sh("touch /tmp/canary-neighbour")

	const bootID = "/proc/sys/kernel/random/boot_id"
	ids := map[string]bool{strings.TrimSpace(readFile(t, bootID)): true, b.sh("cat " + bootID): true, neighbour.sh("cat " + bootID): true}
	equal(t, "distinct boot ids", len(ids), 3)
	contains(t, "release", b.sh("uname -r"), "-cloud-amd64")
	equal(t, "process 1", b.sh("cat /proc/1/comm"), "init")
	equal(t, "other processes", b.sh("ps -o comm= -N --ppid 2 -p 1,2,$$ | grep -vxE 'ps|grep|bash' || true"), "")

	// A change to the guest's kernel reaches neither the host's nor a neighbour's.
	const setting = "/proc/sys/vm/swappiness"
	host, other := readFile(t, setting), neighbour.sh("cat "+setting)
	b.sh("echo 173 >" + setting)
	equal(t, "the host's setting", readFile(t, setting), host)
	equal(t, "the neighbour's setting", neighbour.sh("cat "+setting), other)

	equal(t, "canaries", b.sh("find / -xdev -name 'canary-*' -o -name admin.key"), "")
	equal(t, "filesystems", b.sh("cut -d' ' -f3 /proc/mounts | sort -u | xargs"), "cgroup2 devpts devtmpfs erofs ext4 overlay proc sysfs tmpfs")
	equal(t, "disks", b.sh("cd /sys/block; echo vd*; cat vd*/ro | xargs"), "vda vdb vdc\n1 0 1")
	equal(t, "its resolver, and not the builder's", b.sh("cat /etc/resolv.conf"), "nameserver 192.0.0.1\nsearch fc.local")
	equal(t, "its addresses", b.sh("hostname -I"), "192.0.0.2")
}

func TestGuestIsAnOrdinaryMachine(t *testing.T) {
	b := newBox(t)
	b.sh("for p in bash python python3 pip curl git ps busybox apt-get timeout; do command -v $p || exit 1; done; test -s /etc/ssl/certs/ca-certificates.crt")
	b.sh("test -c /dev/fuse -a -c /dev/ptmx -a -k /dev/shm -a -k /tmp && getent hosts localhost $(hostname)")
	b.sh(`python3 -c '
import ensurepip, os, pty, socket, venv
pty.openpty()
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
os.rename("/usr/share/doc", "/usr/share/moved")'`)
	equal(t, "a module on demand", b.sh("busybox mount -t binfmt_misc none /mnt && grep -c binfmt_misc /proc/modules"), "1")
	b.sh("for s in TERM INT HUP QUIT KILL USR1 ABRT; do kill -$s 1; done")
	equal(t, "after signalling init", b.sh("echo alive"), "alive")
}

func TestJailOnCgroupV2(t *testing.T) {
	b := newBox(t)
	b.upload("/usr/bin/jailcheck", readFile(t, filepath.Join(filepath.Dir(testbed.Binary()), "jailcheck")), client.CreateOptions{Mode: 0o755})
	// As in a container: the daemon shares its cgroup with other processes.
	const enter = "mkdir -p /sys/fs/cgroup/host; echo $$ >/sys/fs/cgroup/host/cgroup.procs; "
	equal(t, "its cgroup", b.sh(enter+"mkdir /dev/net; mknod /dev/net/tun c 10 200; jailcheck start; true"), "/sys/fs/cgroup/host/mayfly-check/vm")
	equal(t, "its limits", b.sh("cd /sys/fs/cgroup/host/mayfly-check/vm; cat memory.max pids.max cpu.max cpu.weight | xargs"), "104857600 50 25000 100000 5")
	equal(t, "its successor", b.sh("jailcheck adopt"), "200 true false")
	equal(t, "what is left", b.sh("find /sys/fs/cgroup -name mayfly-check; pgrep program || true"), "")
}

func TestShapeLimits(t *testing.T) {
	t.Parallel()
	b := createOn(t, srv, api.CreateRequest{Shape: "s-2vcpu-2gb", DiskMiB: 20480})
	equal(t, "vCPUs", b.sh("nproc"), "2")
	for what, c := range map[string]struct {
		script string
		mib    float64
	}{"memory": {"free -m | grep Mem | tr -s ' ' | cut -d' ' -f2", 2048}, "disk": {"df -m --output=size / | tail -1", 20480}} {
		if got := number(t, b.sh(c.script)); got > c.mib || got < 0.9*c.mib {
			t.Errorf("%s: %v MiB, want nearly %v", what, got, c.mib)
		}
	}
	pid, dir, err := srv.MonitorOf(b.ID)
	check(t, err)
	var limits []string
	for _, group := range srv.Cgroups() {
		for _, file := range []string{"memory.limit_in_bytes", "memory.max", "pids.max"} {
			if text, err := os.ReadFile(filepath.Join(group, file)); err == nil && filepath.Base(group) == filepath.Base(dir) {
				limits = append(limits, strings.TrimSpace(string(text)))
			}
		}
	}
	equal(t, fmt.Sprint("the host's limits on process ", pid), strings.Join(limits, " "), fmt.Sprint((2048+384)<<20, " 256"))
}

// A busy machine can only lower the share, so this is no test of speed.
func TestCPUQuota(t *testing.T) {
	t.Parallel()
	b := createOn(t, srv, api.CreateRequest{Shape: "s-0.25vcpu-512mb"})
	pid, _, err := srv.MonitorOf(b.ID)
	check(t, err)
	spent := func() float64 {
		proc, err := procfs.NewProc(pid)
		check(t, err)
		stat, err := proc.Stat()
		check(t, err)
		return stat.CPUTime()
	}
	before, began := spent(), time.Now()
	spin := script("while :; do :; done")
	spin.TimeoutMS = 4000
	b.exec(spin)
	if share := (spent() - before) / time.Since(began).Seconds(); share > 0.3 || share == 0 {
		t.Errorf("a spinning guest got %.2f of a core, want at most a quarter", share)
	}
}

func TestGuestOutOfMemory(t *testing.T) {
	t.Parallel()
	b := createOn(t, srv, api.CreateRequest{Shape: small})
	b.sh("sleep 300 >/dev/null 2>&1 &")
	hog := []string{"-c", "x = b'1' * 2**20; held = [x + b'' + bytes(1) for _ in range(1024)]"}
	equal(t, "the hog", b.exec(api.ExecRequest{Cmd: "python3", Args: hog}).Exit, api.Exit{ExitCode: -1, Signal: "SIGKILL", OOMKilled: true})
	equal(t, "the next command", b.exec(script("pgrep -c sleep")), api.ExecResult{Stdout: "1\n"})
	// This one grows slowly, and so long evicts its own code rather than run out.
	const creeper = "import json, re\nheld = [b'1' * 2**20 + bytes(1) for _ in range(130)]\nwhile True: held.append(json.dumps(sorted(re.findall('a', 'a'))) * 9000)"
	got := mayfly(t, "sandbox", "exec", b.ID, "--", "python3", "-c", creeper)
	equal(t, "the CLI's status", got.status, 137)
	contains(t, "the CLI's message", got.stderr, "out of memory", "--shape")
}

func TestAbuseStaysInItsSandbox(t *testing.T) {
	t.Parallel()
	neighbour := newBox(t)
	neighbour.sh("echo intact >/tmp/mine")
	// Each returns while its damage is done, or still being done.
	for name, abuse := range map[string]func(*testing.T, box){
		"fork bomb": func(t *testing.T, b box) {
			bomb := b.start(script("exec 2>&1; bomb() { bomb | bomb & }; bomb; read -t 300 <> <(:)"))
			eventually(t, "the bomb to hit a limit", func() bool {
				select {
				case <-bomb.done: // killed for memory
					return true
				default:
					return strings.Contains(bomb.out.String(), "fork")
				}
			})
			_, err := srv.Client.Stat(t.Context(), b.ID, "/etc/passwd")
			check(t, err)
		},
		"full disk": func(t *testing.T, b box) {
			fill := "fallocate -l $(( $(df --output=avail / | tail -1) - 100000 ))K /most; "
			if full {
				fill = "" // write all 10 GiB
			}
			contains(t, "filling", b.exec(script(fill+"dd if=/dev/zero of=/rest bs=1M; sync")).Stderr, "No space left")
			_, err := srv.Client.Upload(t.Context(), b.ID, "/more", strings.NewReader(strings.Repeat("x", 20<<20)), client.CreateOptions{})
			equal(t, "errno", refused(t, err, api.ReasonDiskFull).Errno, "ENOSPC")
			_, dir, err := srv.MonitorOf(b.ID)
			check(t, err)
			info, err := os.Stat(filepath.Join(dir, "disk"))
			check(t, err)
			equal(t, "the disk's size on the host", info.Size(), 10<<30)
			equal(t, "a command on the full disk", b.sh("echo works"), "works")
		},
		"memory exhaustion": func(t *testing.T, b box) {
			equal(t, "killed", b.exec(script("cat /dev/zero >/dev/shm/x; tail /dev/zero")).OOMKilled, true)
			b.start(script("while :; do tail /dev/zero; done"))
		},
		"endless output": func(t *testing.T, b box) {
			result := b.exec(api.ExecRequest{Cmd: "yes", TimeoutMS: 4000})
			equal(t, "cut and stopped", result.Truncated && result.TimedOut, true)
			for _, request := range []api.ExecRequest{{Cmd: "yes"}, script("yes >/dev/console")} {
				command, err := srv.Client.Start(t.Context(), b.ID, request)
				check(t, err)
				go func() { _, _ = command.Wait(io.Discard, io.Discard) }()
			}
		},
		"rm -rf /": func(t *testing.T, b box) {
			what := "/etc /usr/bin"
			if full {
				what = "/"
			}
			b.exec(script("rm -rf --no-preserve-root " + what + " 2>/dev/null"))
			equal(t, "what is left", b.exec(api.ExecRequest{Cmd: "ls"}).Errno, "ENOENT")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := createOn(t, srv, api.CreateRequest{Shape: small})
			pid, dir, err := srv.MonitorOf(b.ID)
			check(t, err)
			abuse(t, b)

			neighbour.t = t
			equal(t, "the neighbour", neighbour.sh("cat /tmp/mine"), "intact")
			equal(t, "a new sandbox", createOn(t, srv, api.CreateRequest{Shape: small}).sh("ls /usr/bin/ls /most 2>/dev/null || true"), "/usr/bin/ls")
			destroyed, err := srv.Client.Destroy(t.Context(), b.ID)
			check(t, err)
			equal(t, "status", destroyed.Status, api.StatusDestroyed)
			equal(t, "its process", syscall.Kill(pid, 0), error(syscall.ESRCH))
			_, err = os.Stat(dir)
			equal(t, "its files are gone", os.IsNotExist(err), true)
		})
	}
}

func TestDeathIsReportedWithItsCause(t *testing.T) {
	for cause, command := range map[string]string{
		"the guest's kernel panicked: sysrq triggered crash":    "echo c >/proc/sysrq-trigger",
		"the guest shut down":                                   "busybox poweroff -nf",
		"the guest rebooted":                                    "busybox reboot -nf",
		strings.Fields(monitor(t))[0] + " was ended by SIGKILL": "",
	} {
		t.Run(cause, func(t *testing.T) {
			b := newBox(t)
			pid, _, err := srv.MonitorOf(b.ID)
			check(t, err)
			running := b.start(script("sleep 300"))
			if command == "" {
				check(t, syscall.Kill(pid, syscall.SIGKILL))
			} else {
				_, _ = srv.Client.Exec(t.Context(), b.ID, script(command)) // which may or may not get to return
			}
			<-running.done
			contains(t, "the command's error", fmt.Sprint(running.err), cause)
			eventually(t, "the failure", func() bool { return b.refresh().Status == api.StatusFailed })
			equal(t, "reason", b.refresh().StatusReason, cause)
			_, err = srv.Client.Exec(t.Context(), b.ID, api.ExecRequest{Cmd: "true"})
			contains(t, "a later error", refused(t, err, api.ReasonConflict).Message, cause)
		})
	}
}

// Pooled or not, however old the snapshot is.
func TestClockAndRandomnessAfterCreate(t *testing.T) {
	check(t, srv.AwaitPool(2))
	seen := map[string]bool{}
	var boxes []box
	for range 8 {
		boxes = append(boxes, newBox(t))
	}
	for _, b := range boxes {
		before := time.Now()
		fields := strings.Fields(b.sh("date +%s.%N; od -An -N16 -tx8 /dev/urandom | tr -d ' '; hostname; cat /etc/hostname; getent hosts 127.0.1.1"))
		if guest := time.Unix(0, int64(number(t, fields[0])*1e9)); guest.Before(before.Add(-time.Second)) || guest.After(time.Now().Add(time.Second)) {
			t.Errorf("the guest says %v at %v", guest, before)
		}
		seen[fields[1]] = true
		equal(t, "hostname", fields[2]+" "+fields[3]+" "+fields[5], b.Name+" "+b.Name+" "+b.Name)
	}
	equal(t, "distinct random values", len(seen), 8)
}
