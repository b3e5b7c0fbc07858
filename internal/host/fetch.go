//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

const (
	// unsyncedMark is in a state that has been fetched, until its files are synced. A resume does
	// not wait for that, since the bucket has them.
	unsyncedMark = "fetched"
	// variantMark joins an asset's name to its digest, for one that another host built from the same recipe.
	variantMark = "+"
	// patient is a wait that only a context ends.
	patient = 24 * time.Hour
)

func isUnsyncedMark(name string) bool { return name == unsyncedMark }

func variantOf(asset snapshot.Asset) string {
	return fmt.Sprintf("%s%s%.12s", asset.Name, variantMark, strings.TrimPrefix(asset.Digest, "sha256:"))
}

// localName is what an asset that a snapshot needs is called here.
func (h *Host) localName(want snapshot.Asset) string {
	if asset, err := h.pinned(want); err == nil {
		return asset.Name
	}
	return want.Name
}

// fetchSaved brings a saved state from the bucket, unless it is here or there is none. wait is as for Prepare.
func (h *Host) fetchSaved(ctx context.Context, name string, wait time.Duration) error {
	b := h.bucket.Load()
	if b == nil || h.hasSaved(name) {
		return nil
	}
	_, err := h.transfer(ctx, transferKey{down, name}, wait, func(ctx context.Context, t *transfer) error {
		if h.hasSaved(name) {
			return nil
		}
		head, err := b.Head(ctx, name)
		if errors.Is(err, bucket.ErrNotFound) {
			return errDeleted
		} else if err != nil {
			return err
		}
		for _, asset := range noteOf(head).Assets {
			defer h.holdImage(asset.Name)()
			defer h.holdImage(variantOf(asset))()
			if err := h.fetchAsset(ctx, b, asset); err != nil {
				return err
			}
		}
		return h.download(ctx, b, name, t)
	})
	return err
}

func (h *Host) download(ctx context.Context, b *bucket.Bucket, name string, t *transfer) error {
	dir, temp := h.path(snapshotsDir, name), h.path(snapshotsDir, fsutil.TempPrefix+randomName())
	defer os.RemoveAll(temp)
	if err := os.Mkdir(temp, 0o700); err != nil {
		return err
	}
	_, _, err := b.Get(ctx, name, temp, bucket.GetOptions{
		Room: h.checkRoom, Seed: func(base, id string) string { return h.seed(ctx, b, base, id) },
		Progress: func(done, total int64) { t.percent.Store(100 * done / max(total, 1)) },
	})
	// Journalling filesystems commit names in order, so the mark is there wherever the new name is.
	if err := cmp.Or(err, os.WriteFile(filepath.Join(temp, unsyncedMark), nil, 0o600)); err != nil {
		return err
	}
	if err := os.Rename(temp, dir); err != nil {
		return err
	}
	crash.Point("state fetched")
	h.mu.Lock()
	defer h.mu.Unlock()
	h.background(func() {
		select {
		case <-time.After(sealDelay):
			_ = syncFetched(h.ctx, dir) // or it has been resumed and dropped
		case <-h.ctx.Done():
		}
	})
	return nil
}

// seed returns the directory of a base snapshot, if this host's is the very one that the bucket has.
func (h *Host) seed(ctx context.Context, b *bucket.Bucket, name, id string) string {
	s, err := snapshot.Open(h.path(snapshotsDir, name))
	if err != nil || !s.Sealed() {
		return ""
	}
	if head, err := b.Head(ctx, name); err != nil || head.ID != id || noteOf(head).Seal != s.SealDigest() {
		return ""
	}
	return s.Dir
}

func syncFetched(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	var syncs errgroup.Group
	for _, entry := range entries {
		syncs.Go(func() error { return fsutil.SyncGently(ctx, filepath.Join(dir, entry.Name())) })
	}
	if err := cmp.Or(err, syncs.Wait(), fsutil.Sync(dir)); err != nil {
		return err
	}
	return os.Remove(filepath.Join(dir, unsyncedMark))
}

// checkFetched deletes the states that an earlier daemon fetched and a crash of the machine has spoilt.
func (h *Host) checkFetched(ctx context.Context) error {
	names, err := h.list(snapshotsDir)
	for _, name := range names {
		dir := h.path(snapshotsDir, name)
		if _, missing := os.Stat(filepath.Join(dir, unsyncedMark)); missing != nil {
			continue
		}
		if s, _ := snapshot.Read(dir); s == nil || !s.Sealed() || s.Verify(ctx) != nil || syncFetched(ctx, dir) != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}

// fetchAsset brings the very asset that a snapshot was made with. It takes the plain name only if all hosts agree on that.
func (h *Host) fetchAsset(ctx context.Context, b *bucket.Bucket, want snapshot.Asset) error {
	if _, err := h.pinned(want); err == nil {
		return nil
	}
	name := variantOf(want)
	if _, missing := h.images.Pinned(want.Name); missing != nil {
		if pointer, err := b.Head(ctx, pointerPrefix+want.Name); err == nil && pointer.Note == want.Digest {
			name = want.Name
		}
	}
	return h.images.Install(ctx, name, func(dir string) error { return sharing{h}.Fetch(ctx, want.Digest, dir) })
}

// fetchImage brings a user's image, unless it is here or there is no bucket.
func (h *Host) fetchImage(ctx context.Context, name string) error {
	b := h.bucket.Load()
	if b == nil || !image.IsUsers(name) || h.hasImage(name) {
		return nil
	}
	_, err := h.transfer(ctx, transferKey{down, name}, patient, func(ctx context.Context, _ *transfer) error {
		pointer, err := b.Head(ctx, pointerPrefix+name)
		if errors.Is(err, bucket.ErrNotFound) {
			return errImageGone
		} else if err != nil {
			return err
		}
		return h.images.Install(ctx, name, func(dir string) error { return sharing{h}.Fetch(ctx, pointer.Note, dir) })
	})
	return err
}
