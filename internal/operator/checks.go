//go:build linux

package operator

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/image"
)

// requirements are what a daemon cannot do without.
func requirements(p places) []check {
	return []check{
		{"platform", checkPlatform},
		{"privileges", checkPrivileges},
		{"cgroups", checkCgroups},
		{"tap devices", checkTun},
		{"guest agent", findAgent},
		{"images", func() (string, error) { return checkImages(p) }},
		{"data directory", func() (string, error) { return checkExecutable(p.data) }},
	}
}

// preflight returns the first requirement that is not met.
func preflight(p places) error {
	for _, c := range requirements(p) {
		if _, err := c.run(); err != nil {
			return err
		}
	}
	return nil
}

func checkPlatform() (string, error) {
	var name unix.Utsname
	if err := errors.Join(requirePlatform(), unix.Uname(&name)); err != nil {
		return "", err
	}
	release := unix.ByteSliceToString(name.Release[:])
	var major, minor int
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && major*1000+minor < 5010 {
		return "", fmt.Errorf("this is Linux %s; upgrade to 5.10 or later", release)
	}
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		return "", errors.New("this kernel lacks /proc/PID/schedstat, by which the judge keeps time; use one with CONFIG_SCHED_INFO")
	}
	return "Linux " + release + " on x86-64", nil
}

func checkPrivileges() (string, error) {
	if err := requireRoot(); err != nil {
		return "", err
	}
	var held [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0]); err != nil {
		return "", err
	}
	if needed := uint32(1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN); held[0].Effective&needed != needed {
		return "", errors.New("this root lacks CAP_SYS_ADMIN or CAP_NET_ADMIN, which jailing VMs needs; in a container, run it privileged")
	}
	if held[0].Effective&(1<<unix.CAP_SYS_PTRACE) == 0 {
		return "root, but without CAP_SYS_PTRACE, which Firecracker, pausing and forking need", nil
	}
	return "root", nil
}

func checkCgroups() (string, error) {
	own, err := cgroup.Own()
	if err != nil {
		return "", err
	}
	if errors.Is(unix.Access(own.Memory, unix.W_OK), unix.EROFS) {
		return "", errors.New("the cgroup filesystem is read-only; in a container, run it privileged")
	}
	if own.V2 {
		return "v2", nil
	}
	return "v1", nil
}

func checkTun() (string, error) {
	const path = "/dev/net/tun"
	if _, err := os.Stat(path); err != nil {
		return "", errors.New(path + " is missing; run: sudo modprobe tun")
	}
	return path, nil
}

func checkImages(p places) (string, error) {
	if host.ImageStore(p.data, p.cache).Built() {
		return "built", nil
	}
	return "will be built in " + p.cache + " on first use, or by `mayfly setup`", image.CheckBuildTools()
}

// nearest returns dir, or the closest ancestor of it that exists.
func nearest(dir string) string {
	for {
		if _, err := os.Stat(dir); err == nil || dir == filepath.Dir(dir) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

func checkExecutable(dataDir string) (string, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(nearest(dataDir), &stat); err != nil {
		return "", err
	}
	if stat.Flags&(unix.ST_NOEXEC|unix.ST_RDONLY) != 0 {
		return "", fmt.Errorf("%s is on a filesystem mounted noexec or read-only, and the monitor runs from it; choose another --data-dir", dataDir)
	}
	return dataDir, nil
}
