//go:build linux

package agent

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

//go:embed kernel.py
var kernelSource string

// python is the sandbox's interpreter, which is started on first use.
type python struct {
	turn chan struct{} // held for a whole call

	mu         sync.Mutex
	kernel     *kernel
	interrupts chan struct{} // set while code runs
}

// kernel is a running kernel.py.
type kernel struct {
	*process
	socket   *os.File
	out, err *tap
	kill     func()
	dead     chan struct{}
	exit     api.Exit // once it is dead
}

func (a *agent) startKernel() (*kernel, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = unix.SetNonblock(fds[0], true) // it cannot fail
	k := &kernel{socket: os.NewFile(uintptr(fds[0]), "kernel"), dead: make(chan struct{})}
	k.process, err = a.start(&protocol.Exec{Argv: []string{
		"python3", "-u", "-c", kernelSource, strconv.Itoa(api.MaxCodeTextBytes), strconv.Itoa(api.MaxFigures), strconv.Itoa(api.MaxFiguresBytes),
	}}, uintptr(fds[1]))
	if err != nil {
		return nil, errors.Join(faultf(unix.EINVAL, "the interpreter needs python3 in the sandbox: %v", err), k.socket.Close())
	}
	_ = k.stdin.Close()
	k.out, k.err = newTap(k.stdout, nil), newTap(k.stderr, nil)
	killed, kill := context.WithCancel(context.Background())
	k.kill = kill
	go func() {
		k.exit = k.wait(protocol.Unhurried, killed.Done())
		_ = k.socket.Close() // which a child of its may still hold
		a.cgroups.release(k.group)
		close(k.dead)
		<-k.out.ended
		<-k.err.ended
		k.closeFiles()
	}()
	return k, nil
}

// runCode waits its turn, and then runs the code in a call's data frames.
func (a *agent) runCode(call *protocol.Call) (reply protocol.Reply, err error) {
	py, limit := &a.python, time.Duration(call.Request.TimeoutMS)*time.Millisecond
	select {
	case py.turn <- struct{}{}:
		defer func() { <-py.turn }()
	case <-time.After(limit):
		return reply, faultf(unix.EBUSY, "the interpreter was still running earlier code after %v; interrupt that, or wait longer", limit)
	}
	// If the host gave up meanwhile, this fails, and nothing is run.
	code, err := io.ReadAll(call.DataReader())
	if err != nil {
		return reply, err
	}

	py.mu.Lock()
	if reply.StateLost = py.kernel != nil && isClosed(py.kernel.dead); py.kernel == nil || reply.StateLost {
		py.kernel, err = a.startKernel()
	}
	k, interrupts := py.kernel, make(chan struct{}, 1)
	py.interrupts = interrupts
	py.mu.Unlock()
	defer func() {
		py.mu.Lock()
		defer py.mu.Unlock()
		if py.interrupts = nil; reply.Exit != nil && py.kernel == k {
			py.kernel = nil // its death has been reported
		}
	}()
	if err != nil {
		return reply, err
	}

	_ = call.Begin() // a lost host is no reason to stop
	frames := &output{limit: api.MaxOutputBytes + 1, send: call.Write}
	for t, kind := range map[*tap]protocol.Kind{k.out: protocol.KindData, k.err: protocol.KindStderr} {
		sink := &pipeSink{output: frames, kind: kind}
		t.redirect(func(data []byte) { _, _ = sink.Write(data) })
		defer t.flush(nil)
	}
	armed, answered := make(chan struct{}), make(chan error, 1)
	go func() {
		answered <- k.converse(code, sync.OnceFunc(func() { close(armed) }), &pipeSink{output: &output{send: frames.sendInTurn}, kind: protocol.KindResult})
	}()
	if reply.TimedOut, err = k.supervise(limit, armed, interrupts, whenAbandoned(call), answered); err != nil {
		select {
		case <-k.dead:
		case <-time.After(time.Second): // it has closed its socket, or talks nonsense
			k.kill()
			<-k.dead
		}
		reply.Exit = &k.exit
	}
	return reply, nil
}

// converse sends code, and copies the answer to result.
func (k *kernel) converse(code []byte, armed func(), result io.Writer) error {
	if _, err := k.socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(code))), code...)); err != nil {
		return err
	}
	for word := make([]byte, 4); ; armed() {
		if _, err := io.ReadFull(k.socket, word[:1]); err != nil {
			return err
		}
		if word[0] == 'S' {
			continue
		}
		if word[0] != 'R' {
			return fmt.Errorf("the interpreter said %q", word[:1])
		}
		if _, err := io.ReadFull(k.socket, word); err != nil {
			return err
		}
		size := int64(binary.BigEndian.Uint32(word))
		n, err := io.CopyBuffer(result, io.LimitReader(k.socket, size), make([]byte, protocol.ChunkSize))
		if err == nil && n < size {
			err = io.ErrUnexpectedEOF
		}
		return err
	}
}

// supervise interrupts the code when asked, when its client leaves and when its time is up.
// Only if it then runs on past its time is the interpreter killed.
func (k *kernel) supervise(limit time.Duration, armed, interrupts, abandoned <-chan struct{}, answered <-chan error) (timedOut bool, _ error) {
	timer, pending := time.NewTimer(limit), false
	defer timer.Stop()
	for {
		select {
		case err := <-answered:
			return timedOut, err
		case <-armed:
			armed = nil
		case <-interrupts:
			pending = true
		case <-abandoned:
			pending, abandoned = true, nil
		case <-timer.C:
			if timedOut {
				k.kill()
			}
			pending, timedOut = true, true
			timer.Reset(api.InterruptGrace)
		}
		if pending && armed == nil && !isClosed(k.dead) {
			pending, _ = false, unix.Kill(-k.pid, unix.SIGINT)
		}
	}
}

func (py *python) interrupt(*protocol.Call) (protocol.Reply, error) {
	py.mu.Lock()
	defer py.mu.Unlock()
	select {
	case py.interrupts <- struct{}{}:
	default: // nothing runs, or one is on its way
	}
	return protocol.Reply{WasRunning: py.interrupts != nil}, nil
}

// reset kills the interpreter and all that it started. The next call has a new one.
func (py *python) reset(*protocol.Call) (protocol.Reply, error) {
	py.mu.Lock()
	k := py.kernel
	py.kernel = nil
	py.mu.Unlock()
	if k != nil {
		k.kill()
		<-k.dead
	}
	return protocol.Reply{}, nil
}
