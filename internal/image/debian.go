//go:build linux

package image

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

const (
	suite   = "trixie" // Debian 13
	keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

// CheckBuildTools says what the host lacks for building assets.
func CheckBuildTools() error {
	const remedy = "install it with: sudo apt-get install mmdebstrap debian-archive-keyring"
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		return errors.New("mmdebstrap, which builds QEMU and the guest images, is not on PATH; " + remedy)
	}
	if _, err := os.Stat(keyring); err != nil {
		return errors.New("the Debian archive's keyring is missing; " + remedy)
	}
	return nil
}

// bootstrap has mmdebstrap put Debian packages in target, a directory or a tar file.
func bootstrap(ctx context.Context, work, target string, progress Progress, options ...string) error {
	if err := CheckBuildTools(); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "mmdebstrap", slices.Concat([]string{"--mode=root", "--architectures=amd64", "--keyring=" + keyring}, options, []string{suite, target})...)
	// A build date would be stamped on the sources of compiled Python, which
	// every guest would then compile again.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SOURCE_DATE_EPOCH=") })
	cmd.Env = append(cmd.Env, "TMPDIR="+work, "LC_ALL=C.UTF-8")
	// However this process ends, the build's processes and mounts end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL, Setsid: true,
	}
	runtime.LockOSThread() // Pdeathsig is tied to the thread
	defer runtime.UnlockOSThread()
	messages, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	cmd.Stdout = cmd.Stderr
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("run mmdebstrap: %w", err)
	}
	var tail []string
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		line := lines.Text()
		if step, ok := strings.CutPrefix(line, "I: "); !ok {
			tail = append(tail[max(0, len(tail)-11):], line)
		} else if step, ok = strings.CutSuffix(step, "..."); ok && !strings.Contains(step, work) {
			progress(step)
		}
	}
	if err := cmd.Wait(); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		said, remedy := strings.Join(tail, "\n"), "check that this machine reaches Debian's mirrors and has 2 GB of disk free"
		if strings.Contains(said, "NO_PUBKEY") {
			remedy = "install a debian-archive-keyring from 2023 or later"
		}
		return fmt.Errorf("mmdebstrap: %w; %s. It said:\n%s", err, remedy, said)
	}
	return nil
}
