//go:build linux

package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// retryBuildAfter is how long a failed build's error is repeated before another try.
const retryBuildAfter = 5 * time.Second

// template is a Template's state on this host. Host.mu guards it.
type template struct {
	Template
	build *build
	pool
}

// build is the one shared preparation of a template. It runs whether or not
// callers stay for it.
type build struct {
	step string // guarded by Host.mu
	done chan struct{}
	// Set before done is closed.
	base  *base
	err   error
	ended time.Time
}

// base is all that restoring a template takes.
type base struct {
	snapshot *snapshot.Snapshot
	tools    *image.Tools
	root     image.Root
}

func digest(v any) string {
	text, _ := json.Marshal(v) // only plain structs come here
	return fmt.Sprintf("%.10x", sha256.Sum256(text))
}

func (b *build) finished() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// ready returns the template's base, if it has been built.
func (t *template) ready() *base {
	if t.build != nil && t.build.finished() {
		return t.build.base
	}
	return nil
}

// template returns the state of spec, and starts a build if it needs one. The
// caller holds h.mu.
func (h *Host) template(spec Template) *template {
	key := digest(spec)
	t := h.templates[key]
	if t == nil {
		t = &template{Template: spec}
		h.templates[key] = t
	}
	if b := t.build; b == nil || (b.finished() && b.err != nil && time.Since(b.ended) > retryBuildAfter) {
		t.build = h.startBuild(spec)
	}
	return t
}

func (h *Host) startBuild(spec Template) *build {
	b := &build{step: "starting", done: make(chan struct{})}
	progress := func(step string) {
		h.Log.Info(step)
		h.mu.Lock()
		defer h.mu.Unlock()
		b.step = step
	}
	started := h.background(func() {
		b.base, b.err = h.buildBase(h.ctx, spec, progress)
		if b.err != nil && h.ctx.Err() == nil {
			h.Log.Error("cannot prepare an image", "image", spec.Image, "error", b.err)
		}
		b.ended = time.Now()
		close(b.done)
		h.pokePool()
	})
	if !started {
		b.err, b.ended = errClosed, time.Now()
		close(b.done)
	}
	return b
}

// Prepare makes sure that sandboxes of a template can be started. If that takes
// longer than wait, it fails with api.ReasonPreparing and says how far it is.
func (h *Host) Prepare(ctx context.Context, spec Template, wait time.Duration) error {
	_, _, err := h.prepared(ctx, spec, wait)
	return err
}

func (h *Host) prepared(ctx context.Context, spec Template, wait time.Duration) (*template, *base, error) {
	if err := cmp.Or(h.fits(spec), h.checkDisk()); err != nil {
		return nil, nil, err
	}
	h.mu.Lock()
	t := h.template(spec)
	b := t.build
	h.mu.Unlock()
	if !b.finished() {
		timer := time.NewTimer(wait)
		defer timer.Stop()
		select {
		case <-b.done:
		case <-ctx.Done():
			return nil, nil, context.Cause(ctx)
		case <-timer.C:
			h.mu.Lock()
			defer h.mu.Unlock()
			return nil, nil, api.Errorf(api.ReasonPreparing, "first use: %s", b.step)
		}
	}
	if b.err != nil && api.ReasonOf(b.err) == "" {
		// The operator's to fix, so it is worded for them and passed on whole.
		return nil, nil, api.Errorf(api.ReasonInternal, "%v", b.err)
	}
	return t, b.base, b.err
}

// forgetIfDamaged has a template built again if its snapshot is no longer whole.
func (h *Host) forgetIfDamaged(t *template, b *base) bool {
	err := b.snapshot.Check()
	if err == nil {
		return false
	}
	h.Log.Warn("a base snapshot is damaged and will be made again", "error", err)
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.ready() == b {
		t.build = h.startBuild(t.Template)
	}
	return true
}
