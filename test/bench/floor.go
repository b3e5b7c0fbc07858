//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	// nearFloor is the most that Mayfly may take, over bare QEMU.
	nearFloor = 1.25
	// execsEach is how many commands each round times.
	execsEach = 10
)

// pair is something done through Mayfly, and by bare QEMU.
type pair struct{ ours, floor series }

type floorResult struct{ create, exec, pause, resume, fork pair }

// startBilled starts a server with billing on, as every figure with a floor has it.
func startBilled(ctx context.Context, s *testbed.Server, flags ...string) error {
	if err := s.Start(flags...); err != nil {
		return err
	}
	account, err := s.Client.Account(ctx)
	if err != nil {
		return err
	}
	_, topUpErr := s.Client.TopUp(ctx, account.ID, api.TopUp{Amount: 1 << 40})
	_, err = s.Client.EditSettings(ctx, api.SettingsEdit{Billing: new(true)})
	return errors.Join(topUpErr, err)
}

// besideFloor runs measure on a server with no pool, and so with nothing running unasked.
func besideFloor(ctx context.Context, s *testbed.Server, measure func(*bareQEMU) error) error {
	// The overcommit is so that a small host too takes a crowd.
	if err := startBilled(ctx, s, onQEMU("--pool-max", "0", "--overcommit", "100")...); err != nil {
		return err
	}
	bare, err := newBareQEMU(ctx, s)
	if err == nil {
		err = measure(bare)
	}
	return errors.Join(err, s.Empty(""), s.Stop())
}

func (r *results) measureUnpooled(ctx context.Context, s *testbed.Server) error {
	p := &r.floor.create
	return besideFloor(ctx, s, func(bare *bareQEMU) error {
		for round := range *rounds {
			_, result, err := timeCreate(ctx, s.Client, round, "", usualRules)
			if p.ours = append(p.ours, result); err == nil {
				err = bare.with(bare.base, func(v *bareVM) error { return p.floor.add(func() error { return v.toFirstResult(ctx) }) })
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *results) measureExec(ctx context.Context, s *testbed.Server) error {
	p := &r.floor.exec
	return besideFloor(ctx, s, func(bare *bareQEMU) error {
		sb, err := s.Client.Create(ctx, createRequest(0, "", usualRules))
		if err != nil {
			return err
		}
		return bare.with(bare.base, func(v *bareVM) error {
			ours, floor := func() error { return runTrue(ctx, s.Client, sb.ID) }, func() error { return runIn(ctx, v.agent, "true") }
			err := errors.Join(v.toFirstResult(ctx), ours())
			for i := 0; i < *rounds*execsEach && err == nil; i++ {
				time.Sleep(quiet / execsEach)
				err = p.ours.addNow(ours)
				time.Sleep(quiet / execsEach)
				err = errors.Join(err, p.floor.addNow(floor))
			}
			return err
		})
	})
}

func (r *results) measureSaved(ctx context.Context, s *testbed.Server) error {
	return besideFloor(ctx, s, func(bare *bareQEMU) error {
		for round := range *rounds {
			sb, err := s.Client.Create(ctx, createRequest(round, "", usualRules))
			if err == nil {
				err = errors.Join(sh(ctx, s.Client, sb.ID, lightUse), r.floor.measureSaved(ctx, s, bare, sb.ID, round%2 == 1), s.Empty(""))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// measureSaved pauses and resumes a sandbox, or else forks it, and has bare QEMU do the like.
func (f *floorResult) measureSaved(ctx context.Context, s *testbed.Server, bare *bareQEMU, id string, fork bool) error {
	var capture series
	err := bare.with(bare.base, func(v *bareVM) error {
		return errors.Join(v.restore(ctx), runIn(ctx, v.agent, "sh", "-c", lightUse), capture.add(func() error { return v.capture(ctx) }))
	})
	if err != nil {
		return err
	}
	pause := func() error {
		_, err := s.Client.Pause(ctx, id)
		return err
	}
	if fork {
		err = f.fork.ours.add(func() error {
			children, err := s.Client.Fork(ctx, id, api.ForkRequest{Count: 1})
			if err != nil {
				return err
			}
			return runTrue(ctx, s.Client, children[0].ID)
		})
		err = errors.Join(err, pause()) // for a state that bare QEMU can restore
	} else {
		f.pause.floor, err = append(f.pause.floor, capture...), f.pause.ours.add(pause)
	}
	if err != nil {
		return err
	}
	paused, err := findSnapshot(s, "pause-*", func(*snapshot.Snapshot) bool { return true })
	if err != nil {
		return err
	}
	var restore series
	if err := bare.with(paused, func(v *bareVM) error { return restore.add(func() error { return v.toFirstResult(ctx) }) }); err != nil {
		return err
	}
	if fork {
		f.fork.floor = append(f.fork.floor, capture[0]+restore[0])
		return nil
	}
	f.resume.floor = append(f.resume.floor, restore...)
	return f.resume.ours.add(func() error {
		if _, err := s.Client.Resume(ctx, id, api.ResumeRequest{}); err != nil {
			return err
		}
		return runTrue(ctx, s.Client, id)
	})
}
