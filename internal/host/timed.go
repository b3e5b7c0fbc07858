//go:build linux

package host

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const sampleEvery = 50 * time.Millisecond

var errTimeSpent = errors.New("time limit spent")

// CallTimed is Call under a time limit that neither emulation nor a busy host
// affects. It is spent by the VM's CPU time divided by the slowdown, plus its time
// asleep. The VM must have nothing else to do. Running out of time
// abandons the call, and is not an error.
func (h *Host) CallTimed(ctx context.Context, ref Ref, request protocol.Request, streams protocol.Streams, limit Limit) (protocol.Reply, Spent, error) {
	slowdown, err := h.Slowdown(ctx, maxCalibrationWait)
	if err != nil {
		return protocol.Reply{}, Spent{}, err
	}
	v, err := h.find(ref)
	if err != nil {
		return protocol.Reply{}, Spent{}, err
	}
	meter, err := v.Meter()
	if err != nil {
		return protocol.Reply{}, Spent{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	result := make(chan Spent)
	heard := &heard{Writer: streams.Out}
	streams.Out = heard
	go func() { result <- spend(ctx, cancel, meter, slowdown, limit, &heard.since) }()
	reply, err := v.agent.Call(ctx, request, streams)
	cancel(nil)
	spent := <-result
	if spent.Exceeded {
		return protocol.Reply{}, spent, nil
	}
	if _, spent.Refused = errors.AsType[*protocol.Fault](err); errors.Is(err, protocol.ErrUnreachable) {
		cause, dead := v.death()
		spent.EndedGuest = dead && vmm.IsGuestCause(cause)
	}
	return reply, spent, h.callError(v, err)
}

// heard notes that a guest has sent data.
type heard struct {
	io.Writer
	since atomic.Bool
}

func (h *heard) Write(p []byte) (int, error) {
	h.since.Store(true)
	return h.Writer.Write(p)
}

// spend samples meter until ctx ends, and ends it when limit is reached.
func spend(ctx context.Context, cancel context.CancelCauseFunc, meter *vmm.Meter, slowdown float64, limit Limit, heard *atomic.Bool) (spent Spent) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	var asleep, lapBegan time.Duration
	for over := false; !over && !spent.Exceeded; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			over = true
		}
		usage, err := meter.Sample()
		if err != nil {
			return spent // the VM is gone, which the call will find out
		}
		// Once the call is over, the guest is only waiting for the host to notice.
		if !over {
			asleep = usage.Asleep
		}
		spent.Time = time.Duration(float64(usage.CPU)/slowdown) + asleep
		spent.LongestLap = max(spent.LongestLap, spent.Time-lapBegan)
		if heard.Swap(false) {
			lapBegan = spent.Time
		}
		spent.Exceeded = spent.Time > limit.Total || (limit.Lap > 0 && spent.LongestLap > limit.Lap)
	}
	cancel(errTimeSpent)
	return spent
}
