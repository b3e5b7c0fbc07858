//go:build linux

// Package agent is process 1 of a guest: it builds the root filesystem, reaps
// orphans, and serves the host's calls.
package agent

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

type agent struct {
	reaper  *reaper
	cgroups *cgroups
	random  int // /dev/urandom, held because a command may delete it
	meminfo int // /proc/meminfo
	disk    int // the scratch disk's root, which no path leads to
	// usedDisk says that the disk had been booted before.
	usedDisk bool
	sleep    sleep
	wishes   wishes

	processes processes
	syncers   syncers
	python    python
	bench     bench

	mu       sync.Mutex
	env      map[string]string // the sandbox's; replaced whole, never changed
	hostname string
	hostKey  []byte              // the seed of SSH's, made on first use
	running  map[string]*process // by exec id
	started  *process            // the start command, whose pipes would otherwise be collected
	image    protocol.Defaults
}

// Run boots the guest and serves the host. It returns only on failure.
func Run() error {
	disk, used, err := boot()
	if err != nil {
		return fmt.Errorf("boot: %w", err)
	}
	if err := quietenRuntime(); err != nil {
		return fmt.Errorf("tune the runtime: %w", err)
	}
	random, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/urandom: %w", err)
	}
	meminfo, err := unix.Open("/proc/meminfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /proc/meminfo: %w", err)
	}
	cgroups, err := newCgroups()
	if err != nil {
		return fmt.Errorf("set up cgroups: %w", err)
	}
	go endThrashing()
	port, err := openPort()
	if err != nil {
		return fmt.Errorf("open the host's port: %w", err)
	}
	a := &agent{reaper: newReaper(), cgroups: cgroups, random: random, meminfo: meminfo, disk: disk, usedDisk: used, running: map[string]*process{}}
	a.processes.output.Resized, a.python.turn = allowHeap, make(chan struct{}, 1)
	if err := a.wishes.listen(); err != nil {
		return fmt.Errorf("listen to the sandbox: %w", err)
	}
	return protocol.Serve(port, map[protocol.Op]protocol.Handler{
		protocol.OpClaim:    a.claim,
		protocol.OpSettle:   settle,
		protocol.OpExec:     a.exec,
		protocol.OpStdin:    a.stdin,
		protocol.OpSignal:   a.signal,
		protocol.OpUpload:   a.fileHandler(upload),
		protocol.OpDownload: a.fileHandler(download),
		protocol.OpUnpack:   a.fileHandler(unpack),
		protocol.OpPack:     a.fileHandler(pack),
		protocol.OpStat:     a.fileHandler(stat),
		protocol.OpList:     a.fileHandler(list),
		protocol.OpMkdir:    a.fileHandler(mkdir),
		protocol.OpRemove:   a.fileHandler(remove),

		protocol.OpQuiesce:   a.quiesce,
		protocol.OpWake:      a.wake,
		protocol.OpWatch:     a.wishes.watch,
		protocol.OpTerminate: terminate,
		protocol.OpGrow:      a.grow,
		protocol.OpMemory:    a.memoryInUse,

		protocol.OpRaiseNIC: raiseNIC,
		protocol.OpDial:     a.dial,

		protocol.OpSetDefaults: a.setDefaults,
		protocol.OpStart:       a.startCommand,

		protocol.OpSpawn:      a.spawn,
		protocol.OpProcesses:  a.processes.list,
		protocol.OpAwait:      a.processes.handler((*managed).await),
		protocol.OpFeed:       a.processes.handler((*managed).feed),
		protocol.OpCloseStdin: a.processes.handler((*managed).closeStdin),
		protocol.OpResize:     a.processes.handler((*managed).resize),
		protocol.OpKill:       a.processes.handler((*managed).signal),
		protocol.OpStop:       a.processes.handler((*managed).stop),
		protocol.OpFollow:     a.processes.handler((*managed).follow),
		protocol.OpShell:      a.shell,
		protocol.OpSSH:        a.ssh,
		protocol.OpSync:       a.fileHandler(a.sync),

		protocol.OpCode:      a.runCode,
		protocol.OpInterrupt: a.python.interrupt,
		protocol.OpReset:     a.python.reset,

		protocol.OpEquip: a.equip,
		protocol.OpStep:  a.step,
		protocol.OpHalt:  a.bench.halt,
		protocol.OpRenew: a.renew,
	})
}
