//go:build linux

package agent

import (
	"runtime/debug"

	"github.com/mayfly-vm/mayfly/internal/guest/timers"
)

// heapLimit is the size at which the agent collects garbage.
const heapLimit = 20 << 20

// quietenRuntime stops Go's runtime from waking up for nothing, which is dear in a VM.
func quietenRuntime() error {
	// With a percentage set, Go also collects every two minutes.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(heapLimit)
	return timers.Slacken()
}

// allowHeap makes room for what is kept, so that it is not collected again and again.
func allowHeap(mib int) { debug.SetMemoryLimit(heapLimit + int64(mib)<<20*5/4) }
