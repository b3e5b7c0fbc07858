//go:build linux

package firecracker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/guest/tether"
	"github.com/mayfly-vm/mayfly/internal/vmm"
	"github.com/mayfly-vm/mayfly/internal/vmm/jail"
)

const (
	vcpuThread = "fc_vcpu "
	// redialAfter is the wait for a guest that is still booting.
	redialAfter = 20 * time.Millisecond
	// socketBytes keeps what is in flight well within what a tether can repeat.
	socketBytes = 128 << 10
)

var errNotRunning = errors.New("the VM is not running")

type vm struct {
	dir        string
	process    *jail.Process
	api        client
	complaints *vmm.Complaints
	console    *console
	agent      *tether.Dialer

	runMu sync.Mutex // held while the guest is stopped, saved or continued
	saved bool       // since Firecracker was last paused

	detached chan struct{}
	done     chan struct{}
	// Set before done is closed.
	cause string
}

// supervise takes charge of a process, and kills it on failure.
func supervise(dir string, process *jail.Process, complaints *vmm.Complaints) (_ *vm, err error) {
	v := &vm{dir: dir, process: process, complaints: complaints, detached: make(chan struct{}), done: make(chan struct{})}
	if v.console, err = openConsole(v.path(consoleFIFO), v.path(consoleFile)); err != nil {
		process.Kill()
		complaints.Close()
		return nil, err
	}
	v.api = newClient(func(ctx context.Context) (net.Conn, error) { return v.dialInJail(ctx, apiPath) })
	v.agent = tether.NewDialer(v.dialAgent, protocol.StallTimeout)
	go v.awaitEnd()
	return v, nil
}

func (v *vm) path(name string) string { return filepath.Join(v.dir, name) }

// awaitEnd waits for the guest or Firecracker to end, and works out why.
func (v *vm) awaitEnd() {
	select {
	case <-v.detached:
		v.closeFiles()
		return
	case <-v.console.halted:
		v.cause = vmm.GuestCause(v.console.text(), false)
		v.process.Kill()
	case <-v.process.Done():
		// The status of an adopted process is not known.
		if console := v.console.text(); v.process.Succeeded() || saysReset(console) {
			v.cause = vmm.GuestCause(console, true)
		} else {
			v.cause = "Firecracker " + v.process.Status() + v.complaints.Last()
		}
	}
	v.closeFiles()
	close(v.done)
}

func (v *vm) closeFiles() {
	v.api.transport.CloseIdleConnections()
	v.console.close()
	v.complaints.Close()
}

// dialInJail cannot be led to a socket outside the jail.
func (v *vm) dialInJail(ctx context.Context, path string) (net.Conn, error) {
	socket, err := v.process.Open(path, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	return fsutil.DialUnix(ctx, fmt.Sprint("/proc/self/fd/", socket.Fd()))
}

// dialAgent waits for the agent to listen.
func (v *vm) dialAgent(ctx context.Context) (net.Conn, error) {
	for {
		conn, err := v.dialInJail(ctx, vsockPath)
		if err != nil {
			return nil, errNotRunning
		}
		stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
		err = errors.Join(conn.(*net.UnixConn).SetWriteBuffer(socketBytes), connectTo(conn, protocol.VsockPort))
		if stop() && err == nil {
			return conn, nil
		}
		_ = conn.Close()
		select {
		case <-time.After(redialAfter):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// connectTo asks Firecracker for a port of the guest's. It reads nothing past the answer.
func connectTo(conn io.ReadWriter, port int) error {
	if _, err := fmt.Fprintf(conn, "CONNECT %d\n", port); err != nil {
		return err
	}
	var answer [32]byte
	for n := range answer {
		if _, err := io.ReadFull(conn, answer[n:n+1]); err != nil {
			return err
		}
		if answer[n] == '\n' {
			if strings.HasPrefix(string(answer[:n]), "OK ") {
				return nil
			}
			break
		}
	}
	return errors.New("the connection was not confirmed")
}

func (v *vm) Dial(ctx context.Context) (net.Conn, error) { return v.agent.Dial(ctx) }

func (v *vm) Grow(ctx context.Context, drive int, size int64) error {
	file, err := v.process.Open(jail.DrivePath(drive), os.O_WRONLY)
	if err != nil {
		return err
	}
	// A pause that failed late has sealed the file, and Firecracker must open it again.
	var own unix.Stat_t
	if err = unix.Stat(v.path(writtenFile), &own); err == nil {
		err = cmp.Or(file.Chown(int(own.Uid), int(own.Gid)), file.Chmod(0o600), file.Truncate(size))
	}
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return v.api.send(ctx, reopenDrive(drive))
}

func (v *vm) Logs() vmm.Logs {
	return vmm.Logs{Console: v.console.text(), Monitor: v.complaints.Text()}
}

func (v *vm) Network() (*os.File, string, error) { return v.process.Network() }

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
