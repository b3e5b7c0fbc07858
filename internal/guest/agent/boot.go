//go:build linux

package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	newRoot = "/newroot"
	// usedMark is on a scratch disk that has been booted before.
	usedMark     = "used"
	deviceWait   = 2 * time.Minute
	maxOpenFiles = 1 << 20
)

type mount struct {
	source, target, fstype string
	flags                  uintptr
	data                   string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.fstype, m.flags, m.data); err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

// boot returns a descriptor of the scratch disk's root, and whether that has been booted before.
func boot() (disk int, used bool, err error) {
	unix.Umask(0o022)
	// Go handles every signal and exits on several, so the kernel's protection
	// of process 1 would not apply. Ignoring them instead would be inherited.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE, unix.SIGABRT)
	openDisk := func() (err error) {
		disk, err = unix.Open("/scratch", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return err
	}
	for _, step := range []func() error{loadBootModules, loadDeviceModules, mountScratch, openDisk, switchRoot, mountSystem, configure} {
		if err := step(); err != nil {
			return 0, false, err
		}
	}
	if unix.Faccessat(disk, usedMark, unix.F_OK, 0) == nil {
		return disk, true, nil // its /etc/hosts is the user's by now
	}
	return disk, false, errors.Join(writeHosts(), unix.Mkdirat(disk, usedMark, 0o700))
}

func loadBootModules() error {
	if err := mountAll(mount{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755"}); err != nil {
		return err
	}
	entries, err := os.ReadDir(protocol.BootModulesDir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := loadModule(filepath.Join(protocol.BootModulesDir, entry.Name())); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(protocol.BootModulesDir); err != nil {
		return err
	}
	return await(func() error {
		_, err := os.Stat(protocol.ModulesDisk)
		return err
	})
}

// await retries try while the kernel may still be finding devices.
func await(try func() error) error {
	deadline := time.Now().Add(deviceWait)
	for {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// mountScratch commits the journal only as often as data is written back, so that a short-lived
// sandbox never pays for that. Whatever keeps a disk has it synced first.
func mountScratch() error {
	return mountAll(mount{protocol.ScratchDisk, "/scratch", "ext4", unix.MS_NOATIME, "commit=30"})
}

// switchRoot makes the image, overlaid with the scratch disk, the root.
func switchRoot() error {
	lower, err := mountImage()
	if err := errors.Join(err, os.MkdirAll("/scratch/upper", 0o755), os.MkdirAll("/scratch/work", 0o755)); err != nil {
		return err
	}
	// Without redirect_dir, renaming one of the image's directories gives EXDEV.
	layers := "lowerdir=" + lower + ",upperdir=/scratch/upper,workdir=/scratch/work,redirect_dir=on"
	err = mountAll(
		mount{"overlay", newRoot, "overlay", unix.MS_NOATIME, layers},
		mount{"/dev", newRoot + "/dev", "", unix.MS_MOVE, ""},
	)
	if err != nil {
		return err
	}
	mountContainerStores()
	if err := os.Chdir(newRoot); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return fmt.Errorf("move the root: %w", err)
	}
	return errors.Join(unix.Chroot("."), os.Chdir("/"))
}

// mountContainerStores puts container engines' directories on the disk itself, since an
// overlay cannot be written on another. One that already has files is left as it is.
func mountContainerStores() {
	root, err := os.OpenRoot(newRoot)
	if err != nil {
		return
	}
	defer root.Close()
	for _, engine := range []string{"docker", "containerd", "containers"} {
		dir := "var/lib/" + engine
		if entries, _ := fs.ReadDir(root.FS(), dir); len(entries) == 0 && root.MkdirAll(dir, 0o755) == nil {
			_ = os.Mkdir("/scratch/"+engine, 0o711) // a used disk has it
			_ = unix.Mount("/scratch/"+engine, newRoot+"/"+dir, "", unix.MS_BIND, "")
		}
	}
}

func mountSystem() error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	// A disk that was used before may be full, or have anything at this path.
	_ = mountAll(mount{protocol.ModulesDisk, modulesDir(), "erofs", unix.MS_RDONLY | plain, ""})
	return mountAll(
		mount{"proc", "/proc", "proc", plain, ""},
		mount{"sysfs", "/sys", "sysfs", plain, ""},
		mount{"cgroup2", cgroupRoot, "cgroup2", plain, "favordynmods"},
		mount{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
		mount{"tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
	)
}

func configure() error {
	return errors.Join(
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"),
		os.Symlink("/proc/self/fd/1", "/dev/stdout"),
		os.Symlink("/proc/self/fd/2", "/dev/stderr"),
		os.Chmod("/dev/fuse", 0o666),
		// The image may have no modprobe, and may be deleted.
		os.WriteFile("/proc/sys/kernel/modprobe", []byte("/proc/1/exe"), 0),
		// Through syscall, so that Go does not put the old limit back for children.
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 65536, Max: maxOpenFiles}),
		raiseLoopback(),
	)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
