//go:build linux

package host

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

//go:embed slowdown.py
var slowdownScript string

const (
	maxCalibrationWait = 10 * time.Minute
	nativeRuns         = 5
)

// calibration is the one shared measurement of the slowdown.
type calibration struct {
	mu     sync.Mutex
	done   chan struct{} // nil until it starts, and again after a failure
	factor float64
	err    error
}

// Slowdown returns how many times more CPU time Python takes in a guest than on
// the host. It is measured once in a daemon's life, with the same interpreter on
// both sides. If that takes longer than wait, it fails with api.ReasonPreparing.
func (h *Host) Slowdown(ctx context.Context, wait time.Duration) (float64, error) {
	deadline := time.Now().Add(wait)
	t, b, err := h.prepared(ctx, h.Default, wait)
	if err != nil {
		return 0, err
	}
	c := &h.slowdown
	c.mu.Lock()
	if c.factor > 0 {
		defer c.mu.Unlock()
		return c.factor, nil
	}
	if c.done == nil {
		h.calibrate(t, b)
	}
	done := c.done
	c.mu.Unlock()
	if done == nil {
		return 0, errClosed
	}
	select {
	case <-done:
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.factor, c.err
	case <-time.After(time.Until(deadline)):
		return 0, api.Errorf(api.ReasonPreparing, "first use: measuring the guest's speed")
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// calibrate starts the measurement. The caller holds h.slowdown.mu.
func (h *Host) calibrate(t *template, b *base) {
	c, done := &h.slowdown, make(chan struct{})
	h.mu.Lock()
	defer h.mu.Unlock()
	started := h.background(func() {
		defer close(done)
		factor, err := h.measureSlowdown(h.ctx, t, b)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.factor, c.err = factor, err; err != nil {
			c.done = nil
			return
		}
		h.Log.Info("measured the guest's speed", "slowdown", factor)
	})
	if started {
		c.done = done
	}
}

func (h *Host) measureSlowdown(ctx context.Context, t *template, b *base) (float64, error) {
	v, err := h.restore(ctx, t, b, true)
	if err != nil {
		return 0, err
	}
	defer h.discard(v)
	meter, err := v.Meter()
	if err != nil {
		return 0, err
	}
	marks := &lineMarks{meter: meter}
	if _, err := v.run(ctx, marks, "python3", "-S", "-c", slowdownScript); err != nil || len(marks.cpu) != 2 {
		return 0, fmt.Errorf("measure Python in a guest: got %d of 2 marks: %w", len(marks.cpu), err)
	}
	native := make([]float64, nativeRuns)
	for i := range native {
		out, err := b.tools.RunPython(ctx, slowdownScript)
		if err == nil {
			_, err = fmt.Sscanf(out, "0\n%g", &native[i])
		}
		if err != nil {
			return 0, fmt.Errorf("measure Python on the host: %w", err)
		}
	}
	slices.Sort(native)
	factor := (marks.cpu[1] - marks.cpu[0]).Seconds() / native[nativeRuns/2]
	return max(1, math.Round(factor*10)/10), nil
}

// lineMarks notes a VM's CPU time as each line of output arrives.
type lineMarks struct {
	meter *vmm.Meter
	cpu   []time.Duration
}

func (m *lineMarks) Write(p []byte) (int, error) {
	usage, err := m.meter.Sample()
	for range bytes.Count(p, []byte("\n")) {
		m.cpu = append(m.cpu, usage.CPU)
	}
	return len(p), err
}
