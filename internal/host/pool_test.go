//go:build linux

package host

import (
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

func TestPoolFollowsDemand(t *testing.T) {
	h, pooled, preloaded := &Host{Config: Config{PoolMax: 4}}, new(template), new(template)
	preloaded.Runner = new(protocol.Runner)
	for range 9 {
		h.takePooled(pooled)
		h.takePooled(preloaded)
	}
	if pooled.target() != 4 || preloaded.target() != 0 {
		t.Fatalf("after misses, the targets are %d and %d", pooled.target(), preloaded.target())
	}
	now := time.Now()
	for _, step := range []struct {
		after time.Duration
		want  int
	}{{time.Second, 4}, {shrinkAfter, 3}, {time.Second, 3}, {shrinkAfter, 2}, {2 * shrinkAfter, 1}, {2 * shrinkAfter, 1}, {drainAfter, 0}} {
		now = now.Add(step.after)
		if pooled.decay(now); pooled.target() != step.want {
			t.Fatalf("after %v more, the target is %d, not %d", step.after, pooled.target(), step.want)
		}
	}
}

// A busy host starves a warming VM until its restore times out.
func TestAPoolIsRetriedSoonAfterASlowFailure(t *testing.T) {
	for _, c := range []struct {
		took   time.Duration
		theirs bool
		want   time.Duration
	}{
		{0, false, 5 * time.Second},
		{restoreTimeout, false, 5 * time.Second},
		{0, true, 5 * time.Second},
		{10 * time.Second, true, 35 * time.Second},
		{restoreTimeout, true, 65 * time.Second},
	} {
		if got := retryAfter(c.took, c.theirs); got != c.want {
			t.Errorf("after %v, with a user's state %v, it waits %v, not %v", c.took, c.theirs, got, c.want)
		}
	}
}
