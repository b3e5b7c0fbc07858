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
