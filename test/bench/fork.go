//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

type forkResult struct {
	count  int
	took   series
	pssMiB float64
}

type reflinkResult struct{ empty, written, cached series }

// timeFork forks a running sandbox, lets inspect see the children, and destroys them.
func timeFork(ctx context.Context, s *testbed.Server, id string, count int, into *series, inspect func([]api.Sandbox) error) error {
	var children []api.Sandbox
	time.Sleep(settle)
	err := into.add(func() (err error) {
		children, err = s.Client.Fork(ctx, id, api.ForkRequest{Count: count})
		return err
	})
	if err == nil && inspect != nil {
		err = inspect(children)
	}
	for _, child := range children {
		_, destroyErr := s.Client.Destroy(ctx, child.ID)
		err = errors.Join(err, destroyErr)
	}
	return err
}

func (r *results) measureForks(ctx context.Context, s *testbed.Server) error {
	// So that a small host too takes 50 children.
	if err := s.Start("--pool-max", "0", "--overcommit", "100"); err != nil {
		return err
	}
	id, err := lightlyUsed(ctx, s, api.DefaultShape)
	if err != nil {
		return err
	}
	for _, count := range []int{1, 10, 50} {
		result := forkResult{count: count}
		for range *forks {
			err := timeFork(ctx, s, id, count, &result.took, func(children []api.Sandbox) (err error) {
				if result.pssMiB == 0 {
					result.pssMiB, err = idlePSS(ctx, s, children)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		r.fork = append(r.fork, result)
	}
	_, err = s.Client.Destroy(ctx, id)
	return errors.Join(err, s.Stop())
}

// idlePSS runs a command in each sandbox, and returns the mean PSS of their monitors.
func idlePSS(ctx context.Context, s *testbed.Server, all []api.Sandbox) (mib float64, _ error) {
	for _, sb := range all {
		if err := runTrue(ctx, s.Client, sb.ID); err != nil {
			return 0, err
		}
	}
	time.Sleep(3 * time.Second)
	monitors, err := monitorsOf(s, all)
	if err != nil {
		return 0, err
	}
	return meanPSS(monitors)
}

func (r *results) measureReflinks(ctx context.Context, seed *testbed.Server) (err error) {
	xfs, err := testbed.NewFilesystem(true, 16<<10)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, xfs.Close()) }()
	s, err := testbed.NewServerIn(xfs.Dir, seed)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.Start("--pool-max", "0"); err != nil {
		return err
	}
	const write = "dd if=/dev/zero of=/big bs=1M count=1024 conv=fsync"
	parents := map[*series]string{}
	for into, script := range map[*series]string{&r.reflink.empty: "true", &r.reflink.written: write + " oflag=direct", &r.reflink.cached: write} {
		if parents[into], err = lightlyUsed(ctx, s, api.DefaultShape); err != nil {
			return err
		}
		if err := sh(ctx, s.Client, parents[into], script); err != nil {
			return err
		}
	}
	for range 2 * *forks {
		for _, into := range []*series{&r.reflink.empty, &r.reflink.written} {
			if err := timeFork(ctx, s, parents[into], 1, into, nil); err != nil {
				return err
			}
		}
	}
	for range *forks {
		if err := timeFork(ctx, s, parents[&r.reflink.cached], 1, &r.reflink.cached, nil); err != nil {
			return err
		}
	}
	return nil
}
