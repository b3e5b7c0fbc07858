//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/operator"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// quiet separates measurements, so that none pays for the last one's clean-up.
const quiet = 300 * time.Millisecond

func createRequest(round int, rootfs string, egress []string) api.CreateRequest {
	return api.CreateRequest{
		Name:   fmt.Sprint("bench-", round),
		Envs:   map[string]string{"TOKEN": "0123456789abcdef", "MODE": "bench"},
		Labels: map[string]string{"suite": "bench", "round": fmt.Sprint(round)},
		Rootfs: rootfs, Egress: egress,
	}
}

// timeCreate times a create as a client sees it, and on to the result of `true`.
func timeCreate(ctx context.Context, c *client.Client, round int, rootfs string, egress []string) (created, result time.Duration, err error) {
	time.Sleep(quiet)
	began := time.Now()
	sb, err := c.Create(ctx, createRequest(round, rootfs, egress))
	if err != nil {
		return 0, 0, err
	}
	created = time.Since(began)
	err = runTrue(ctx, c, sb.ID)
	result = time.Since(began)
	_, destroyErr := c.Destroy(ctx, sb.ID)
	return created, result, errors.Join(err, destroyErr)
}

// measurePooled takes turns with runc, so that both meet the same noise.
func (r *results) measurePooled(ctx context.Context, s *testbed.Server) error {
	container, err := newContainer(s.Dir, "true")
	if err != nil {
		return err
	}
	if err := startBilled(ctx, s); err != nil {
		return err
	}
	for round := range *rounds {
		if err := errors.Join(s.AwaitPool(2), r.runc.add(func() error { return container.run(ctx, runtimes[0]) })); err != nil {
			return err
		}
		created, result, err := timeCreate(ctx, s.Client, round, "", usualRules)
		if err != nil {
			return err
		}
		r.pooled, r.pooledResult = append(r.pooled, created), append(r.pooledResult, result)
	}
	return s.Stop()
}

// measureColdBoot goes beneath the API, which never boots for a create.
func (r *results) measureColdBoot(ctx context.Context, s *testbed.Server) (err error) {
	agent := filepath.Join(filepath.Dir(testbed.Binary()), "mayfly-guest")
	choice, err := operator.ChooseMonitors(ctx, testbed.VMM(), s.DataDir(), dirs.Cache())
	if err != nil {
		return err
	}
	machine, err := host.Open(ctx, host.Config{
		DataDir: s.DataDir(), CacheDir: dirs.Cache(), Agent: agent, Monitors: choice.Monitors, NoNetwork: true,
		Default: control.DefaultTemplate(), Capacity: host.Capacity{Overcommit: 1}, Log: slog.Default(),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, machine.Close()) }()
	for range *boots {
		time.Sleep(quiet)
		took, err := machine.TimeColdBoot(ctx, control.DefaultTemplate())
		if err != nil {
			return err
		}
		r.cold = append(r.cold, took)
	}
	return nil
}
