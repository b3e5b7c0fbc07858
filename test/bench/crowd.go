//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	burstSize   = 100
	burstRounds = 5
	idleCount   = 200
	// comeToRest outlasts the work that follows a start or a command.
	comeToRest = 15 * time.Second
	// idleTime is longer than any period of the daemon's or a guest's.
	idleTime = 150 * time.Second
)

// each calls f for every number below count, with at most limit calls at once.
func each(count, limit int, f func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range count {
		group.Go(func() error { return f(i) })
	}
	return group.Wait()
}

// createAndRun makes sandboxes all at once, and runs a command in each.
func createAndRun(ctx context.Context, s *testbed.Server, count int) error {
	return each(count, count, func(i int) error {
		sb, err := s.Client.Create(ctx, createRequest(i, "", usualRules))
		if err != nil {
			return err
		}
		return runTrue(ctx, s.Client, sb.ID)
	})
}

// measureBurst has the pool on, and as small as a server's is at its start. Bare QEMU gets two tries, all at
// once and one for each core, and the quicker counts.
func (r *results) measureBurst(ctx context.Context, s *testbed.Server) error {
	var bare *bareQEMU
	err := besideFloor(ctx, s, func(b *bareQEMU) error {
		bare = b
		return nil
	})
	for round := 0; round < min(*rounds, burstRounds) && err == nil; round++ {
		var tries series
		floor := func(limit int) error {
			return bare.withMany(bare.base, burstSize, func(all []*bareVM) error {
				time.Sleep(settle)
				return tries.add(func() error { return each(burstSize, limit, func(i int) error { return all[i].toFirstResult(ctx) }) })
			})
		}
		err = errors.Join(floor(burstSize), r.timeBurst(ctx, s), floor(runtime.NumCPU()))
		fmt.Fprintln(os.Stderr, "bench: bare QEMU, all at once and one for each core:", tries)
		r.burst.floor = append(r.burst.floor, tries.quantile(0))
	}
	return err
}

func (r *results) timeBurst(ctx context.Context, s *testbed.Server) error {
	if err := s.Start(onQEMU("--overcommit", "100")...); err != nil {
		return err
	}
	err := s.AwaitPool(2)
	time.Sleep(settle)
	return errors.Join(err, r.burst.ours.add(func() error { return createAndRun(ctx, s, burstSize) }), s.Empty(""), s.Stop())
}

type idleResult struct {
	// eachMiB is a monitor's PSS, and machineMiB what the machine's available memory fell by for each.
	eachMiB, machineMiB float64
	// The cores are the monitors' and the daemon's.
	vmCores, daemonCores float64
	// The daemon's RSS, with no sandbox and with all.
	empty, full resident
}

// measureIdle leaves the pool on, as a server has it.
func (r *results) measureIdle(ctx context.Context, s *testbed.Server) error {
	if err := startBilled(ctx, s, "--overcommit", "100"); err != nil {
		return err
	}
	if err := s.AwaitPool(2); err != nil {
		return err
	}
	time.Sleep(comeToRest)
	idle, before := &r.idle, availableMiB()
	idle.empty = residentIn(s.PID())
	if err := errors.Join(createAndRun(ctx, s, idleCount), s.AwaitPool(2)); err != nil {
		return err
	}
	time.Sleep(comeToRest)
	live, err := s.Live()
	if err != nil {
		return err
	}
	monitors, err := monitorsOf(s, live)
	if err != nil {
		return err
	}
	began, vms, daemon := time.Now(), cpuTime(monitors...), cpuTime(s.PID())
	time.Sleep(idleTime)
	idle.vmCores = float64(cpuTime(monitors...)-vms) / float64(time.Since(began))
	idle.daemonCores = float64(cpuTime(s.PID())-daemon) / float64(time.Since(began))
	idle.full, idle.machineMiB = residentIn(s.PID()), (before-availableMiB())/float64(len(s.Guests())-2)
	idle.eachMiB, err = meanPSS(monitors)
	return errors.Join(err, s.Empty(""), s.Stop())
}

func monitorsOf(s *testbed.Server, all []api.Sandbox) (pids []int, _ error) {
	for _, sb := range all {
		pid, _, err := s.MonitorOf(sb.ID)
		if err != nil {
			return nil, err
		}
		pids = append(pids, pid)
	}
	return pids, nil
}

func meanPSS(pids []int) (mib float64, _ error) {
	for _, pid := range pids {
		proc, err := procfs.NewProc(pid)
		if err != nil {
			return 0, err
		}
		memory, err := proc.ProcSMapsRollup()
		if err != nil {
			return 0, fmt.Errorf("process %d: %w", pid, err)
		}
		mib += float64(memory.Pss) / (1 << 20) / float64(len(pids))
	}
	return mib, nil
}

// resident is a process's memory in MiB: all of it, and what is not a file's, such as its program's.
type resident struct{ all, own float64 }

func residentIn(pid int) resident {
	proc, _ := procfs.NewProc(pid)
	status, _ := proc.NewStatus()
	return resident{float64(status.VmRSS) / (1 << 20), float64(status.RssAnon) / (1 << 20)}
}

func availableMiB() float64 {
	proc, _ := procfs.NewDefaultFS()
	if info, _ := proc.Meminfo(); info.MemAvailableBytes != nil {
		return float64(*info.MemAvailableBytes) / (1 << 20)
	}
	return 0
}

// cpuTime is exact, and counts threads that have ended.
func cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		var spent unix.Timespec
		_ = unix.ClockGettime(int32(^pid<<3|2), &spent) // as clock_getcpuclockid numbers it
		total += time.Duration(spent.Nano())
	}
	return total
}
