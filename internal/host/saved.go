//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// A saved state is a snapshot of a sandbox, under a name that control chose.

// sealDelay keeps the syncing of merged memory out of the way of the restores that
// tend to follow a capture.
const sealDelay = 2 * time.Second

// suspectAfter is many times what a restore takes.
const suspectAfter = 10 * time.Second

var errDeleted = api.Errorf(api.ReasonNotFound, "the snapshot has been deleted")

// finishing is the merging and sealing of a saved state, which follow its capture.
type finishing struct {
	cancel       context.CancelFunc
	merged, done chan struct{}
	hurry        chan struct{} // a send ends the wait between the two
	mergeErr     error         // set before merged is closed
}

// finish starts to finish s, unless that is done or in progress.
func (h *Host) finish(s *snapshot.Snapshot) *finishing {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := h.finishing[s.Name()]; f != nil {
		return f
	}
	ctx, cancel := context.WithCancel(h.ctx)
	f := &finishing{cancel: cancel, merged: make(chan struct{}), done: make(chan struct{}), hurry: make(chan struct{}, 1)}
	work := func() {
		defer close(f.done)
		defer cancel()
		again := func() { // whoever next needs it tries again
			h.mu.Lock()
			defer h.mu.Unlock()
			if h.finishing[s.Name()] == f {
				delete(h.finishing, s.Name())
			}
		}
		err := s.Merge(ctx, h.takeRoom)
		if f.mergeErr = err; err != nil {
			again()
		}
		close(f.merged)
		if err == nil {
			select {
			case <-time.After(sealDelay):
			case <-f.hurry:
			case <-ctx.Done():
			}
			if err = s.Seal(ctx); err != nil {
				again()
			}
		}
		if err != nil && ctx.Err() == nil && h.hasSaved(s.Name()) {
			h.Log.Warn("a saved state is left unfinished", "name", s.Name(), "error", err)
		}
	}
	if h.finishing[s.Name()] = f; !h.background(work) {
		cancel()
		f.mergeErr = errClosed
		close(f.merged)
		close(f.done)
	}
	return f
}

// hurry has a saved state sealed as soon as it is merged, if it is being finished.
func (h *Host) hurry(name string) *finishing {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.finishing[name]
	if f != nil {
		select {
		case f.hurry <- struct{}{}:
		default:
		}
	}
	return f
}

// settled waits for a saved state to be as finished as it will get, or for ctx.
func (h *Host) settled(ctx context.Context, name string) {
	if f := h.hurry(name); f != nil {
		select {
		case <-f.done:
		case <-ctx.Done():
		}
	}
}

func (h *Host) hasSaved(name string) bool {
	_, err := os.Stat(h.path(snapshotsDir, name))
	return !errors.Is(err, os.ErrNotExist)
}

// HasSaved reports whether a state has been saved whole.
func (h *Host) HasSaved(_ context.Context, name string) (bool, error) { return h.hasSaved(name), nil }

// CheckSaved refuses a saved state that could not be restored.
func (h *Host) CheckSaved(ctx context.Context, name string) error {
	if b := h.bucket.Load(); b != nil && !h.hasSaved(name) {
		_, err := b.Head(ctx, name)
		if errors.Is(err, bucket.ErrNotFound) {
			return errDeleted
		}
		return bucketError(err)
	}
	_, err := h.openSaved(ctx, name, 0)
	if api.ReasonOf(err) == api.ReasonUnrestorable || errors.Is(err, errDeleted) {
		return err
	}
	return nil // whatever else stands in the way will pass
}

// CopyDisk saves the disk of a saved state under a new name.
func (h *Host) CopyDisk(ctx context.Context, from, name string) error {
	if err := h.fetchSaved(ctx, from, patient); err != nil {
		return err
	}
	source, _, err := h.openDisk(from)
	if err != nil {
		return err
	}
	if source.Unsynced {
		return api.Errorf(api.ReasonConflict, "the sandbox was paused before it had written out its disk; resume it first, or take a full snapshot")
	}
	s, err := snapshot.Write(h.path(snapshotsDir, name), source.Origin, func(s *snapshot.Snapshot) error { return h.cloneDisk(s.Disk(), source.Disk()) })
	if err == nil {
		h.finish(s)
	}
	return hostError(err)
}

