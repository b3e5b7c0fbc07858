//go:build linux

package vmm

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Usage is how a VM has spent its time: running, summed over its vCPUs, or with all of
// them asleep. Time that it spent waiting for a host CPU is in neither field.
type Usage struct {
	CPU    time.Duration
	Asleep time.Duration
}

// Meter measures a VM from the host's scheduler statistics. An emulated guest
// cannot do it: its clock runs on while its vCPU waits for a core.
type Meter struct {
	loop   procfs.Proc
	vcpus  []procfs.Proc
	ledger ledger
}

// NewMeter starts measuring the monitor with the given process id. Its main
// thread must be the one that delivers timers and I/O to the vCPU threads, whose
// names begin with vcpuThreadName.
func NewMeter(pid int, vcpuThreadName string) (*Meter, error) {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return nil, err
	}
	m, named := new(Meter), map[string]bool{}
	sort.Sort(threads) // a later thread with a vCPU's name is one that it started
	for _, thread := range threads {
		if thread.PID == pid {
			m.loop = thread
		} else if name, _ := thread.Comm(); strings.HasPrefix(name, vcpuThreadName) && !named[name] {
			m.vcpus, named[name] = append(m.vcpus, thread), true
		}
	}
	if len(m.vcpus) == 0 || m.loop.PID == 0 {
		return nil, fmt.Errorf("process %d has no thread named %q", pid, vcpuThreadName)
	}
	first, err := m.read()
	m.ledger = newLedger(first)
	return m, err
}

// Sample returns the usage since NewMeter. Sleep is seen only by sampling, so
// call it every few tens of milliseconds.
func (m *Meter) Sample() (Usage, error) {
	now, err := m.read()
	if err != nil {
		return Usage{}, err
	}
	return m.ledger.add(now), nil
}

// ShareCore ties the first vCPU to one core for good, and runs f, with any process that
// it starts, on that same core.
func (m *Meter) ShareCore(f func()) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		return err
	}
	for cpu := 0; one.Count() == 0; cpu++ {
		if all.IsSet(cpu) {
			one.Set(cpu)
		}
	}
	err := errors.Join(unix.SchedSetaffinity(m.vcpus[0].PID, &one), unix.SchedSetaffinity(0, &one))
	if err == nil {
		f()
	}
	return errors.Join(err, unix.SchedSetaffinity(0, &all))
}

func (m *Meter) read() (reading, error) {
	r := reading{at: time.Now(), idle: true, halted: true}
	for _, thread := range append([]procfs.Proc{m.loop}, m.vcpus...) {
		stat, err := thread.Stat()
		if err != nil {
			return r, err
		}
		sched, err := thread.Schedstat()
		if err != nil {
			return r, err
		}
		r.idle = r.idle && stat.State == "S"
		r.waited += time.Duration(sched.WaitingNanoseconds)
		if thread.PID != m.loop.PID {
			r.halted = r.halted && stat.State == "S"
			r.ran += time.Duration(sched.RunningNanoseconds)
		}
	}
	r.idle = r.idle && m.allAsleep()
	return r, nil
}

// allAsleep is false while a worker thread reads the disk for the guest.
func (m *Meter) allAsleep() bool {
	threads, _ := procfs.AllThreads(m.loop.PID)
	return !slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, err := thread.Stat()
		return err == nil && stat.State != "S"
	})
}

type reading struct {
	at     time.Time
	halted bool          // every vCPU is asleep
	idle   bool          // every thread is asleep
	ran    time.Duration // the vCPUs on cores
	waited time.Duration // they and the main thread in a run queue
}

// ledger turns readings into usage.
//
// Sleep is the time that is neither running nor waiting. The kernel books a wait
// only once it is over, so that sum is taken only between readings at which the
// VM is idle. Throttling, paging and the host's own hypervisor also leave time
// unbooked, but with a vCPU that is not asleep. So a stretch never counts for
// more than its sampling intervals that begin or end with the vCPU halted.
type ledger struct {
	first, last reading
	anchor      reading       // the latest idle reading
	couldSleep  time.Duration // such intervals since then
	asleep      time.Duration
}

func newLedger(first reading) ledger { return ledger{first: first, last: first, anchor: first} }

func (l *ledger) add(now reading) Usage {
	if l.last.halted || now.halted {
		l.couldSleep += now.at.Sub(l.last.at)
	}
	if now.idle {
		unbooked := now.at.Sub(l.anchor.at) - (now.ran - l.anchor.ran) - (now.waited - l.anchor.waited)
		l.asleep += min(max(unbooked, 0), l.couldSleep)
		l.anchor, l.couldSleep = now, 0
	}
	l.last = now
	return Usage{CPU: now.ran - l.first.ran, Asleep: l.asleep}
}
