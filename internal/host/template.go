//go:build linux

package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// retryBuildAfter is how long a failed build's error is repeated before another try.
const retryBuildAfter = 5 * time.Second

// FirstUse comes before the step in the error of a Prepare that has not finished.
const FirstUse = "first use: "

// template is a Template's state on this host. Host.mu guards it.
type template struct {
	Template
	build *build
	pool
	dropped bool // with its saved state or its image
}

// pooled reports whether VMs may be restored before they are asked for. Those of
// a user's snapshot may only if its commands stand still meanwhile.
func (t *template) pooled() bool {
	if b := t.ready(); b != nil && t.resumes() && !b.snapshot.Frozen {
		return false
	}
	return t.Runner == nil && !t.Unpooled
}

// build is the one shared preparation of a template. It runs whether or not
// callers stay for it.
type build struct {
	step   string // guarded by Host.mu
	done   chan struct{}
	cancel context.CancelFunc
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
	driver   vmm.Driver
	install  vmm.Install
	// start is the command that the snapshot holds, frozen, if there is one.
	start *api.Start
}

// theirs reports whether a user's code may run in the template's VMs before they are claimed.
func (b *base) theirs(t *template) bool {
	return t.Saved != "" || b.start != nil || image.IsUsers(b.root.Name)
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
	t := h.entry(spec)
	if b := t.build; b == nil || (b.finished() && b.err != nil && time.Since(b.ended) > retryBuildAfter) {
		t.build = h.startBuild(spec)
	}
	return t
}

// entry is template without the build. The caller holds h.mu.
func (h *Host) entry(spec Template) *template {
	key := digest(spec)
	if h.templates[key] == nil {
		h.templates[key] = &template{Template: spec}
	}
	return h.templates[key]
}

func (h *Host) startBuild(spec Template) *build {
	ctx, cancel := context.WithCancel(h.ctx)
	b := &build{step: "starting", done: make(chan struct{}), cancel: cancel}
	progress := func(step string) {
		h.Log.Info(step)
		h.mu.Lock()
		defer h.mu.Unlock()
		b.step = step
	}
	started := h.background(func() {
		defer cancel()
		b.err = h.persist(ctx, func() (err error) {
			b.base, err = h.buildBase(ctx, spec, progress)
			return err
		})
		if b.err = hostError(b.err); b.err != nil && ctx.Err() == nil && api.ReasonOf(b.err) != api.ReasonInvalid {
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

// Describe is Prepare, and says what the template holds.
func (h *Host) Describe(ctx context.Context, spec Template, wait time.Duration) (Description, error) {
	_, b, err := h.prepared(ctx, spec, wait)
	if err != nil {
		return Description{}, err
	}
	_ = os.Chtimes(b.snapshot.Dir, time.Time{}, time.Now()) // for Trim
	return Description{ImageDigest: b.root.Digest, ToolVersion: b.snapshot.ToolVersion}, nil
}

func (h *Host) prepared(ctx context.Context, spec Template, wait time.Duration) (*template, *base, error) {
	if err := cmp.Or(h.fits(spec), h.checkDisk()); err != nil {
		return nil, nil, err
	}
	if spec.Saved != "" {
		began := time.Now()
		if err := h.fetchSaved(ctx, spec.Saved, wait); err != nil {
			return nil, nil, err
		}
		wait -= time.Since(began)
	}
	if spec.resumes() {
		return h.preparedSaved(ctx, spec, wait)
	}
	if spec.Saved != "" {
		if _, _, err := h.openDisk(spec.Saved); err != nil {
			return nil, nil, err
		}
	}
	defer h.holdImage(spec.Image)()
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
			return nil, nil, api.Errorf(api.ReasonPreparing, "%s%s", FirstUse, b.step)
		}
	}
	if b.err != nil && spec.Saved != "" && !h.hasSaved(spec.Saved) {
		return nil, nil, errDeleted
	}
	if errors.Is(b.err, context.Canceled) && h.ctx.Err() == nil {
		return nil, nil, errImageGone
	}
	if b.err != nil && api.ReasonOf(b.err) == "" {
		// The operator's to fix, so it is worded for them and passed on whole.
		return nil, nil, api.Errorf(api.ReasonInternal, "%v", b.err)
	}
	return t, b.base, b.err
}

// preparedSaved looks at a saved state afresh each time, since it may have been
// damaged or mended. The template only gives it a pool.
func (h *Host) preparedSaved(ctx context.Context, spec Template, wait time.Duration) (*template, *base, error) {
	b, err := h.openSaved(ctx, spec.Saved, wait)
	if err != nil {
		return nil, nil, err
	}
	if spec.Unpooled {
		return &template{Template: spec}, b, nil
	}
	done := &build{done: make(chan struct{}), cancel: func() {}, base: b}
	close(done.done)
	h.mu.Lock()
	defer h.mu.Unlock()
	t := h.entry(spec)
	t.build = done
	return t, b, nil
}

// dropTemplates forgets the templates of a saved state.
func (h *Host) dropTemplates(saved string) {
	h.dropWhere(func(t Template) bool { return t.Saved == saved })
}

// dropWhere forgets some templates, and ends their builds and pools.
func (h *Host) dropWhere(unwanted func(Template) bool) {
	var (
		builds []*build
		idle   []*vm
	)
	h.mu.Lock()
	for key, t := range h.templates {
		if unwanted(t.Template) {
			delete(h.templates, key)
			t.dropped, builds, idle = true, append(builds, t.build), append(idle, t.idle...)
			for len(t.idle) > 0 {
				t.drop(t.idle[0])
			}
		}
	}
	h.mu.Unlock()
	for _, b := range builds {
		b.cancel()
		<-b.done
	}
	for _, v := range idle {
		h.discard(v)
	}
}

// forgetIfDamaged has a template built again if its snapshot is no longer whole.
func (h *Host) forgetIfDamaged(t *template, b *base) bool {
	err := b.snapshot.Check()
	if err == nil {
		return false
	}
	if t.resumes() || (t.Saved != "" && !h.hasSaved(t.Saved)) {
		h.dropTemplates(t.Saved)
		return true
	}
	h.Log.Warn("a base snapshot is damaged and will be made again", "error", err)
	h.mu.Lock()
	defer h.mu.Unlock()
	if t.ready() == b {
		t.build = h.startBuild(t.Template)
	}
	return true
}
