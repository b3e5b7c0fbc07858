//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
)

// An account's layer cache is a disk with buildah's storage on it. Each build has a copy, and the
// last to end is kept, so one that is cut short leaves the cache as it was.

func (h *Host) layersPath(owner string) string { return h.path(layersDir, digest(owner)) }

func (h *Host) copyLayers(ctx context.Context, path string, spec BuildSpec, tools *image.Tools) error {
	// Given an old layer and a new one for a step, buildah may later take either. So NoCache begins with none.
	cache := h.layersPath(spec.Owner)
	if info, err := os.Stat(cache); err == nil && !spec.NoCache && info.Size() == int64(h.Building.DiskMiB)<<20 {
		if err := h.cloneDisk(path, cache); !errors.Is(err, os.ErrNotExist) { // it may just have been evicted
			return err
		}
	}
	return tools.MakeDisk(ctx, path, h.Building.DiskMiB)
}

// keepLayers ends the VM. A build is none the worse if it fails.
func (w *workshop) keepLayers(ctx context.Context, owner string) {
	path, cache := w.vm.path(layersFile), w.host.layersPath(owner)
	err := w.Release(ctx)
	w.vm.Kill()
	if err == nil && fsutil.Allocated(path) > w.DiskBytes/2 {
		w.Log("the layer cache takes over half of the builder's disk, so it starts afresh")
		err = os.RemoveAll(cache)
	} else if err == nil {
		if err = cmp.Or(os.Chown(path, os.Geteuid(), os.Getegid()), os.Chtimes(path, time.Time{}, time.Now()), fsutil.Sync(path)); err == nil {
			err = os.Rename(path, cache)
		}
	}
	if err != nil && ctx.Err() == nil {
		w.Log("this build's layers are not cached: " + err.Error())
	}
}
