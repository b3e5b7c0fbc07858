//go:build linux

package judge

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// whole is what the slots share.
const whole = 1 << 40

// slots bounds the programs that run at once. Its waiters are served in turn. How many there
// are changes as a cluster's hosts come and go, so a slot is a share of the whole.
type slots struct {
	count  func() int
	shares *semaphore.Weighted
}

func newSlots(count func() int) slots { return slots{count, semaphore.NewWeighted(whole)} }

// slot is one that is held.
type slot struct {
	slots
	share int64
}

func (s slots) take(ctx context.Context) (slot, error) {
	held := slot{s, whole / int64(s.count())}
	return held, s.shares.Acquire(ctx, held.share)
}

func (s slot) release() { s.shares.Release(s.share) }

// lend lets another have it while f runs.
func (s slot) lend(f func()) {
	s.release()
	f()
	_ = s.shares.Acquire(context.Background(), s.share) // which only a context could fail
}
