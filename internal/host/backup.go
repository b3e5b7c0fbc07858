//go:build linux

package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// LinkInto lays out in dir, as hard links, the host's part of a backup: the named saved states
// that exist, users' images and uploads, the snapshots of start commands, and the assets that those
// need. The rest can be made again. Neither Drop nor Trim may be called meanwhile.
func (h *Host) LinkInto(ctx context.Context, dir string, saved []string) error {
	snapshots, snapshotsErr := h.list(snapshotsDir)
	assets, assetsErr := h.list(assetsDir)
	uploads, uploadsErr := h.list(uploadsDir)
	if err := errors.Join(snapshotsErr, assetsErr, uploadsErr); err != nil {
		return err
	}
	wanted, needed, allKnown := []string{idFile}, map[string]bool{}, true
	for _, name := range snapshots {
		s, _ := snapshot.Read(h.path(snapshotsDir, name))
		if started := isBase(name) && s != nil && s.StartOf != ""; !started && !slices.Contains(saved, name) {
			continue
		}
		h.settled(ctx, name) // until then its files change
		if wanted, allKnown = append(wanted, filepath.Join(snapshotsDir, name)), allKnown && s != nil; s != nil {
			for _, asset := range h.assetsOf(s.Origin) {
				needed[asset] = true
			}
		}
	}
	for _, name := range assets {
		if !fsutil.IsTemp(name) && (needed[name] || image.IsUsers(name) || !allKnown) {
			wanted = append(wanted, filepath.Join(assetsDir, name))
		}
	}
	for _, name := range wanted {
		if err := errors.Join(context.Cause(ctx), link(filepath.Join(dir, name), h.path(name))); err != nil {
			return hostError(err)
		}
	}
	for _, name := range slices.DeleteFunc(uploads, fsutil.IsTemp) {
		// One goes as soon as it has been used.
		if err := link(filepath.Join(dir, uploadsDir, name), h.path(uploadsDir, name)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return hostError(err)
		}
	}
	return nil
}

func link(to, from string) error {
	info, err := os.Stat(from)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o700)); err != nil {
		return err
	}
	if !info.IsDir() {
		return os.Link(from, to)
	}
	if err := errors.Join(os.Mkdir(to, 0o700), os.Chmod(to, info.Mode().Perm())); err != nil {
		return err
	}
	return fsutil.LinkTree(to, from)
}
