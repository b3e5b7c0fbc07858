//go:build linux

package host

import (
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const (
	diskTick = 250 * time.Millisecond
	// diskGrace is how far below the floor running sandboxes may take the free space.
	diskGrace = 256 << 20
	// smallDisk is too little to be worth a sandbox's life.
	smallDisk = 64 << 20
)

func (h *Host) diskFloor() int64 { return int64(h.Capacity.MinFreeDiskMiB) << 20 }

// checkDisk refuses new VMs below the floor.
func (h *Host) checkDisk() error {
	free, err := fsutil.FreeBytes(h.DataDir)
	if err == nil && free < h.diskFloor() {
		return api.Errorf(api.ReasonDiskFull, "the host's disk has %d MiB free and must keep %d; free some space, or lower --min-free-disk-mib",
			free>>20, h.Capacity.MinFreeDiskMiB)
	}
	return err
}

// guardDisk keeps sandboxes, whose sparse disks add up to more than the host has,
// from filling it: that would break every one of them, and the database. Well
// below the floor, it ends the one that is writing the most.
func (h *Host) guardDisk() {
	ticker := time.NewTicker(diskTick)
	defer ticker.Stop()
	var before map[*vm]int64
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
		if hog := fastestGrowing(before, now); hog != nil && free < h.diskFloor()-min(diskGrace, h.diskFloor()/2) {
			h.mu.Lock()
			hog.condemned = "it was filling the host's disk, which is nearly full"
			h.mu.Unlock()
			hog.Kill()
		}
		before = now
	}
}

// diskUse returns the bytes that each sandbox's disk takes on the host.
func (h *Host) diskUse() map[*vm]int64 {
	use := map[*vm]int64{}
	h.mu.Lock()
	for _, v := range h.sandboxes {
		if v != nil {
			use[v] = 0
		}
	}
	h.mu.Unlock()
	for v := range use {
		var stat syscall.Stat_t
		if syscall.Stat(v.disk(), &stat) == nil {
			use[v] = stat.Blocks * 512
		}
	}
	return use
}

func fastestGrowing(before, now map[*vm]int64) (hog *vm) {
	var most int64
	for v, was := range before {
		if grown := now[v] - was; grown > most && now[v] > smallDisk {
			hog, most = v, grown
		}
	}
	return hog
}
