//go:build linux

package vmm

import (
	"testing"
	"time"
)

// A timeline has a letter for each 10 ms: the vCPU runs, waits for a core, sleeps,
// is halted while another thread works, or is throttled.
// As in the kernel, a wait is booked only when it is over.
func usageOf(timeline string) (usage Usage) {
	const tick = 10 * time.Millisecond
	now := reading{at: time.Unix(0, 0), idle: true, halted: true}
	l, waiting := newLedger(now), time.Duration(0)
	for _, state := range timeline {
		now.at, now.idle, now.halted = now.at.Add(tick), state == 's', state == 's' || state == 'h'
		if state == 'w' {
			waiting += tick
		} else {
			now.waited, waiting = now.waited+waiting, 0
		}
		if state == 'r' {
			now.ran += tick
		}
		usage = l.add(now)
	}
	return usage
}

func TestOnlyRunningAndSleepingAreCharged(t *testing.T) {
	for timeline, want := range map[string][2]time.Duration{
		"rrrr":                {40, 0},
		"ssss":                {0, 40},
		"shhhhhs":             {0, 70},
		"rwwwwwwwrwwwwwwww":   {20, 0},
		"sswwwwwwwwrsswwwwrs": {20, 50},
		"rtttttttttttttttr":   {20, 0},
		"srtttttttttttttttrs": {20, 30}, // off by at most one interval
	} {
		if got := usageOf(timeline); got != (Usage{CPU: want[0] * time.Millisecond, Asleep: want[1] * time.Millisecond}) {
			t.Errorf("%s: got %+v, want %d ms", timeline, got, want)
		}
	}
}
