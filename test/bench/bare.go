//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/internal/vmm/dirty"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// bareQEMU is the floor: the server's QEMU and snapshots, with no jail, seccomp, cgroup, filter,
// database or HTTP. The agent stays, since it is in the snapshot and nothing else could start a command.
type bareQEMU struct {
	dir  string
	argv []string // with "/memory" and the writable drive still to be filled in
	// base is the snapshot of the default image and shape.
	base   *snapshot.Snapshot
	serial atomic.Int32
}

const (
	jailedMemory = "/memory"
	diskDrive    = 1
)

// onQEMU adds to a server's flags what makes it use QEMU, which has a floor.
func onQEMU(flags ...string) []string {
	if testbed.VMM() == "emulate" {
		return flags
	}
	return append(flags, "--vmm", "qemu")
}

// newBareQEMU takes the command line of one of the server's VMs out of its jail.
func newBareQEMU(ctx context.Context, s *testbed.Server) (*bareQEMU, error) {
	sb, err := s.Client.Create(ctx, api.CreateRequest{})
	if err != nil {
		return nil, err
	}
	pid, _, findErr := s.MonitorOf(sb.ID)
	jailed, readErr := commandLine(pid)
	_, destroyErr := s.Client.Destroy(ctx, sb.ID)
	images := host.ImageStore(s.DataDir(), dirs.Cache())
	tools, toolsErr := images.Tools(ctx, func(string) {})
	root, rootErr := images.Root(ctx, api.DefaultRootfs, func(string) {})
	b := &bareQEMU{dir: filepath.Join(s.Dir, "bare")}
	b.base, err = findSnapshot(s, "base-*", func(base *snapshot.Snapshot) bool {
		return base.Preload == "" && base.Image.Name == root.Name && base.MemMiB == sb.MemMiB && base.VMM.Name == "qemu"
	})
	if err := errors.Join(err, findErr, readErr, destroyErr, toolsErr, rootErr, os.MkdirAll(b.dir, 0o700)); err != nil {
		return nil, err
	}
	libraries := filepath.Join(tools.QEMURoot(), "usr/lib/x86_64-linux-gnu")
	// The loader would split the data directory's name, as would QEMU's options.
	for link, target := range map[string]string{"lib": libraries, "usr": filepath.Join(tools.QEMURoot(), "usr"), "root": root.Path(), "modules": tools.ModulesPath()} {
		_ = os.Remove(b.path(link))
		if err := os.Symlink(target, b.path(link)); err != nil {
			return nil, err
		}
	}
	outside := strings.NewReplacer("/usr/", b.path("usr")+"/", jail.DrivePath(0), b.path("root"), jail.DrivePath(2), b.path("modules"))
	b.argv = []string{b.path("lib/ld-linux-x86-64.so.2"), "--library-path", b.path("lib")}
	for i := 0; i < len(jailed); i++ {
		switch arg := jailed[i]; {
		case arg == "-sandbox", arg == "-set": // which throttles the disk
			i++
		case strings.HasPrefix(arg, "tap,"):
			b.argv = append(b.argv, "tap,id=net,script=no,downscript=no")
		default:
			b.argv = append(b.argv, outside.Replace(arg))
		}
	}
	return b, nil
}

func (b *bareQEMU) path(name string) string { return filepath.Join(b.dir, name) }

func commandLine(pid int) ([]string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Split(strings.TrimRight(string(text), "\x00"), "\x00"), err
}

// findSnapshot waits for one of the server's to be whole.
func findSnapshot(s *testbed.Server, pattern string, wanted func(*snapshot.Snapshot) bool) (found *snapshot.Snapshot, _ error) {
	dir := filepath.Join(s.DataDir(), "snapshots")
	return found, testbed.Await(func() error {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			if matches, _ := filepath.Match(pattern, entry.Name()); matches {
				if found, _ = snapshot.Read(filepath.Join(dir, entry.Name())); found != nil && found.Sealed() && wanted(found) {
					return nil
				}
			}
		}
		return errors.Join(fmt.Errorf("no snapshot is like %s", pattern), err)
	})
}

// bareVM is one restore of a snapshot.
type bareVM struct {
	dir  string
	argv []string
	// ofBoot says that its snapshot was taken by a migration, which leaves out the memory.
	ofBoot bool

	process *exec.Cmd
	monitor *qmp
	agent   *protocol.Client
}

// stage gives a VM its files. That is never timed, although Mayfly's cloning of a disk is.
func (b *bareQEMU) stage(from *snapshot.Snapshot) (*bareVM, error) {
	v := &bareVM{dir: b.path(fmt.Sprint(b.serial.Add(1))), ofBoot: strings.HasPrefix(from.Name(), "base-")}
	own := strings.NewReplacer("="+jailedMemory, "="+v.path("memory"), "="+jail.DrivePath(diskDrive), "="+v.path("disk"))
	for _, arg := range b.argv {
		v.argv = append(v.argv, own.Replace(arg))
	}
	return v, errors.Join(os.Mkdir(v.dir, 0o700), os.Link(from.Saved().Memory, v.path("memory")), os.Link(from.Saved().State, v.path("state")),
		fsutil.Clone(v.path("disk"), from.Disk(), 0o600))
}