// openDisk returns a saved state whose disk can be booted, and the image beneath that.
func (h *Host) openDisk(name string) (*snapshot.Snapshot, image.Root, error) {
	s, err := snapshot.Read(h.path(snapshotsDir, name))
	if err == nil {
		err = s.CheckDisk()
	}
	var root image.Root
	if err == nil {
		h.holdImage(h.localName(s.Image))()
		root.Asset, err = h.pinned(s.Image)
	}
	switch {
	case err == nil:
		return s, root, nil
	case !h.hasSaved(name):
		return nil, root, errDeleted
	}
	return nil, root, api.Errorf(api.ReasonUnrestorable, "the saved state cannot be used here (%v); put %s back from a backup", err, snapshotsDir+"/"+name)
}

func (h *Host) pinned(want snapshot.Asset) (image.Asset, error) {
	asset, err := h.images.Pinned(want.Name)
	if err != nil || asset.Digest != want.Digest {
		asset, err = h.images.Pinned(variantOf(want))
	}
	if err != nil || asset.Digest != want.Digest {
		return asset, fmt.Errorf("%s/%s, which it was made with, is missing or has been rebuilt", assetsDir, want.Name)
	}
	return asset, nil
}

// openSaved returns a saved state whose memory this host can restore. If merging
// that takes longer than wait, it fails with api.ReasonPreparing.
func (h *Host) openSaved(ctx context.Context, name string, wait time.Duration) (_ *base, err error) {
	b := new(base)
	if b.snapshot, b.root, err = h.openDisk(name); err != nil {
		return nil, err
	}
	if err := h.monitorOf(b, b.snapshot.Origin); err != nil {
		return nil, h.refusal(name, err)
	}
	f := h.finish(b.snapshot)
	// Even an impatient caller is better served by a short wait than by a refusal.
	timer := time.NewTimer(max(wait, time.Second))
	defer timer.Stop()
	select {
	case <-f.merged:
	case <-timer.C:
		return nil, api.Errorf(api.ReasonPreparing, "putting the saved memory together")
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err = hostError(f.mergeErr); err == nil {
		err = b.snapshot.Check()
	}
	if _, suspect := h.suspects.Load(name); suspect && err == nil {
		err = h.verifySaved(ctx, b.snapshot) // it may have been mended since
	}
	if err != nil && api.ReasonOf(err) == "" {
		err = h.refusal(name, err)
	}
	return b, err
}

// verifySaved reads all of a snapshot, which a restore has no time for unless that has
// been found damaged before.
func (h *Host) verifySaved(ctx context.Context, s *snapshot.Snapshot) error {
	h.settled(ctx, s.Name())
	err := s.Verify(ctx)
	if errors.Is(err, snapshot.ErrDamaged) && isSaved(s.Name()) {
		h.suspects.Store(s.Name(), nil)
	} else if err == nil {
		h.suspects.Delete(s.Name())
	}
	return err
}

// restoreSaved is restore, but blames a guest that dies or is slow to answer on damage, if there is any.
func (h *Host) restoreSaved(ctx context.Context, t *template, b *base) (*vm, error) {
	restoring, cancel := context.WithCancel(ctx)
	defer cancel()
	verify := sync.OnceValue(func() error { return h.verifySaved(restoring, b.snapshot) })
	defer time.AfterFunc(suspectAfter, func() {
		if errors.Is(verify(), snapshot.ErrDamaged) {
			cancel()
		}
	}).Stop()
	v, err := h.restore(restoring, t, b, true)
	if err != nil && api.ReasonOf(hostError(err)) == "" && errors.Is(verify(), snapshot.ErrDamaged) {
		return nil, h.refusal(t.Saved, verify())
	}
	return v, err
}

// refusal words why a saved state's memory cannot be restored.
func (h *Host) refusal(name string, cause error) error {
	if !h.hasSaved(name) {
		return errDeleted
	}
	return api.Errorf(api.ReasonUnrestorable, "the saved memory cannot be restored here (%v); it is left as it is, and a resume, create or rollback with cold_boot starts from its disk instead", cause)
}
