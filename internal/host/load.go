//go:build linux

package host

import (
	"context"
	"time"

	"github.com/prometheus/procfs"
)

// Load returns what a sandbox's VM has used, as the host sees it. The guest is not woken.
func (h *Host) Load(_ context.Context, ref Ref) (load Load, _ error) {
	v, err := h.find(ref)
	if err != nil {
		return load, err
	}
	for _, pid := range v.group.Processes() {
		if process, err := procfs.NewProc(pid); err == nil {
			stat, _ := process.Stat() // if it has just ended, that is reported as a death
			load.CPU += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	load.WrittenBytes = v.group.MemoryInUse()
	return load, nil
}