func (v *bareVM) path(name string) string { return filepath.Join(v.dir, name) }

// restore returns once the agent has answered.
func (v *bareVM) restore(ctx context.Context) error {
	sockets, err := listenForQEMU(v.dir)
	if err != nil {
		return err
	}
	v.process = exec.Command(v.argv[0], v.argv[1:]...)
	v.process.Stderr, v.process.ExtraFiles, v.process.SysProcAttr = os.Stderr, sockets, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := errors.Join(v.process.Start(), closeAll(sockets)); err != nil {
		return err
	}
	if v.monitor, v.agent, err = dialQEMU(ctx, v.dir); err != nil {
		return err
	}
	if err := errors.Join(v.monitor.load(v.path("state"), v.ofBoot), v.monitor.call("cont", nil, nil)); err != nil {
		return err
	}
	return v.agent.Attach(ctx)
}

// listenForQEMU returns the sockets that QEMU's command line has as descriptors 3 and 4.
func listenForQEMU(dir string) (sockets []*os.File, _ error) {
	for _, name := range []string{"qmp.sock", "agent.sock"} {
		_ = os.Remove(filepath.Join(dir, name))
		listener, err := fsutil.ListenUnix(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		socket, err := listener.File()
		if err := errors.Join(err, listener.Close()); err != nil {
			return nil, err
		}
		sockets = append(sockets, socket)
	}
	return sockets, nil
}

func closeAll(files []*os.File) (err error) {
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}

func dialQEMU(ctx context.Context, dir string) (*qmp, *protocol.Client, error) {
	pipe, err := fsutil.DialUnix(ctx, filepath.Join(dir, "agent.sock"))
	if err != nil {
		return nil, nil, err
	}
	monitor, err := dialQMP(ctx, filepath.Join(dir, "qmp.sock"))
	return monitor, protocol.NewClient(func(context.Context) (net.Conn, error) { return pipe, nil }), err
}

// runIn runs a command that must succeed.
func runIn(ctx context.Context, agent *protocol.Client, argv ...string) error {
	request := protocol.Request{Op: protocol.OpExec, Exec: &protocol.Exec{Argv: argv, TimeoutMS: testbed.Patience.Milliseconds()}}
	reply, err := agent.Call(ctx, request, protocol.Streams{Out: io.Discard, Stderr: os.Stderr, Budget: testbed.Patience})
	if err == nil && reply.Exit.ExitCode != 0 {
		err = fmt.Errorf("%q failed: %+v", argv, reply.Exit)
	}
	return err
}

// toFirstResult restores it, thaws what a capture froze, and runs `true`.
func (v *bareVM) toFirstResult(ctx context.Context) error {
	err := v.restore(ctx)
	if err == nil && !v.ofBoot {
		err = v.wake(ctx)
	}
	if err != nil {
		return err
	}
	return runIn(ctx, v.agent, "true")
}

func (v *bareVM) wake(ctx context.Context) error {
	_, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpWake, UnixNano: time.Now().UnixNano()}, protocol.Streams{})
	return err
}

// capture is the least that saves a guest durably: its disk written out, its devices, and the pages that it has changed.
func (v *bareVM) capture(ctx context.Context) error {
	if _, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpQuiesce, SyncMS: testbed.Patience.Milliseconds()}, protocol.Streams{}); err != nil {
		return err
	}
	pages, err := os.Create(v.path("pages"))
	if err != nil {
		return err
	}
	defer pages.Close()
	return errors.Join(v.monitor.call("stop", nil, nil),
		v.monitor.call("xen-save-devices-state", map[string]any{"filename": v.path("devices"), "live": false}, nil),
		dirty.Copy(ctx, appender{pages}, v.process.Process.Pid, v.path("memory")),
		pages.Sync(), syncFile(v.path("devices")), syncFile(v.path("disk")))
}

// appender writes one piece after another, wherever each belongs.
type appender struct{ io.Writer }

func (a appender) WriteAt(p []byte, _ int64) (int, error) { return a.Write(p) }

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (v *bareVM) close() {
	if v.process != nil && v.process.Process != nil {
		_, _ = v.process.Process.Kill(), v.process.Wait()
	}
	if v.monitor != nil {
		v.agent.Close()
		_ = v.monitor.conn.Close()
	}
	_ = os.RemoveAll(v.dir)
}

// with stages a VM for f, and removes it after.
func (b *bareQEMU) with(from *snapshot.Snapshot, f func(*bareVM) error) error {
	return b.withMany(from, 1, func(all []*bareVM) error { return f(all[0]) })
}

func (b *bareQEMU) withMany(from *snapshot.Snapshot, count int, f func([]*bareVM) error) error {
	all := make([]*bareVM, 0, count)
	defer func() {
		for _, v := range slices.Backward(all) {
			v.close()
		}
	}()
	for range count {
		v, err := b.stage(from)
		if all = append(all, v); err != nil {
			return err
		}
	}
	return f(all)
}
