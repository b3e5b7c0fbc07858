//go:build linux

// Command mayfly-guest is the init process and agent of every Mayfly VM.
package main

import (
	"fmt"
	"os"

	"github.com/mayfly-vm/mayfly/internal/guest/agent"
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
	// The kernel asks for a module with "-q -- NAME".
	if args := os.Args[1:]; len(args) == 3 && args[0] == "-q" && args[1] == "--" {
		return agent.Modprobe(args[2])
	}
	return fmt.Errorf("this program runs inside a VM, as process 1; on the host, use mayfly")
}
