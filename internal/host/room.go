//go:build linux

package host

import (
	"context"
	"io"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

// The host's own copies stay above the floor of free disk space, so that they never
// take it from under running sandboxes.

// databaseRoom is kept whatever the floor, so that a refusal can be recorded.
const databaseRoom = 8 << 20

// checkDisk refuses new VMs below the floor.
func (h *Host) checkDisk() error { return h.checkRoom(0) }

func (h *Host) cancelIfDiskFills(ctx context.Context, cancel context.CancelFunc) {
	for {
		select {
		case <-time.After(diskTick):
		case <-ctx.Done():
			return
		}
		if h.checkDisk() != nil {
			cancel()
		}
	}
}

func (h *Host) checkRoom(bytes int64) error {
	done, err := h.takeRoom("", bytes)
	if err == nil {
		done()
	}
	return err
}

// takeRoom sets aside space for a clone of a file, and extra bytes, until done is
// called. Pooled copies of users' disks make way.
func (h *Host) takeRoom(copyOf string, extra int64) (done func(), err error) {
	need := h.cloneCost(copyOf) + extra
	for {
		free, err := fsutil.FreeBytes(h.DataDir)
		if err != nil {
			return nil, err
		}
		if err = h.roomIn(free, need); err != nil {
			if h.evictForDisk() {
				continue
			}
			return nil, err
		}
		if h.promise(free, need) {
			return func() { h.promise(free, -need) }, nil
		}
		// What the copies in progress have written counts twice, so wait and see.
		time.Sleep(20 * time.Millisecond)
	}
}

func (h *Host) cloneCost(path string) int64 {
	if path == "" || h.reflinks {
		return 0
	}
	return fsutil.Allocated(path)
}

func (h *Host) roomIn(free, need int64) error {
	if keep := max(h.diskFloor(), databaseRoom); free-need < keep {
		return api.Errorf(api.ReasonDiskFull, "the host's disk has %d MiB free, this needs %d or more, and %d must be kept; free some space, or lower --min-free-disk-mib",
			free>>20, need>>20+1, keep>>20)
	}
	return nil
}

func (h *Host) promise(free, bytes int64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if bytes > 0 && h.roomIn(free-h.promised, bytes) != nil {
		return false
	}
	h.promised += bytes
	return true
}

func (h *Host) evictForDisk() bool {
	h.mu.Lock()
	victim := h.takeSpare(func(t *template) bool { return t.Saved != "" })
	for _, t := range h.templates {
		if victim != nil && t.Saved != "" {
			t.holdOff = time.Now().Add(poolTick)
		}
	}
	h.mu.Unlock()
	if victim != nil {
		h.discard(victim)
	}
	return victim != nil
}

// spareRoomFor refuses a pool a disk that would not leave room for another.
func (h *Host) spareRoomFor(disk string) error { return h.spareRoom(2 * h.cloneCost(disk)) }

// spareRoom is checkRoom, but evicts nothing.
func (h *Host) spareRoom(bytes int64) error {
	free, err := fsutil.FreeBytes(h.DataDir)
	if err != nil {
		return err
	}
	return h.roomIn(free, bytes)
}

// cloneDisk is fsutil.Clone within the floor.
func (h *Host) cloneDisk(to, from string) error {
	done, err := h.takeRoom(from, 0)
	if err != nil {
		return err
	}
	defer done()
	return fsutil.Clone(to, from, 0o600)
}

// withinRoom stops a stream of unknown length at the floor.
type withinRoom struct {
	io.WriterAt
	host    *Host
	vm      *vm
	allowed int
}

// Reserve makes room in the VM's cgroup too, where those bytes pass through the page cache.
func (w *withinRoom) Reserve(bytes int64) (done func(), err error) {
	if err := w.vm.limitMemory(bytes); err != nil {
		return nil, err
	}
	free, err := w.host.takeRoom("", bytes)
	if err != nil {
		return nil, err
	}
	w.vm.reserved.Store(true)
	return func() { w.vm.reserved.Store(false); free() }, nil
}

func (w *withinRoom) WriteAt(p []byte, offset int64) (int, error) {
	const step = 8 << 20
	if w.allowed -= len(p); w.allowed < 0 {
		if err := w.host.checkRoom(step); err != nil {
			return 0, err
		}
		w.allowed = step - len(p)
	}
	return w.WriterAt.WriteAt(p, offset)
}
