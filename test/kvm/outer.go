//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/vmm/qemu"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	outerBin = "/opt/mayfly"
	// outerSlack is for booting, and for a test that has timed out to say so.
	outerSlack = 5 * time.Minute
)

// outerUnit runs this program in the outer guest, and then switches that off.
const outerUnit = `[Unit]
Wants=basic.target dbus.service systemd-logind.service systemd-user-sessions.service
After=basic.target dbus.service systemd-logind.service systemd-user-sessions.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Environment=MAYFLY_TEST_BIN=` + outerBin + ` HOME=/root
WorkingDirectory=` + outerBin + `
ExecStartPre=modprobe -a kvm_amd tun
ExecStart=` + outerBin + `/kvm -inside ` + outerBin + `/arguments
ExecStopPost=sleep 1
StandardOutput=tty
TTYPath=/dev/ttyS0
TasksMax=infinity
`

// escapes are what systemd sends to a terminal.
var escapes = regexp.MustCompile(`\x1b(\[[0-9;?!]*[a-zA-Z]|[P\]][^\x07\x1b]*(\x07|\x1b\\)|.)`)

// emulate gives each driver an outer guest, all at once.
func emulate(ctx context.Context, drivers []string) ([]string, error) {
	dir, err := os.MkdirTemp("/var/tmp", "mayfly-kvm-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	tools, err := makeOuterDisk(ctx, dir, drivers[0] == "firecracker")
	if err != nil {
		return nil, fmt.Errorf("make the outer guest: %w", err)
	}
	var guests sync.WaitGroup
	summaries := make([][]string, len(drivers))
	for i, driver := range drivers {
		guests.Go(func() { summaries[i] = bootOuter(ctx, tools, dir, driver) })
	}
	guests.Wait()
	return slices.Concat(summaries...), nil
}

// makeOuterDisk leaves in dir a disk, and under root the files that are on it.
func makeOuterDisk(ctx context.Context, dir string, withFirecracker bool) (*image.Tools, error) {
	images, progress := image.Store{CacheDir: dirs.Cache()}, func(step string) { fmt.Println(step) }
	base, err := images.Root(ctx, api.DefaultRootfs, progress)
	if err != nil {
		return nil, err
	}
	tools, err := images.Tools(ctx, progress)
	if err != nil {
		return nil, err
	}
	root := filepath.Join(dir, "root")
	cache := root + "/var/cache/mayfly"
	commands := [][]string{
		{"mkdir", "-p", cache, root + "/opt"},
		{"tar", "-xpf", *outerRoot, "--numeric-owner", "-C", root},
		{"cp", "-a", "--reflink=auto", base.Dir, tools.Dir, cache},
		{"cp", "-r", filepath.Dir(testbed.Binary()), root + outerBin},
		{"cp", "-r", "--parents", "examples", "test/e2e", root + outerBin},
	}
	if !*slice {
		builder, err := images.Root(ctx, image.Builder, progress)
		if err != nil {
			return nil, err
		}
		commands = append(commands, []string{"cp", "-a", "--reflink=auto", builder.Dir, cache})
	}
	if withFirecracker {
		for _, name := range []string{"firecracker", "jailer"} {
			path, _ := exec.LookPath(name) // they have been found before
			commands = append(commands, []string{"cp", path, root + "/usr/local/bin/" + name})
		}
	}
	for _, argv := range commands {
		if err := testbed.Command(argv...); err != nil {
			return nil, err
		}
	}
	arguments, err := json.Marshal(os.Args[1:])
	return tools, errors.Join(err,
		os.WriteFile(root+outerBin+"/arguments", arguments, 0o644),
		os.WriteFile(root+"/etc/systemd/system/mayfly-kvm.service", []byte(outerUnit), 0o644),
		testbed.Command("/usr/sbin/mke2fs", "-q", "-t", "ext4", "-E", "assume_storage_prezeroed=1", "-d", root, filepath.Join(dir, "disk"), "64G"))
}

// bootOuter returns the guest's own summary.
func bootOuter(ctx context.Context, tools *image.Tools, dir, driver string) (summary []string) {
	ctx, cancel := context.WithTimeout(ctx, timeout()+outerSlack)
	defer cancel()
	cmd := tools.QEMUCommand(ctx, "-nodefaults", "-no-user-config", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-machine", "microvm,rtc=on,acpi=on", "-bios", "qboot.rom", "-m", "5G", "-accel", "tcg,tb-size=512",
		// One CPU, because with more the emulator's threads race on the first one's SVM state,
		// and its guests then write to the outer guest's own memory.
		"-cpu", "EPYC,+svm,+npt,check=off", "-smp", "1",
		"-drive", "if=none,id=disk,format=raw,file=disk,snapshot=on,discard=unmap", "-device", "virtio-blk-device,drive=disk",
		"-kernel", "root/vmlinuz", "-initrd", "root/initrd.img",
		// A periodic tick, because entering a guest can lose an interrupt, and only the next one revives the CPU.
		"-append", "root=/dev/vda rw console=ttyS0 quiet loglevel=3 panic=-1 reboot=t cryptomgr.notests nohz=off highres=off "+qemu.EmulationKernelArgs()+
			" systemd.unit=mayfly-kvm.service systemd.show_status=error systemd.setenv=MAYFLY_VMM="+driver)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"TMPDIR=" + dir}, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	defer runtime.UnlockOSThread()
	summing := false
	err := eachLine(cmd, func(line string) {
		hasPrefix := func(word string) bool { return strings.HasPrefix(line, word) }
		switch {
		case line == summaryHeading:
			summing = true
		case summing && slices.ContainsFunc([]string{passed, failed, skipped}, hasPrefix):
			summary = append(summary, line)
		case line != "":
			fmt.Printf("[%s] %s\n", driver, escapes.ReplaceAllString(line, ""))
		}
	})
	if err != nil || !slices.ContainsFunc(summary, func(line string) bool { return !strings.HasPrefix(line, skipped) }) {
		summary = append(summary, fmt.Sprintf("%s%s: the outer guest ended early (%v)", failed, driver, errors.Join(err, ctx.Err())))
	}
	return summary
}
