//go:build linux

package host

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClockThatWasSlowToArriveIsSetAgain(t *testing.T) {
	const quick, slow = time.Millisecond, 2 * time.Second
	for name, c := range map[string]struct {
		delays []time.Duration // of the first call, and of each that must follow
		err    error
	}{
		"a quick call":          {delays: []time.Duration{quick}},
		"until one is quick":    {delays: []time.Duration{slow, slow, quick}},
		"a host that is busy":   {delays: []time.Duration{slow, slow, slow, slow}},
		"an agent that refuses": {delays: []time.Duration{slow, slow}, err: errors.ErrUnsupported},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sent, calls := time.Now(), 1
				time.Sleep(c.delays[0])
				keepTime(sent, func(now time.Time) error {
					if calls == len(c.delays) || !now.Equal(time.Now()) {
						t.Fatalf("call %d has the time %v at %v", calls+1, now, time.Now())
					}
					time.Sleep(c.delays[calls])
					calls++
					return c.err
				})
				if calls != len(c.delays) {
					t.Errorf("%d calls, want %d", calls, len(c.delays))
				}
			})
		})
	}
}
