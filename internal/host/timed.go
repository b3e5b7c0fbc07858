//go:build linux

package host

import (
	"context"
	"errors"
	"time"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const sampleEvery = 50 * time.Millisecond

var errTimeSpent = errors.New("time limit spent")

// CallTimed is Call under a time limit that neither emulation nor a busy host
// affects. It is spent by the VM's CPU time divided by the slowdown, plus its time
// asleep. The VM must have one vCPU and nothing else to do. Running out of time
// abandons the call, and is not an error.
func (h *Host) CallTimed(ctx context.Context, ref Ref, request protocol.Request, streams protocol.Streams, limit time.Duration) (protocol.Reply, Spent, error) {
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
	go func() { result <- spend(ctx, cancel, meter, slowdown, limit) }()
	reply, err := v.agent.Call(ctx, request, streams)
	cancel(nil)
	spent := <-result
	if spent.Exceeded {
		return protocol.Reply{}, spent, nil
	}
	return reply, spent, h.callError(v, err)
}

// spend samples meter until ctx ends, and ends it when limit is reached.
func spend(ctx context.Context, cancel context.CancelCauseFunc, meter *vmm.Meter, slowdown float64, limit time.Duration) (spent Spent) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	var asleep time.Duration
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
		spent.Exceeded = spent.Time > limit
	}
	cancel(errTimeSpent)
	return spent
}
