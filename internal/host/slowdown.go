//go:build linux

package host

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

//go:embed slowdown.py
var slowdownScript string

const (
	maxCalibrationWait = 10 * time.Minute
	// nativePause leaves most of the core to the guest, which has far more to do.
	nativePause = 400 * time.Millisecond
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
		return 0, api.Errorf(api.ReasonPreparing, "measuring the guest's speed")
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
		var factor float64
		err := h.persist(h.ctx, func() (err error) {
			factor, err = h.measureSlowdown(h.ctx, t, b)
			return err
		})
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
	factor, err := compareSpeeds(ctx, v, b.tools)
	if err != nil {
		return 0, v.explain(err)
	}
	return factor, nil
}

func compareSpeeds(ctx context.Context, v *vm, tools *image.Tools) (float64, error) {
	meter, err := v.Meter()
	if err != nil {
		return 0, err
	}
	// Both sides take turns on one core: on a shared machine, speed differs by up to
	// half from one core, and from one second, to the next.
	marks := &lineMarks{meter: meter}
	guestDone := make(chan error, 1)
	go func() {
		_, err := v.run(ctx, marks, "python3", "-S", "-c", slowdownScript)
		guestDone <- err
	}()
	var native []float64
	pinErr := meter.ShareCore(func() {
		for err == nil && (len(guestDone) == 0 || len(native) == 0) {
			var rounds []float64
			rounds, err = nativeRounds(ctx, tools)
			native = append(native, rounds...)
			time.Sleep(nativePause)
		}
	})
	if err := errors.Join(err, pinErr); err != nil {
		return 0, fmt.Errorf("measure Python on the host: %w", err)
	}
	if err := <-guestDone; err != nil {
		return 0, fmt.Errorf("measure Python in a guest: %w", err)
	}
	guest := intervals(marks.seconds)
	if len(guest) == 0 {
		return 0, errors.New("measure Python in a guest: it did not run")
	}
	return max(1, math.Round(median(guest)/median(native)*10)/10), nil
}

func nativeRounds(ctx context.Context, tools *image.Tools) ([]float64, error) {
	out, err := tools.RunPython(ctx, slowdownScript)
	if err != nil {
		return nil, err
	}
	var marks []float64
	for field := range strings.FieldsSeq(out) {
		seconds, err := strconv.ParseFloat(field, 64)
		if err != nil {
			return nil, err
		}
		marks = append(marks, seconds)
	}
	if len(marks) < 2 {
		return nil, fmt.Errorf("it printed %q", out)
	}
	return intervals(marks), nil
}

func intervals(marks []float64) (between []float64) {
	for i := 1; i < len(marks); i++ {
		between = append(between, marks[i]-marks[i-1])
	}
	return between
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// lineMarks notes a VM's CPU time as each line of output arrives.
type lineMarks struct {
	meter   *vmm.Meter
	seconds []float64
}

func (m *lineMarks) Write(p []byte) (int, error) {
	usage, err := m.meter.Sample()
	for range bytes.Count(p, []byte("\n")) {
		m.seconds = append(m.seconds, usage.CPU.Seconds())
	}
	return len(p), err
}
