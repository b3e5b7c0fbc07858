//go:build linux

package host

import (
	"io"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const (
	diskTick = 250 * time.Millisecond
	// diskGrace is how far below the floor running sandboxes may take the free space.
	diskGrace = 256 << 20
	// smallDisk is too little to be worth a sandbox's life.
	smallDisk = 64 << 20
	// databaseRoom is kept whatever the floor, so that a refusal can be recorded.
	databaseRoom = 8 << 20
)

func (h *Host) diskFloor() int64 { return int64(h.Capacity.MinFreeDiskMiB) << 20 }

// checkDisk refuses new VMs below the floor.
func (h *Host) checkDisk() error { return h.checkRoom("", 0) }

// checkRoom refuses a clone of a file, and extra bytes, that would leave less than the floor.
func (h *Host) checkRoom(copyOf string, extra int64) error {
	if copyOf != "" && !h.reflinks {
		extra += fsutil.Allocated(copyOf)
	}
	free, err := fsutil.FreeBytes(h.DataDir)
	if err == nil && free-extra < max(h.diskFloor(), databaseRoom) {
		return api.Errorf(api.ReasonDiskFull, "the host's disk has %d MiB free, this needs %d or more, and %d must be kept; free some space, or lower --min-free-disk-mib",
			free>>20, extra>>20+1, max(h.diskFloor(), databaseRoom)>>20)
	}
	return err
}

// cloneDisk is fsutil.Clone within the floor.
func (h *Host) cloneDisk(to, from string) error {
	if err := h.checkRoom(from, 0); err != nil {
		return err
	}
	return fsutil.Clone(to, from, 0o600)
}

// withinRoom stops a stream of unknown length at the floor.
type withinRoom struct {
	io.WriterAt
	host    *Host
	allowed int
}

func (w *withinRoom) WriteAt(p []byte, offset int64) (int, error) {
	const step = 8 << 20
	if w.allowed -= len(p); w.allowed < 0 {
		if err := w.host.checkRoom("", step); err != nil {
			return 0, err
		}
		w.allowed = step - len(p)
	}
	return w.WriterAt.WriteAt(p, offset)
}

// guardDisk keeps sandboxes, whose sparse disks add up to more than the host has,
// from filling it: that would break every one of them, and the database. Well
// below the floor, it ends the one that is writing the most.
func (h *Host) guardDisk() {
	ticker := time.NewTicker(diskTick)
	defer ticker.Stop()
	var (
		before     map[*vm]diskUse
		freeBefore int64
	)
	for {
		select {
		case <-ticker.C:
		case <-h.ctx.Done():
			return
		}
		free, err := fsutil.FreeBytes(h.DataDir)
		if err != nil || free >= h.diskFloor() {
			before = nil
			continue
		}
		now := h.diskUse()
		if hog := fastestGrowing(before, now, h.reflinks && free < freeBefore); hog != nil && free < h.diskFloor()-min(diskGrace, h.diskFloor()/2) {
			h.condemn(hog, "it was filling the host's disk, which is nearly full")
		}
		before, freeBefore = now, free
	}
}

// diskUse is the bytes that a sandbox's disk takes on the host, and that its
// monitor has written.
type diskUse struct{ allocated, written int64 }

func (h *Host) diskUse() map[*vm]diskUse {
	use := map[*vm]diskUse{}
	h.mu.Lock()
	for _, v := range h.sandboxes {
		if v != nil {
			use[v] = diskUse{}
		}
	}
	h.mu.Unlock()
	for v := range use {
		one := diskUse{allocated: fsutil.Allocated(v.disk())}
		for _, pid := range v.group.Processes() {
			if proc, err := procfs.NewProc(pid); err == nil {
				counts, _ := proc.IO()
				one.written += int64(counts.WriteBytes)
			}
		}
		use[v] = one
	}
	return use
}

// fastestGrowing goes by writes too if unsharing is set: overwriting a block that a
// reflink shares takes space, and leaves the file no larger.
func fastestGrowing(before, now map[*vm]diskUse, unsharing bool) (hog *vm) {
	var most int64
	for v, was := range before {
		grown := now[v].allocated - was.allocated
		if unsharing {
			grown = max(grown, now[v].written-was.written)
		}
		if grown > most && now[v].allocated > smallDisk {
			hog, most = v, grown
		}
	}
	return hog
}
