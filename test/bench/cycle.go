//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// lightUse leaves a file that is not synced, and a process.
const lightUse = `python3 -c 'import json; json.dump(list(range(9999)), open("/root/data", "w"))'; sleep 9999 >/dev/null 2>&1 &`

// settle lets the work that follows a pause end.
const settle = 3 * time.Second

type cycleResult struct {
	name                                                string
	pause, pauseAgain, resume, resumeAtOnce, save, load series
}

func lightlyUsed(ctx context.Context, s *testbed.Server, shape string) (string, error) {
	sb, err := s.Client.Create(ctx, api.CreateRequest{Shape: shape})
	if err != nil {
		return "", err
	}
	return sb.ID, errors.Join(liftCap(s, sb.ID), sh(ctx, s.Client, sb.ID, lightUse))
}

// liftCap gives a sandbox two cores. The only shape of 512 MiB has a quarter of one,
// which would flatter the comparison with 4 GiB.
func liftCap(s *testbed.Server, id string) error {
	_, vm, err := s.MonitorOf(id)
	own, ownErr := cgroup.Own()
	for _, dir := range s.Cgroups() {
		// On v1, the hierarchies of the other controllers refuse it.
		if filepath.Base(dir) == filepath.Base(vm) && (cgroup.Group{V2: own.V2, CPU: dir}).LimitCPU(200) == nil {
			return nil
		}
	}
	return errors.Join(errors.New("the CPU cap could not be lifted"), err, ownErr)
}

func (r *results) measureCycles(ctx context.Context, s *testbed.Server) error {
	r.small.name, r.large.name = "512 MiB", "4 GiB"
	shapes := map[*cycleResult]string{&r.small: "s-0.25vcpu-512mb", &r.large: "s-2vcpu-4gb"}
	plains := map[*cycleResult]*plainVM{}
	for result, shape := range shapes {
		plain, err := newPlainVM(ctx, s, shape)
		if err != nil {
			return err
		}
		defer plain.close()
		plains[result] = plain
	}
	if err := s.Start(); err != nil {
		return err
	}
	// All four take turns, so that they meet the same noise.
	for round := range *rounds {
		for result, shape := range shapes {
			if err := result.measure(ctx, s, shape, round%4 == 3); err != nil {
				return err
			}
			if err := plains[result].measure(ctx, result); err != nil {
				return fmt.Errorf("plain QEMU: %w", err)
			}
		}
	}
	return s.Stop()
}

// measure pauses a sandbox from the pool, resumes it, has it work, and pauses it again.
// With atOnce, the saved memory has had no time to be merged before the resume.
func (c *cycleResult) measure(ctx context.Context, s *testbed.Server, shape string, atOnce bool) error {
	id, err := lightlyUsed(ctx, s, shape)
	if err != nil {
		return err
	}
	pause := func() error {
		_, err := s.Client.Pause(ctx, id)
		return err
	}
	if err := errors.Join(s.AwaitPool(0), c.pause.add(pause)); err != nil {
		return err
	}
	resume := &c.resumeAtOnce
	if !atOnce {
		time.Sleep(settle)
		resume = &c.resume
	}
	err = resume.addNow(func() error {
		_, err := s.Client.Resume(ctx, id, api.ResumeRequest{})
		return err
	})
	err = errors.Join(err, liftCap(s, id), sh(ctx, s.Client, id, "test -s /root/data && { "+lightUse+" }"), c.pauseAgain.add(pause))
	_, destroyErr := s.Client.Destroy(ctx, id)
	return errors.Join(err, destroyErr)
}
