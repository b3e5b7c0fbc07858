package cli

import (
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// forwarded are the signals that go to a running command instead of ending the CLI.
var forwarded = map[os.Signal]string{
	syscall.SIGHUP: "SIGHUP", syscall.SIGINT: "SIGINT", syscall.SIGQUIT: "SIGQUIT", syscall.SIGTERM: "SIGTERM",
}

// survivePipe makes a closed stdout an error, and not a death that leaves a sandbox behind.
func survivePipe() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// guestSignals are Linux's, in the order of their numbers, whatever this machine's are.
var guestSignals = strings.Fields(`HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT
	CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`)

// sendable are those of them that api.SignalRequest takes.
var sendable = strings.Fields("HUP INT QUIT KILL TERM USR1 USR2 WINCH STOP CONT")

// signalStatus is what a shell reports for a command that the named signal ended.
func signalStatus(name string) exitStatus {
	name = strings.TrimPrefix(name, "SIG")
	number, err := strconv.Atoi(name)
	if err != nil {
		number = slices.Index(guestSignals, name) + 1
	}
	return exitStatus(exitSignalBase + number)
}

// dieOf ends the program by a signal that it had caught. A shell stops a loop on
// Ctrl-C only if its child died of it; an exit status of 130 is not enough.
func dieOf(s os.Signal) int {
	if self, err := os.FindProcess(os.Getpid()); err == nil && s == os.Interrupt {
		signal.Reset(s)
		if self.Signal(s) == nil {
			time.Sleep(time.Second)
		}
	}
	return int(signalStatus(forwarded[s]))
}
