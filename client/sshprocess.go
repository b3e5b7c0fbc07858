package client

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// maxLoginOutput is how much a login's scripts may print before the relay starts.
	maxLoginOutput    = 64 << 10
	maxComplaintBytes = 2 << 10
	sshExitWait       = 2 * time.Second
	signalLag         = 200 * time.Millisecond
)

// startRelay runs ssh, and returns once the relay has greeted it. Closing the connection ends ssh.
func startRelay(ctx context.Context, args []string) (net.Conn, error) {
	path, err := exec.LookPath("ssh")
	if err != nil {
		return nil, errors.New("ssh is not on PATH; install OpenSSH's client")
	}
	output, its, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var complaint tail
	cmd := sshCommand(life, path, args)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = its, &complaint, sshExitWait
	cmd.Cancel = func() error { // so that at a prompt it restores the terminal
		if cmd.Process.Signal(syscall.SIGTERM) != nil {
			return cmd.Process.Kill()
		}
		return nil
	}
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	_ = its.Close()
	if err != nil {
		end()
		return nil, errors.Join(err, output.Close())
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait()
	}()
	stop := func() {
		_ = input.Close()
		select {
		case <-ended:
		case <-time.After(sshExitWait):
		}
		end()
		<-ended
		_ = output.Close()
	}

	spare := context.AfterFunc(ctx, func() { end(); _ = output.Close() })
	reader := bufio.NewReader(output)
	greeted := awaitGreeting(reader)
	if spare() && greeted {
		return pipeConn(reader, sshInput{input, stop}), nil
	}
	stop()
	select { // Ctrl-C at a prompt fails the login, and that may be seen before the signal
	case <-ctx.Done():
	case <-time.After(signalLag):
	}
	return nil, cmp.Or(context.Cause(ctx), explainSSH(cmd.ProcessState.ExitCode(), strings.Join(strings.Fields(string(complaint)), " ")))
}

func awaitGreeting(r *bufio.Reader) bool {
	for range maxLoginOutput {
		next, err := r.Peek(len(relayGreeting))
		if err != nil {
			return false
		}
		if string(next) == relayGreeting {
			_, _ = r.Discard(len(next))
			return true
		}
		_, _ = r.Discard(1)
	}
	return false
}

func explainSSH(status int, said string) error {
	said = cmp.Or(strings.TrimSuffix(said, "."), "nothing was said")
	switch {
	case status == 255:
		return fmt.Errorf("%s; check that ssh itself can log in there", said)
	case status == 127:
		return fmt.Errorf("mayfly is not installed there, or is not on the PATH that ssh gives a command (%s)", said)
	case strings.Contains(said, `unknown command "relay"`):
		return errors.New("the mayfly there is too old for this; upgrade it")
	}
	return fmt.Errorf("`mayfly relay` did not answer there (%s); check that the account may run commands", said)
}

type sshInput struct {
	io.Writer
	stop func()
}

func (in sshInput) Close() error {
	in.stop()
	return nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-maxComplaintBytes):]
	return len(p), nil
}
