//go:build linux

package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// hostnameAddress is where a Debian machine finds its own name.
const hostnameAddress = "127.0.1.1\t"

const maxRewrittenBytes = 1 << 20

// claim gives a restored guest what its snapshot cannot hold: the time,
// randomness of its own, a name and the sandbox's environment.
func (a *agent) claim(call *protocol.Call) (protocol.Reply, error) {
	claim := call.Request.Claim
	if err := setClock(claim.UnixNano); err != nil {
		return protocol.Reply{}, err
	}
	if err := reseed(a.random, claim.Entropy); err != nil {
		return protocol.Reply{}, fmt.Errorf("reseed: %w", err)
	}
	if err := a.become(claim); err != nil {
		return protocol.Reply{}, fmt.Errorf("set the hostname: %w", err)
	}
	if claim.Wake {
		a.rise()
	}
	return protocol.Reply{}, nil
}

func setClock(unixNano int64) error {
	now := unix.NsecToTimespec(unixNano)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	return nil
}

func (a *agent) become(claim *protocol.Claim) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.env = claim.Env
	// A child that was forked paused is resumed too, but under another name.
	a.wishes.forget(claim.Same && claim.Hostname == a.hostname)
	if claim.Hostname == "" || claim.Hostname == a.hostname {
		return nil
	}
	a.hostname, a.hostKey = claim.Hostname, nil
	return rename(claim.Hostname)
}

// settle does before a snapshot the chores that every copy would do after it.
func settle(*protocol.Call) (protocol.Reply, error) {
	runtime.GC()
	unix.Sync()
	return protocol.Reply{}, nil
}

// reseed mixes entropy into the kernel's pool and makes its generator use it now.
func reseed(fd int, entropy []byte) error {
	var info struct {
		bits, size int32
		buf        [64]byte
	}
	info.size = int32(copy(info.buf[:], entropy))
	info.bits = 8 * info.size
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}

// writeHosts replaces the image's /etc/hosts and /etc/hostname, and drops its
// resolv.conf. They are its builder's, if it has them at all.
func writeHosts() error {
	const hosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n" + hostnameAddress + "\n"
	_, _, _ = os.Remove("/etc/hosts"), os.Remove("/etc/hostname"), os.Remove(resolvConf)
	return errors.Join(
		os.MkdirAll("/etc", 0o755),
		os.WriteFile("/etc/hosts", []byte(hosts), 0o644),
		os.WriteFile("/etc/hostname", nil, 0o644),
	)
}

func rename(name string) error {
	// In a copy of a sandbox these files are the user's, who may have done anything to them.
	_ = rewrite("/etc/hostname", func([]byte) []byte { return []byte(name + "\n") })
	_ = rewrite("/etc/hosts", func(hosts []byte) []byte {
		before, rest, found := bytes.Cut(hosts, []byte("\n"+hostnameAddress))
		if end := bytes.IndexAny(rest, " \t\n"); found && end >= 0 {
			return slices.Concat(before, []byte("\n"+hostnameAddress+name), rest[end:])
		}
		return hosts
	})
	return unix.Sethostname([]byte(name))
}

// rewrite edits a small file in place. Truncating it first, or renaming over it,
// would make ext4 start a write to the disk while a create is waiting.
func rewrite(path string, edit func([]byte) []byte) error {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > maxRewrittenBytes {
		return errors.Join(err, errors.ErrUnsupported)
	}
	before, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	after := edit(before)
	if _, err := file.WriteAt(after, 0); err != nil || len(after) >= len(before) {
		return err
	}
	return file.Truncate(int64(len(after)))
}
