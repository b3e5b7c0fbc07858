//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/services"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const maxFaults = 10

// soak is one run.
type soak struct {
	ctx context.Context
	// fail ends the run, with the first reason that it is given.
	fail context.CancelCauseFunc

	daemon      daemon
	shots       *shots
	tally       *tally
	bucket      *services.S3 // nil where there is none
	adminKey    string
	costlySteps []step
	users       []*user
	random      *rand.Rand
	readings    []reading
	poolFilled  time.Time
	faultsMu    sync.Mutex
	faults      []error
	// costly is held for a step that boots a VM or reads all that is stored.
	costly sync.Mutex
}

func note(format string, args ...any) {
	fmt.Printf("%s soak: %s\n", time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}

// report fails the run, which goes on to find up to maxFaults.
func (s *soak) report(fault error, story []string) {
	note("FAULT: %v\nits last steps:\n%s", fault, strings.Join(story, "\n"))
	s.faultsMu.Lock()
	defer s.faultsMu.Unlock()
	if s.faults = append(s.faults, fault); len(s.faults) >= maxFaults {
		s.fail(errors.New("too many faults to go on"))
	}
}

func (s *soak) setUp() {
	internet := must(testbed.StartInternet())
	check(internet.StopWatching())
	s.shots, s.random, s.daemon.Server = newShots(), rand.New(rand.NewPCG(*seed, 0)), must(testbed.NewServer(nil))
	check(s.daemon.launch())
	check(s.daemon.AwaitReady())
	s.adminKey = s.daemon.Key
	must(s.daemon.Client.EditSettings(s.ctx, api.SettingsEdit{Billing: new(true), MinimumSeconds: new(int64(5))}))
	s.tally = must(newTally(get(s.ctx, s.daemon.life.transport, s.daemon.URL+"/openapi.json", "")))
	if !*slice {
		s.prepareBoots(internet)
	}
	for i := range *clients {
		s.users = append(s.users, newUser(s, i))
	}
}

// close reports what the server leaves behind. After a failure it keeps the daemons' logs.
func (s *soak) close(failed bool) (err error) {
	if s.bucket != nil {
		err = s.bucket.Close()
	}
	if s.daemon.Server == nil {
		return err
	}
	log := s.daemon.wholeLog()
	if err = errors.Join(err, complaints(log, s.shots.all), s.daemon.Close()); !failed && err == nil {
		return nil
	}
	path := s.daemon.Dir + ".log"
	note("the daemons' logs are in %s", path)
	return errors.Join(err, os.WriteFile(path, []byte(log), 0o600))
}

// runRounds kills the daemon only in the first rounds. A restart would hide a leak, so the last daemon lives through the rest.
func (s *soak) runRounds() {
	rounds, stormy := 6, 2
	if *duration < fullRun/3 {
		rounds, stormy = 3, 1
	}
	s.checkpoint("start", false)
	end := time.Now().Add(*duration)
	for round := range rounds {
		length := max(time.Until(end)/time.Duration(rounds-round), *duration/time.Duration(2*rounds))
		note("round %d of %d, for %v", round+1, rounds, length.Round(time.Second))
		s.runRound(length, round < stormy)
		check(context.Cause(s.ctx))
		s.checkpoint(fmt.Sprint("round ", round+1), round >= stormy)
	}
}

// runRound ends with everything checked once more, and destroyed.
func (s *soak) runRound(length time.Duration, killDaemon bool) {
	round, cancel := context.WithTimeout(s.ctx, length)
	defer cancel()
	s.poolFilled = time.Time{}
	var working, killing sync.WaitGroup
	every := func(mean time.Duration, kill func(*rand.Rand)) {
		random := rand.New(rand.NewPCG(s.random.Uint64(), 0))
		killing.Go(func() {
			for sleep(round, mean/2+time.Duration(random.Int64N(int64(mean)))) {
				kill(random)
			}
		})
	}
	every(min(10*time.Second, length/4), func(random *rand.Rand) {
		if victim := s.shots.fire(s.daemon.Server, random, random.IntN(6) == 0); victim != "" {
			note("killed the monitor of %s", victim)
		}
	})
	if killDaemon {
		every(min(25*time.Second, length/3), func(*rand.Rand) {
			note("killing the daemon")
			if err := s.daemon.killAndRestart(); err != nil {
				s.fail(err)
			}
		})
	}
	for _, u := range s.users {
		working.Go(func() {
			u.work(round)
			killing.Wait()
			for _, last := range []step{{name: "audit all", run: (*user).auditAll}, {name: "clear", run: (*user).clear}, {name: "ledger", run: (*user).auditLedger}} {
				for u.perform(last) {
				}
			}
		})
	}
	working.Wait()
}
