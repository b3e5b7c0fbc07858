//go:build linux

// Command mayfly-guest is the init process and agent of every Mayfly VM.
package main

import (
	"fmt"
	"os"

	"github.com/mayfly-vm/mayfly/internal/guest/agent"
	"github.com/mayfly-vm/mayfly/internal/guest/sshd"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "mayfly-guest:", err)
		os.Exit(1)
	}
}

func run() error {
	if os.Getpid() == 1 {
		return agent.Run()
	}
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "-q" && args[1] == "--": // as the kernel asks for a module
		return agent.Modprobe(args[2])
	case len(args) == 1 && args[0] == agent.SSHHelper:
		return sshd.Serve()
	case len(args) == 4 && args[0] == agent.SyncHelper:
		return agent.ServeSync(args[1], args[2], args[3])
	}
	return fmt.Errorf("this program runs inside a VM, as process 1; on the host, use mayfly")
}
