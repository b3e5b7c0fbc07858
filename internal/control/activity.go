//go:build linux

package control

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// activity knows when each sandbox was last used. On one machine it is not stored: after a
// restart every sandbox has its whole allowance again.
type activity struct {
	mu    sync.Mutex
	since time.Time
	uses  map[string]use
	// unshared, in a cluster, has those that the other replicas have yet to be told of.
	unshared map[string]struct{}
}

type use struct {
	calls int
	last  time.Time
	// noPauseUntil follows a pause that failed, or traffic on the network.
	noPauseUntil time.Time
}

// touch notes a use, which adds change to the calls in progress.
func (a *activity) touch(id string, change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if u, known := a.uses[id]; known || change >= 0 { // it may have ended during the call
		a.uses[id] = use{calls: max(0, u.calls+change), last: time.Now()}
	}
	if a.unshared != nil {
		a.unshared[id] = struct{}{}
	}
}

// takeUnshared includes those that are still in use. It forgets the long unused, whose end another replica may have seen to.
func (a *activity) takeUnshared() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, u := range a.uses {
		if u.calls > 0 {
			a.unshared[id] = struct{}{}
		} else if time.Since(u.last) > time.Minute && time.Now().After(u.noPauseUntil) {
			delete(a.uses, id)
		}
	}
	defer clear(a.unshared)
	return slices.Collect(maps.Keys(a.unshared))
}

// usedAt notes a use through another replica.
func (a *activity) usedAt(id string, at time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if u := a.uses[id]; at.After(u.last) {
		u.last = at
		a.uses[id] = u
	}
}

func (a *activity) putOffPause(id string, by time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	u := a.uses[id]
	u.noPauseUntil = time.Now().Add(by)
	a.uses[id] = u
}

func (a *activity) mayPause(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Now().After(a.uses[id].noPauseUntil)
}

func (a *activity) forget(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.uses, id)
}

func (a *activity) busy(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.uses[id].calls > 0
}

// idleFor reports whether a sandbox, which was first ready at born, has gone
// unused for the given time. Zero seconds is never.
func (a *activity) idleFor(id string, born time.Time, seconds int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	u := a.uses[id]
	return seconds > 0 && u.calls == 0 && min(time.Since(u.last), time.Since(born), time.Since(a.since)) >= time.Duration(seconds)*time.Second
}
