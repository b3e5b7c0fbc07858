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
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// hostnameAddress is where a Debian machine finds its own name.
const hostnameAddress = "127.0.1.1\t"

const maxRewrittenBytes = 1 << 20

// clockSlack is about how long the time takes to arrive, so a clock that is nearer gains nothing from being set.
const clockSlack = 5 * time.Millisecond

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
	if a.become(claim) {
		if err := unix.Sethostname([]byte(claim.Hostname)); err != nil {
			return protocol.Reply{}, fmt.Errorf("set the hostname: %w", err)
		}
		if claim.Wake {
			writeName(claim.Hostname)
		} else { // only a later call can start what would read it
			call.FinishLater(func() { writeName(claim.Hostname) })
		}
	}
	if claim.Wake {
		a.rise()
	}
	return protocol.Reply{}, nil
}

func setClock(unixNano int64) error {
	if time.Since(time.Unix(0, unixNano)).Abs() < clockSlack {
		return nil
	}
	now := unix.NsecToTimespec(unixNano)
	if err := unix.ClockSettime(unix.CLOCK_REALTIME, &now); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	return nil
}

// become reports whether the name is new.
func (a *agent) become(claim *protocol.Claim) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.env = claim.Env
	// A child that was forked paused is resumed too, but under another name.
	a.wishes.forget(claim.Same && claim.Hostname == a.hostname)
	if claim.Hostname == "" || claim.Hostname == a.hostname {
		return false
	}
	a.hostname, a.hostKey = claim.Hostname, nil
	return true
}

// settle does before a snapshot the chores that every copy would do after it.
func settle(*protocol.Call) (protocol.Reply, error) {
	runtime.GC()
	unix.Sync()
	return protocol.Reply{}, nil
}

// reseed mixes entropy into the kernel's pool and makes its generator use it now.
func reseed(fd int, entropy []byte) error {
	if len(entropy) == 0 {
		return nil
	}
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

func writeName(name string) {
	// In a copy of a sandbox these files are the user's, who may have done anything to them.
	_ = rewrite("/etc/hostname", func([]byte) []byte { return []byte(name + "\n") })
	_ = rewrite("/etc/hosts", func(hosts []byte) []byte {
		before, rest, found := bytes.Cut(hosts, []byte("\n"+hostnameAddress))
		if end := bytes.IndexAny(rest, " \t\n"); found && end >= 0 {
			return slices.Concat(before, []byte("\n"+hostnameAddress+name), rest[end:])
		}
		return hosts
	})
}

// rewrite edits a small file in place. Truncating it first, or renaming over it,
// would make ext4 start a write to the disk while a create is waiting. It does without
// os.File, which an emulated guest would have to translate.
func rewrite(path string, edit func([]byte) []byte) error {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size > maxRewrittenBytes {
		return errors.Join(err, errors.ErrUnsupported)
	}
	before := make([]byte, stat.Size)
	if n, err := unix.Pread(fd, before, 0); err != nil || n < len(before) {
		return errors.Join(err, io.ErrUnexpectedEOF)
	}
	after := edit(before)
	if n, err := unix.Pwrite(fd, after, 0); err != nil || n < len(after) || n >= len(before) {
		return err
	}
	return unix.Ftruncate(fd, int64(len(after)))
}
