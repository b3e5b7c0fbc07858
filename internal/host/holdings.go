//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// holdings lists the host's directories.
func (h *Host) holdings() (all []Holding, err error) {
	var bases, saved, vms []Holding
	for _, place := range []api.Stored{{Kind: api.StoredImage, Dir: assetsDir}, {Kind: api.StoredLayers, Dir: layersDir}, {Kind: api.StoredUpload, Dir: uploadsDir}} {
		names, err := h.list(place.Dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !strings.HasPrefix(name, ".") {
				all = append(all, Holding{Stored: api.Stored{Kind: place.Kind, Name: name, Dir: path.Join(place.Dir, name)}})
			}
		}
	}
	snapshots, err := h.list(snapshotsDir)
	if err != nil {
		return nil, err
	}
	for _, name := range snapshots {
		one := Holding{Stored: api.Stored{Kind: api.StoredSnapshot, Dir: path.Join(snapshotsDir, name)}, Saved: name}
		if isBase(name) {
			one.Kind, one.Saved = api.StoredBase, ""
			if s, _ := snapshot.Read(h.path(one.Dir)); s != nil {
				one.Name, one.Saved = fmt.Sprintf("%d vCPU, %d MiB", s.VCPUs, s.MemMiB), s.Parent
			}
			bases = append(bases, one)
		} else if isSaved(name) {
			saved = append(saved, one)
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for v := range h.vms {
		one := Holding{Stored: api.Stored{Kind: api.StoredRunning, ID: v.ref.ID, Dir: path.Join(vmsDir, filepath.Base(v.dir))}}
		if one.ID == "" {
			one.Kind = api.StoredPool
		}
		vms = append(vms, one)
	}
	return append(append(append(all, bases...), saved...), vms...), nil
}

// Usage measures the host's directories. A memory file that several have counts for
// the snapshot whose own it is, or if that is gone, as an item by itself.
func (h *Host) Usage(context.Context) (all []Holding, free int64, reflinks bool, err error) {
	if all, err = h.holdings(); err != nil {
		return nil, 0, false, err
	}
	type file struct {
		foundFile
		holder, holders int
	}
	files := map[uint64]*file{}
	for i, one := range all {
		for inode, found := range filesIn(h.path(one.Dir)) {
			f := cmp.Or(files[inode], new(file))
			if f.holders++; !f.own {
				f.foundFile, f.holder = found, i
			}
			files[inode] = f
		}
	}
	for _, f := range files {
		if f.holders > 1 && !f.own {
			all = append(all, Holding{Stored: api.Stored{Kind: api.StoredShared}, Bytes: f.bytes, SharedWith: f.holders})
		} else {
			all[f.holder].Bytes += f.bytes
			all[f.holder].SharedWith = max(all[f.holder].SharedWith, f.holders-1)
		}
	}
	free, err = fsutil.FreeBytes(h.DataDir)
	return all, free, h.reflinks, err
}

// Size returns what a saved state takes once it is finished, or after wait.
func (h *Host) Size(ctx context.Context, name string, wait time.Duration) (int64, error) {
	if err := h.fetchSaved(ctx, name, patient); err != nil && !errors.Is(err, errDeleted) {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	h.settled(ctx, name)
	return bytesIn(h.path(snapshotsDir, name)), nil
}

func bytesIn(dir string) (bytes int64) {
	for _, found := range filesIn(dir) {
		bytes += found.bytes
	}
	return bytes
}

type foundFile struct {
	bytes int64
	own   bool // it is the memory of this very snapshot
}

// filesIn returns a directory's files by inode.
func filesIn(dir string) map[uint64]foundFile {
	files, memory := map[uint64]foundFile{}, (&snapshot.Snapshot{Dir: dir}).Saved().Memory
	_ = filepath.WalkDir(dir, func(name string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(name, &stat) == nil { // files come and go
			files[stat.Ino] = foundFile{stat.Blocks * 512, name == memory || files[stat.Ino].own}
		}
		return nil
	})
	return files
}

// Verify reads every asset and snapshot, and returns them with what is wrong with each.
func (h *Host) Verify(ctx context.Context) (checked []Holding, _ error) {
	all, err := h.holdings()
	if err != nil {
		return nil, err
	}
	for _, one := range all {
		if one.Kind != api.StoredImage && one.Kind != api.StoredBase && one.Kind != api.StoredSnapshot {
			continue
		}
		if err := h.verify(ctx, one); err != nil {
			one.Problem = err.Error()
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if _, err := os.Stat(h.path(one.Dir)); err == nil { // not deleted meanwhile
			checked = append(checked, one)
		}
	}
	return checked, nil
}

func (h *Host) verify(ctx context.Context, one Holding) error {
	name := path.Base(one.Dir)
	if one.Kind == api.StoredImage {
		asset, err := h.images.Pinned(name)
		if err != nil {
			return err
		}
		return asset.Verify(ctx)
	}
	s, err := snapshot.Read(h.path(one.Dir))
	if err != nil {
		return err
	}
	if err := h.verifySaved(ctx, s); err != nil {
		return err
	}
	if _, err = h.pinned(s.Image); err == nil && s.HasMemory() {
		_, err = h.pinnedAll(s.Machine())
	}
	return err
}
