//go:build linux

package sshd

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/terminal"
	"github.com/mayfly-vm/mayfly/internal/guest/timers"
)

const (
	// lastWords is how long a terminal must be quiet after its shell has exited, if something else still holds it.
	lastWords = 100 * time.Millisecond
	// statusCannotRun is a shell's, for a command that is not there.
	statusCannotRun = 127
)

// session is a shell, a command or an SFTP server.
type session struct {
	*server
	channel ssh.Channel
	env     map[string]string
	begun   bool
	pid     int
	// Its terminal, if it has asked for one.
	master, slave *os.File
}

func (s *server) serveSession(request ssh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	x := &session{server: s, channel: channel, env: map[string]string{
		"HOME": s.user.Home, "USER": s.user.Name, "LOGNAME": s.user.Name, "SHELL": s.user.Shell(), "SSH_CONNECTION": "127.0.0.1 0 127.0.0.1 22",
	}}
	maps.Copy(x.env, s.Env)
	for request := range requests {
		run, ok := x.handle(request)
		if _ = request.Reply(ok, nil); run != nil {
			x.begun = true
			go func() { x.finish(run()) }()
		}
	}
	_, _ = x.master.Close(), x.slave.Close() // which hangs it up
}

// handle acts on a request. If that starts something, run sees it to its end.
func (x *session) handle(request *ssh.Request) (run func() error, ok bool) {
	var (
		text struct{ Text string }
		pair struct{ Name, Value string }
		size struct{ Cols, Rows, Width, Height uint32 }
		pty  struct {
			Term                      string
			Cols, Rows, Width, Height uint32
			Modes                     string
		}
	)
	is := func(kind string, into any) bool {
		return request.Type == kind && ssh.Unmarshal(request.Payload, into) == nil
	}
	switch {
	case is("window-change", &size):
		return nil, x.master != nil && terminal.Resize(x.master, api.TerminalSize{Rows: int(size.Rows), Cols: int(size.Cols)}) == nil
	case is("signal", &text):
		return nil, x.pid > 0 && unix.Kill(-x.pid, unix.SignalNum("SIG"+text.Text)) == nil
	case x.begun:
	case is("env", &pair):
		// Clients send these unasked, and an image seldom has their locale.
		if ok = pair.Name != "LANG" && !strings.HasPrefix(pair.Name, "LC_"); ok {
			x.env[pair.Name] = pair.Value
		}
	case is("pty-req", &pty) && x.master == nil:
		master, slave, err := terminal.Open(api.TerminalSize{Rows: int(pty.Rows), Cols: int(pty.Cols)})
		if ok = err == nil; ok {
			x.master, x.slave, x.env["TERM"] = master, os.NewFile(uintptr(slave), "terminal"), pty.Term
		}
	case request.Type == "shell":
		return x.start(), true
	case is("exec", &text):
		return x.start("-c", text.Text), true
	case is("subsystem", &text) && text.Text == "sftp":
		return x.serveFiles, true
	}
	return nil, ok
}

// start runs the user's shell: with no arguments, as a login shell.
func (x *session) start(args ...string) (run func() error) {
	shell := x.user.Shell()
	if shell == "" {
		return func() error { return errors.New("this image has no shell; sftp, scp and port forwarding need none") }
	}
	cmd := exec.Command(shell, args...)
	cmd.Args[0], cmd.Dir, cmd.SysProcAttr = filepath.Base(shell), x.home, &syscall.SysProcAttr{Setsid: true, Setctty: x.master != nil}
	if len(args) == 0 {
		cmd.Args[0] = "-" + cmd.Args[0]
	}
	for name, value := range x.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var (
		stdin io.WriteCloser
		err   error
	)
	if x.master != nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = x.slave, x.slave, x.slave
		defer x.slave.Close()
	} else {
		cmd.Stdout, cmd.Stderr = x.channel, x.channel.Stderr()
		stdin, err = cmd.StdinPipe()
	}
	if err == nil {
		timers.WithNormal(func() { err = cmd.Start() })
	}
	if err != nil {
		return func() error { return err }
	}
	if x.pid = cmd.Process.Pid; x.master != nil {
		return func() error { return x.attendTerminal(cmd) }
	}
	go func() {
		_, _ = io.Copy(stdin, x.channel)
		_ = stdin.Close()
	}()
	return cmd.Wait // as under OpenSSH, that lasts until its output is closed
}

func (x *session) attendTerminal(cmd *exec.Cmd) error {
	go func() { _, _ = io.Copy(struct{ io.Writer }{x.master}, x.channel) }()
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Wait()
		_ = x.master.SetReadDeadline(time.Now())
	}()
	buf := make([]byte, 32<<10)
	_, _ = io.CopyBuffer(x.channel, struct{ io.Reader }{x.master}, buf)
	err := <-exited
	for left := 128 << 10; left > 0; { // more than a terminal holds
		_ = x.master.SetReadDeadline(time.Now().Add(lastWords))
		n, _ := x.master.Read(buf)
		if _, _ = x.channel.Write(buf[:n]); n == 0 {
			break
		}
		left -= n
	}
	return err
}

func (x *session) serveFiles() error {
	// The status must be sent before the channel is closed.
	server, err := sftp.NewServer(unclosed{x.channel}, sftp.WithServerWorkingDirectory(x.home))
	if err == nil {
		err = server.Serve()
	}
	return err
}

type unclosed struct{ io.ReadWriter }

func (unclosed) Close() error { return nil }

// finish reports how the session's work ended, and closes it.
func (x *session) finish(err error) {
	var status syscall.WaitStatus
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.Sys().(syscall.WaitStatus)
	} else if err != nil {
		_, _ = fmt.Fprintf(x.channel.Stderr(), "mayfly: %v\r\n", err)
		status = statusCannotRun << 8
	}
	_ = x.channel.CloseWrite()
	if status.Signaled() {
		_, _ = x.channel.SendRequest("exit-signal", false, ssh.Marshal(struct {
			Signal            string
			Dumped            bool
			Message, Language string
		}{Signal: strings.TrimPrefix(unix.SignalName(status.Signal()), "SIG"), Dumped: status.CoreDump()}))
	} else {
		_, _ = x.channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(status.ExitStatus())}))
	}
	_ = x.channel.Close()
}
