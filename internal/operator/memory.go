//go:build linux

package operator

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A daemon is at rest if it allocates less than restingBytes in restPeriod.
	restPeriod   = 5 * time.Second
	restingBytes = 4 << 20
	// worthReleasing is how far its memory must have grown since it was last released.
	worthReleasing = 2 << 20
)

// releaseAtRest gives back to the machine what a daemon's busy spell has left. Go would keep
// twice the live heap of that spell for minutes.
func releaseAtRest(ctx context.Context, period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var before, least int64
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		allocated, held := readMemory()
		if allocated-before < restingBytes && held-least > worthReleasing {
			debug.FreeOSMemory()
			_, least = readMemory()
		}
		before, least = allocated, min(least, held)
	}
}

// readMemory returns the bytes that have ever been allocated, and those that Go holds now.
func readMemory() (allocated, held int64) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64() - samples[2].Value.Uint64())
}
