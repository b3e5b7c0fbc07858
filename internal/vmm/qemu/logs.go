//go:build linux

package qemu

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const (
	// maxCauseBytes bounds each quotation in a cause of death.
	maxCauseBytes = 300
	consoleWait   = 3 * time.Second
)

func (v *vm) Logs() vmm.Logs {
	v.readComplaints()
	v.logMu.Lock()
	defer v.logMu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), consoleWait)
	defer cancel()
	var text []byte
	_ = v.monitor.call(ctx, "ringbuf-read", map[string]any{"device": consoleID, "size": consoleBytes, "format": "base64"}, &text)
	if len(text) > 0 {
		all := slices.Concat(v.logs.Console, text)
		v.logs.Console = all[max(0, len(all)-consoleBytes):]
		// Reading has emptied QEMU's ring, so the next daemon needs this.
		_ = os.WriteFile(filepath.Join(v.dir, consoleFile), v.logs.Console, 0o600)
	}
	return v.logs
}

func (v *vm) readComplaints() []byte {
	v.logMu.Lock()
	defer v.logMu.Unlock()
	text := make([]byte, stderrBytes)
	if n, _ := v.stderr.ReadAt(text, 0); n > 0 {
		v.logs.Monitor = bytes.Clone(bytes.TrimRight(text[:n], "\x00"))
	}
	return v.logs.Monitor
}

// lastComplaint is for the end of an error's text.
func (v *vm) lastComplaint() string {
	said := bytes.TrimSpace(v.readComplaints())
	if len(said) == 0 {
		return ""
	}
	return ": " + quote(string(said[max(0, len(said)-maxCauseBytes):]))
}

// guestCause says why a guest stopped, from QEMU's reason and the console.
func guestCause(reason, console string) string {
	lineAfter := func(prefix string) (string, bool) {
		_, rest, found := strings.Cut(console, prefix)
		line, _, _ := strings.Cut(rest, "\n")
		return quote(line), found
	}
	if line, ok := lineAfter("mayfly-guest: "); ok {
		return "the guest's agent failed: " + line
	}
	if line, ok := lineAfter("Kernel panic - not syncing: "); ok {
		return "the guest's kernel panicked: " + line
	}
	if reason == "guest-reset" {
		return "the guest rebooted"
	}
	return "the guest shut down"
}

// quote makes text from a guest or its monitor safe for a log or a terminal.
func quote(text string) string {
	text = strings.Join(strings.Fields(text[:min(len(text), maxCauseBytes)]), " ")
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text)
}
