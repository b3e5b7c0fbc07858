//go:build linux

package main

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// settleTime is for what ends by itself, such as an idle connection to a registry.
const settleTime = 2 * time.Minute

// checkpoint reads the gauges once the clients have destroyed everything.
func (s *soak) checkpoint(name string, warm bool) {
	s.readings = append(s.readings, reading{name: name, warm: warm, requests: s.tally.requests})
	now := &s.readings[len(s.readings)-1]
	var (
		err       error
		inventory []string
	)
	for deadline := time.Now().Add(settleTime); time.Now().Before(deadline); check(s.ctx.Err()) {
		s.fillPool()
		s.daemon.life.transport.CloseIdleConnections()
		s.daemon.Client.Close()
		http.DefaultClient.CloseIdleConnections()
		sleep(s.ctx, 300*time.Millisecond)
		if now.values, inventory = measure(s.daemon.Server); !s.poolIsFull() {
			err = errors.New("the pool does not stay full")
		} else if err = growth(s.readings); err == nil {
			return
		}
		sleep(s.ctx, 2*time.Second)
	}
	s.daemon.dumpGoroutines()
	s.daemon.logs.WriteString("--- at the last checkpoint ---\n" + strings.Join(inventory, "\n") + "\n")
	check(err)
}

func (s *soak) poolIsFull() bool {
	info := must(s.daemon.Client.System(s.ctx))
	return info.Pooled == poolSize && info.Warming == 0
}

// fillPool makes it the same at every checkpoint: full of the default shape. It grows with each create that it misses.
func (s *soak) fillPool() {
	if time.Since(s.poolFilled) < 45*time.Second && s.poolIsFull() {
		return
	}
	const creates = 2 * poolSize
	c, done := s.daemon.Client, make(chan error, creates)
	for range creates {
		go func() {
			done <- attempt(func() { must(c.Destroy(s.ctx, must(c.Create(s.ctx, api.CreateRequest{})).ID)) })
		}()
	}
	for range creates {
		check(<-done)
	}
	s.poolFilled = time.Now()
	check(s.daemon.AwaitPool(poolSize))
}

// dumpGoroutines has the daemon write them to its log, which ends it, and starts another to clean up.
func (d *daemon) dumpGoroutines() {
	check(syscall.Kill(d.PID(), syscall.SIGQUIT))
	_ = d.Wait()
	d.logs.WriteString(d.Log())
	check(d.launch())
}
