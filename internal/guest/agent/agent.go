//go:build linux

// Package agent is process 1 of a guest: it builds the root filesystem, reaps
// orphans, and serves the host's calls.
package agent

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// heapLimit is the heap size at which the agent collects garbage.
const heapLimit = 20 << 20

type agent struct {
	reaper  *reaper
	cgroups *cgroups

	mu       sync.Mutex
	env      map[string]string // the sandbox's; replaced whole, never changed
	hostname string
	running  map[string]*process // by exec id
	held     *process
}

// Run boots the guest and serves the host. It returns only on failure.
func Run() error {
	// With a percentage set, Go also collects every two minutes, which a host
	// of idle guests would feel.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(heapLimit)
	if err := boot(); err != nil {
		return fmt.Errorf("boot: %w", err)
	}
	cgroups, err := newCgroups()
	if err != nil {
		return fmt.Errorf("set up cgroups: %w", err)
	}
	port, err := openPort()
	if err != nil {
		return fmt.Errorf("open the host's port: %w", err)
	}
	a := &agent{reaper: newReaper(), cgroups: cgroups, running: map[string]*process{}}
	return protocol.Serve(port, map[protocol.Op]protocol.Handler{
		protocol.OpClaim:    a.claim,
		protocol.OpSettle:   settle,
		protocol.OpExec:     a.exec,
		protocol.OpHold:     a.hold,
		protocol.OpStdin:    a.stdin,
		protocol.OpSignal:   a.signal,
		protocol.OpUpload:   fileHandler(upload),
		protocol.OpDownload: fileHandler(download),
		protocol.OpUnpack:   fileHandler(unpack),
		protocol.OpPack:     fileHandler(pack),
		protocol.OpStat:     fileHandler(stat),
		protocol.OpList:     fileHandler(list),
		protocol.OpMkdir:    fileHandler(mkdir),
		protocol.OpRemove:   fileHandler(remove),
	})
}
