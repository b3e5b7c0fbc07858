//go:build linux

package qemu

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
)

// maxCauseBytes bounds each quotation in a cause of death.
const maxCauseBytes = 300

type vm struct {
	dir     string
	process *jail.Process
	monitor *monitor // nil if QEMU was never reached
	stderr  *os.File

	mu        sync.Mutex
	firstPipe net.Conn // handed out by the first Dial

	detached chan struct{}
	done     chan struct{}
	// Set before done is closed.
	cause      string
	complaints string
}

func newVM(dir string) *vm {
	return &vm{dir: dir, detached: make(chan struct{}), done: make(chan struct{})}
}

func (v *vm) connect(ctx context.Context) error {
	conn, err := fsutil.DialUnix(ctx, filepath.Join(v.dir, qmpSocket))
	if err != nil {
		return err
	}
	v.monitor = newMonitor(conn)
	return v.monitor.call(ctx, "qmp_capabilities", nil, nil)
}

// supervise waits for the guest or QEMU to end, and works out why.
func (v *vm) supervise() {
	var shutdown <-chan string
	if v.monitor != nil {
		shutdown = v.monitor.shutdown
	}
	select {
	case <-v.detached:
		v.closeFiles()
		return
	case reason := <-shutdown:
		v.cause = guestCause(reason, v.console())
		v.process.Kill()
	case <-v.process.Done():
		text := make([]byte, stderrBytes)
		n, _ := v.stderr.ReadAt(text, 0)
		if said := bytes.Trim(text[:n], "\x00\n"); len(said) > 0 {
			v.complaints = ": " + quote(string(said[max(0, len(said)-maxCauseBytes):]))
		}
		v.cause = "QEMU " + v.process.Status() + v.complaints
	}
	v.closeFiles()
	close(v.done)
}

func (v *vm) closeFiles() {
	if v.monitor != nil {
		_ = v.monitor.conn.Close()
	}
	if pipe := v.takeFirstPipe(); pipe != nil {
		_ = pipe.Close()
	}
	_ = v.stderr.Close()
}

func (v *vm) console() string {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var text []byte
	_ = v.monitor.call(ctx, "ringbuf-read", map[string]any{"device": consoleID, "size": consoleBytes, "format": "base64"}, &text)
	return string(text)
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

func (v *vm) takeFirstPipe() net.Conn {
	v.mu.Lock()
	defer v.mu.Unlock()
	pipe := v.firstPipe
	v.firstPipe = nil
	return pipe
}

func (v *vm) Dial(ctx context.Context) (net.Conn, error) {
	if pipe := v.takeFirstPipe(); pipe != nil {
		return pipe, nil
	}
	conn, err := fsutil.DialUnix(ctx, filepath.Join(v.dir, agentSocket))
	if err != nil && ctx.Err() == nil {
		return nil, errors.New("the VM is not running")
	}
	return conn, err
}

func (v *vm) Save(ctx context.Context, to vmm.Saved) error {
	defer v.Kill()
	if err := v.monitor.call(ctx, "stop", nil, nil); err != nil {
		return err
	}
	if err := v.monitor.migrate(ctx, "migrate"); err != nil {
		return err
	}
	v.Kill()
	for name, path := range map[string]string{memoryFile: to.Memory, stateFile: to.State} {
		if err := os.Rename(filepath.Join(v.dir, name), path); err != nil {
			return err
		}
	}
	return nil
}

func (v *vm) Meter() (*vmm.Meter, error) { return vmm.NewMeter(v.process.PID, vcpuThread) }

func (v *vm) Done() <-chan struct{} { return v.done }

func (v *vm) Cause() string { return v.cause }

func (v *vm) Kill() {
	v.process.Kill()
	select {
	case <-v.done:
	case <-v.detached:
	}
}

func (v *vm) Detach() {
	close(v.detached)
	v.process.Detach()
}
