//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	poolSize       = 3
	bandwidthQuota = 10 << 30
	imageCacheMiB  = 1024
)

var serveFlags = slices.Concat(testbed.NetworkFlags, []string{
	"--pool-min", "1", "--pool-max", fmt.Sprint(poolSize), "--build-shape", "s-1vcpu-1gb", "--bandwidth-quota", "10GiB", "--image-cache-mib", fmt.Sprint(imageCacheMiB),
})

// life is one process of the daemon. Each has its own port, so no step spans two.
type life struct {
	url       string
	transport *http.Transport
	killed    atomic.Bool
}

// daemon is the server under test.
type daemon struct {
	*testbed.Server
	// truce is held for writing from a kill until the next daemon listens.
	truce sync.RWMutex
	life  *life
	kills int
	logs  strings.Builder // of those that have ended
}

func (d *daemon) launch() error {
	err := d.Launch(serveFlags...)
	d.life = &life{url: d.URL, transport: &http.Transport{MaxIdleConnsPerHost: 2 * *clients, DisableCompression: true}}
	return err
}

func (d *daemon) current() *life {
	d.truce.RLock()
	defer d.truce.RUnlock()
	return d.life
}

func (d *daemon) killAndRestart() error {
	d.truce.Lock()
	defer d.truce.Unlock()
	if err := d.Client.Health(context.Background()); err != nil {
		return fmt.Errorf("the daemon had gone before it was killed: %w", err)
	}
	d.life.killed.Store(true)
	d.Kill()
	d.kills++
	d.logs.WriteString(d.Log() + "\n--- killed ---\n")
	return d.launch()
}

func (d *daemon) wholeLog() string { return d.logs.String() + d.Log() }

var alarming = regexp.MustCompile(`(?m)^.*(level=ERROR|DATA RACE|panic|fatal error).*$`)

// lostDevice is what a daemon says when a VM dies between its adoption and its rules.
var lostDevice = regexp.MustCompile(`^time=(\S+) .*network rules in force" error="[^"\\]*no such device"$`)

// complaints are the errors in a log that no shot explains. Those of requests are for the clients to judge.
func complaints(log string, shots []time.Time) (err error) {
	for _, line := range alarming.FindAllString(log, -1) {
		var lostAt time.Time
		if match := lostDevice.FindStringSubmatch(line); match != nil {
			lostAt, _ = time.Parse(time.RFC3339, match[1]) // or it is not excused
		}
		shot := slices.ContainsFunc(shots, func(at time.Time) bool { return lostAt.Sub(at).Abs() < dyingTime })
		if !shot && !strings.Contains(line, `msg="request failed"`) {
			err = errors.Join(err, fmt.Errorf("the daemon logged: %.500s", line))
		}
	}
	return err
}
