//go:build linux

package vmm

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// ConsoleBytes is the tail of the console that is kept, however much a guest prints.
	ConsoleBytes = 64 << 10
	// complaintBytes is how much of a monitor's own output is kept.
	complaintBytes = 16 << 10
	// maxCauseBytes bounds each quotation in a cause of death.
	maxCauseBytes = 300
)

// Logs is what a VM has said. The guest may have chosen every byte of it.
type Logs struct {
	// Console is the end of the guest's console.
	Console []byte
	// Monitor is the monitor's own complaints.
	Monitor []byte
}

// Complaints is a monitor's output: a file in memory that cannot grow. Unlike a
// pipe, it needs no reader while the daemon is down.
type Complaints struct {
	File *os.File

	mu   sync.Mutex
	text []byte
}

// NewComplaints returns an empty file for a monitor to inherit.
func NewComplaints() (*Complaints, error) {
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "stderr")
	if err = file.Truncate(complaintBytes); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Complaints{File: file}, nil
}

// ComplaintsOf finds those of a running monitor. If it cannot, they are empty.
func ComplaintsOf(pid int) *Complaints {
	file, _ := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", pid), os.O_RDONLY|unix.O_NONBLOCK, 0)
	return &Complaints{File: file}
}

// Text may be called after Close too.
func (c *Complaints) Text() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	text := make([]byte, complaintBytes)
	if n, _ := c.File.ReadAt(text, 0); n > 0 {
		c.text = bytes.Clone(bytes.TrimRight(text[:n], "\x00"))
	}
	return c.text
}

// Last is for the end of an error's text.
func (c *Complaints) Last() string {
	text := c.Text()
	said := bytes.TrimSpace(text)
	if len(said) == 0 || len(text) == complaintBytes { // a full file lacks the last words
		return ""
	}
	return ": " + Quote(string(said[max(0, len(said)-maxCauseBytes):]))
}

// Close keeps the text.
func (c *Complaints) Close() {
	c.Text()
	_ = c.File.Close()
}

// GuestCause says why a guest ended, given its console and whether it reset its machine.
func GuestCause(console []byte, reset bool) string {
	lineAfter := func(prefix string) (string, bool) {
		_, rest, found := strings.Cut(string(console), prefix)
		line, _, _ := strings.Cut(rest, "\n")
		return Quote(line), found
	}
	if line, ok := lineAfter("mayfly-guest: "); ok {
		return "the guest's agent failed: " + line
	}
	if line, ok := lineAfter("Kernel panic - not syncing: "); ok {
		return "the guest's kernel panicked: " + line
	}
	if reset {
		return "the guest rebooted"
	}
	return "the guest shut down"
}

// IsGuestCause reports whether a VM's cause of death is one that GuestCause gives.
func IsGuestCause(cause string) bool { return strings.HasPrefix(cause, "the guest") }

// Quote makes text from a guest or its monitor safe for a log or a terminal.
func Quote(text string) string {
	text = strings.Join(strings.Fields(text[:min(len(text), maxCauseBytes)]), " ")
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}
