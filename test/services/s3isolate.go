//go:build linux

package services

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/vishvananda/netlink"
)

const isolatedFlag = "MAYFLY_TEST_LOOPBACK_ONLY"

// Isolate runs this program again in a network namespace that has only loopback.
// It returns in that second run; the first exits with its status. A user who is
// not root becomes the root of a user namespace.
func Isolate() error {
	if os.Getenv(isolatedFlag) != "" {
		lo, err := netlink.LinkByName("lo")
		if err != nil {
			return err
		}
		return netlink.LinkSetUp(lo)
	}
	again := exec.Command("/proc/self/exe", os.Args[1:]...)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	again.Env = append(os.Environ(), isolatedFlag+"=1", "GORACE=atexit_sleep_ms=0")
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		again.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		again.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		again.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	if err := again.Run(); again.ProcessState == nil {
		return fmt.Errorf("enter a network namespace, which needs root or user namespaces: %w", err)
	}
	os.Exit(again.ProcessState.ExitCode())
	return nil
}
