//go:build linux

package host

import (
	"context"
	"time"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

const (
	// clockSlack is the most that a guest's clock is left behind without another try.
	clockSlack = 400 * time.Millisecond
	clockTries = 3
)

// keepTime follows a call that gave the guest the time at sent. Its clock is behind by
// as long as that was on its way, which on a busy host can be a second, so after a slow
// call it is set again. If that fails, the clock that the guest has will do.
func keepTime(sent time.Time, set func(time.Time) error) {
	for try := 0; try < clockTries && time.Since(sent) > clockSlack; try++ {
		if sent = time.Now(); set(sent) != nil {
			return
		}
	}
}

// setClock also wakes the guest, if it is quiesced.
func (v *vm) setClock(ctx context.Context, now time.Time) error {
	_, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpWake, UnixNano: now.UnixNano()}, protocol.Streams{})
	return err
}

// keepTime is for a guest that is awake.
func (v *vm) keepTime(ctx context.Context, sent time.Time) {
	keepTime(sent, func(now time.Time) error { return v.setClock(ctx, now) })
}
