//go:build linux

package host

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// UseGrace keeps an image between one call that names it and the next.
const UseGrace = 5 * time.Second

// judgeGrace keeps a snapshot of the judge's for a batch that is using it. If it goes anyway, it is made again.
const judgeGrace = time.Hour

// use is the recent history of a user's image. Host.mu guards it.
type use struct {
	holders int
	last    time.Time
	noted   time.Time // on its directory, for the next daemon
}

// holdImage keeps an image from Trim until release, and for UseGrace after that.
func (h *Host) holdImage(name string) (release func()) {
	if !image.IsUsers(name) {
		return func() {}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	u := h.uses[name]
	if u == nil {
		u = new(use)
		h.uses[name] = u
	}
	u.holders++
	return func() {
		h.mu.Lock()
		u.holders, u.last = u.holders-1, time.Now()
		stale := u.last.Sub(u.noted) > time.Minute
		if stale {
			u.noted = u.last
		}
		h.mu.Unlock()
		if stale {
			_ = os.Chtimes(h.path(assetsDir, name), time.Time{}, time.Now())
		}
	}
}

// cached is what can be evicted: a user's image with its base snapshots, a layer cache, or
// a snapshot of a built-in image for the judge.
type cached struct {
	image string
	paths []string // beside the image's own
	bytes int64
	used  time.Time
}

// Trim deletes the images, base snapshots and uploads that are not wanted, and then what was used
// longest ago until the cache is within its budget. It keeps whatever a sandbox or a saved state
// needs. It returns the images that it deleted, and whether one was spared only for being in use.
func (h *Host) Trim(_ context.Context, wanted Wanted) (deleted []string, again bool, err error) {
	h.dropWhere(func(t Template) bool {
		_, named := wanted.image(t.Image)
		return (t.StartOf != "" && !wanted.template(t.StartOf)) || (image.IsUsers(t.Image) && !named && t.Saved == "")
	})
	all, needed, err := h.survey(wanted)
	if err != nil {
		return nil, false, err
	}
	over := -int64(h.Building.CacheMiB) << 20
	for _, one := range all {
		over += one.bytes
	}
	for _, budgeted := range []bool{false, true} { // first those that nothing names
		for _, one := range all {
			pinned, named := wanted.Images[one.image]
			if one.image != "" && h.hasImage(one.image) { // a damaged one is in no inventory, and has not just come
				pinned, named = wanted.image(one.image)
			}
			if pinned || needed(one.image) || budgeted != (named || one.image == "") || (budgeted && over <= 0) {
				continue
			}
			switch gone, evictErr := h.evictCached(one, wanted.AsOf); {
			case !gone:
				again = true
			case one.image != "":
				deleted = append(deleted, one.image)
				fallthrough
			default:
				over, err = over-one.bytes, errors.Join(err, evictErr)
			}
		}
	}
	return deleted, again, errors.Join(err, h.expireUploads(wanted.Uploads))
}

// survey lists the cache, least recently used first. On its way it deletes the base
// snapshots of templates that are gone.
func (h *Host) survey(wanted Wanted) (all []*cached, needed func(image string) bool, _ error) {
	assets, assetsErr := h.list(assetsDir)
	layers, layersErr := h.list(layersDir)
	images, inUse, allKnown := map[string]*cached{}, map[string]bool{}, true
	for _, name := range layers {
		path := h.path(layersDir, name)
		all = append(all, &cached{paths: []string{path}, bytes: fsutil.Allocated(path), used: modified(path)})
	}
	for _, name := range assets {
		if dir := h.path(assetsDir, name); image.IsUsers(name) {
			images[name] = &cached{image: name, bytes: bytesIn(dir), used: modified(dir)}
			all = append(all, images[name])
		}
	}
	// VMs come before snapshots: a pause makes the one before it ends the other.
	h.mu.Lock()
	for v := range h.vms {
		inUse[v.image] = inUse[v.image] || v.ref != Ref{}
	}
	for name, u := range h.uses {
		if one := images[name]; one != nil && !u.last.IsZero() {
			one.used = u.last
		} else if one == nil && u.holders == 0 && time.Since(u.last) > time.Minute {
			delete(h.uses, name)
		}
	}
	h.mu.Unlock()
	snapshots, err := h.list(snapshotsDir)
	for _, name := range snapshots {
		if !isBase(name) && (!isSaved(name) || len(images) == 0) {
			continue
		}
		dir := h.path(snapshotsDir, name)
		switch s, _ := snapshot.Read(dir); {
		case s == nil: // unless it has just been deleted, it may be mended, and need any of them
			allKnown = allKnown && (isBase(name) || !h.hasSaved(name))
		case isSaved(name):
			inUse[h.localName(s.Image)] = true
		case s.StartOf != "" && !wanted.template(s.StartOf):
			err = errors.Join(err, os.RemoveAll(dir))
		case images[s.Image.Name] != nil:
			one := images[s.Image.Name]
			one.paths, one.bytes = append(one.paths, dir), one.bytes+bytesIn(dir)
		case s.Preload != "" && time.Since(modified(dir)) > judgeGrace:
			all = append(all, &cached{paths: []string{dir}, bytes: bytesIn(dir), used: modified(dir)})
		}
	}
	slices.SortFunc(all, func(a, b *cached) int { return a.used.Compare(b.used) })
	return all, func(name string) bool { return name != "" && (inUse[name] || !allKnown) }, errors.Join(assetsErr, layersErr, err)
}

// evictCached spares an image that has been used since just before asOf.
func (h *Host) evictCached(one *cached, asOf time.Time) (gone bool, err error) {
	paths := one.paths
	if one.image != "" {
		h.mu.Lock()
		if u := h.uses[one.image]; u != nil && (u.holders > 0 || asOf.Sub(u.last) < UseGrace) {
			h.mu.Unlock()
			return false, nil
		}
		trash, asideErr := h.images.SetAside(one.image)
		h.mu.Unlock()
		h.dropWhere(func(t Template) bool { return t.Image == one.image && t.Saved == "" })
		paths, err = append(paths, trash), asideErr
	}
	for _, path := range paths {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return true, err
}
