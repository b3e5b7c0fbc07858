//go:build linux

// Command soak puts a server through a seeded mix of every operation while it kills the daemon
// and VMs' monitors. It fails on a wrong answer, on lost state, and on growth.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

const fullRun = 30 * time.Minute

var (
	seed     = flag.Uint64("seed", 1, "seeds what each client does, and when kills come")
	duration = flag.Duration("duration", fullRun, "how long the clients work, checkpoints included")
	clients  = flag.Int("clients", 20, "clients at once, each with an account of its own")
	think    = flag.Duration("think", 8*time.Second, "the longest that a client waits between steps")
	slice    = flag.Bool("slice", false, "take fewer rounds, and leave out the steps that need a boot")
)

func main() {
	flag.Parse()
	err := errors.New("-clients must be from 1 to 50, and -duration and -think above zero")
	if *clients >= 1 && *clients <= 50 && *duration > 0 && *think > 0 { // more would run out of addresses
		err = testbed.Isolate()
	}
	if err == nil {
		err = run()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "FAIL: soak with -seed %d: %v\n", *seed, err)
		os.Exit(1)
	}
	fmt.Println("soak: passed")
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	s := &soak{}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer func() { err = errors.Join(err, s.close(err != nil)) }()
	if err := attempt(s.setUp); err != nil {
		return err
	}
	err = attempt(s.runRounds)
	if cause := context.Cause(s.ctx); cause != nil {
		err = cause
	}
	err = errors.Join(append(s.faults, err)...)
	s.tally.print(os.Stdout)
	printReadings(os.Stdout, s.readings)
	fmt.Printf("\nkills: %d of the daemon, and %d of monitors\n", s.daemon.kills, len(s.shots.all))
	if err != nil {
		return err
	}
	return s.judgeCoverage()
}

func (s *soak) judgeCoverage() error {
	if s.daemon.kills == 0 || len(s.shots.all) == 0 {
		return errors.New("the run was too short to kill both the daemon and a monitor")
	}
	missing := s.tally.neverSucceeded()
	if len(missing) > 0 && *duration >= fullRun && !*slice {
		return fmt.Errorf("these never succeeded: %v", missing)
	} else if len(missing) > 0 {
		fmt.Printf("NOT COVERED in this short run: %v\n", missing)
	}
	return nil
}
