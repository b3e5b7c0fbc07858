//go:build linux

package qemu

import (
	"math"
	"time"
)

// measureTSC returns the rate of the host's time-stamp counter in kHz. An emulated
// guest reads that same counter, and keeps time by it; left to calibrate it, the
// guest's kernel hangs.
func measureTSC() int {
	startTime, startTicks := clockPair()
	time.Sleep(100 * time.Millisecond)
	endTime, endTicks := clockPair()
	return int(math.Round(float64(endTicks-startTicks) / endTime.Sub(startTime).Seconds() / 1000))
}

// clockPair reads both clocks together, keeping the try that was least disturbed.
func clockPair() (at time.Time, ticks uint64) {
	best := uint64(math.MaxUint64)
	for range 100 {
		before := readTSC()
		now := time.Now()
		if gap := readTSC() - before; gap < best {
			best, at, ticks = gap, now, before+gap/2
		}
	}
	return at, ticks
}
