//go:build linux

package host

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledRestoreLosesItsTurnOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, began := make(chan struct{}, 1), time.Now()
		stalled, _ := takeTurn(t.Context(), turns, longestTurn)
		next, err := takeTurn(t.Context(), turns, longestTurn)
		if waited := time.Since(began); err != nil || waited != longestTurn {
			t.Fatalf("the next waited %v: %v", waited, err)
		}
		if stalled(); len(turns) != 1 {
			t.Error("the stalled one gave up the next one's turn")
		}
		if next(); len(turns) != 0 {
			t.Error("a turn is still held")
		}
	})
}

func TestAPoolIsNotFilledWhileItsCreatesQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, missed := &Host{restores: make(chan struct{}, 1)}, &template{pool: pool{floor: 2}}
		hungry := func() bool {
			synctest.Wait()
			h.mu.Lock()
			defer h.mu.Unlock()
			return missed.hungry(time.Now())
		}
		endFirst, _ := h.queue(t.Context(), missed)
		if !hungry() {
			t.Error("one restore kept it empty")
		}
		go func() {
			end, _ := h.queue(t.Context(), missed)
			end()
		}()
		if hungry() {
			t.Error("it would be filled ahead of a create")
		}
		if endFirst(); !hungry() {
			t.Error("it stays empty after the queue has gone")
		}
	})
}
