//go:build linux

package agent

import (
	"bytes"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/account"
	"github.com/mayfly-vm/mayfly/internal/guest/terminal"
)

const (
	defaultTerminal = "xterm-256color"
	// maxForegroundBytes bounds the command line that is shown of a foreground process.
	maxForegroundBytes = 2 << 10
)

// openTerminal returns the child's end.
func (p *process) openTerminal(size api.TerminalSize, owner account.Account) ([]uintptr, error) {
	master, slave, err := terminal.Open(size)
	if err != nil {
		return nil, err
	}
	p.stdin, p.stdout = master, master
	return []uintptr{uintptr(slave)}, unix.Fchown(slave, int(owner.Uid), -1)
}

// foreground describes what has p's terminal, if anything does.
func (p *process) foreground() *api.Foreground {
	pid := terminal.Foreground(p.stdin)
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if line = bytes.TrimSuffix(line[:min(len(line), maxForegroundBytes)], []byte{0}); len(line) == 0 {
		return nil
	}
	argv := strings.Split(string(line), "\x00")
	return &api.Foreground{PID: pid, Cmd: argv[0], Args: argv[1:]}
}
