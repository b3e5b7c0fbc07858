//go:build linux

package host

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

func isBase(name string) bool { return strings.HasPrefix(name, basePrefix) }

// Drop deletes a saved state, if it exists, and what was made from it. VMs that
// were restored from it are not affected.
func (h *Host) Drop(_ context.Context, name string) error {
	h.endTransfers(name)
	// Renamed first, so that a crash cannot leave a part of it under its name.
	trash := h.path(snapshotsDir, fsutil.TempPrefix+randomName())
	if err := os.Rename(h.path(snapshotsDir, name), trash); err != nil && !errors.Is(err, os.ErrNotExist) {
		// On a full disk even that can fail, and deleting is the way to make room.
		trash = h.path(snapshotsDir, name)
	}
	crash.Point("snapshot set aside")
	h.mu.Lock()
	f := h.finishing[name]
	delete(h.finishing, name)
	h.mu.Unlock()
	if f != nil {
		f.cancel()
		<-f.done
	}
	h.dropTemplates(name)
	h.suspects.Delete(name)
	names, err := h.list(snapshotsDir)
	for _, other := range names {
		if dir := h.path(snapshotsDir, other); isBase(other) {
			if s, _ := snapshot.Read(dir); s != nil && s.Parent == name {
				err = errors.Join(err, os.RemoveAll(dir))
			}
		}
	}
	return errors.Join(err, os.RemoveAll(trash))
}

// KeepOnly deletes every other saved state, and finishes those that an earlier
// daemon had not. Nothing may be being saved.
func (h *Host) KeepOnly(ctx context.Context, keep map[string]bool) error {
	names, err := h.list(snapshotsDir)
	for _, name := range names {
		switch {
		case keep[name]:
			if s, _ := snapshot.Read(h.path(snapshotsDir, name)); s != nil {
				h.finish(s)
			}
		case isSaved(name):
			err = errors.Join(err, h.Drop(ctx, name))
		}
	}
	return err
}

// isSaved tells the names of saved states from whatever else has been put among them.
func isSaved(name string) bool {
	return strings.HasPrefix(name, pausePrefix) || strings.HasPrefix(name, savePrefix)
}

// collectUnused deletes what an earlier daemon left half written, the base
// snapshots that this version would not restore, and then the assets that nothing needs.
func (h *Host) collectUnused(adopted []*vm) error {
	current := append(h.images.Current(), h.program.Name)
	needed, allKnown := slices.Clone(current), true
	var unlinked []string // base snapshots whose VMs have no link to their memory
	for _, v := range adopted {
		if v.Origin != nil {
			needed = append(needed, h.assetsOf(*v.Origin)...)
		} else {
			unlinked, allKnown = append(unlinked, v.Snapshot), false
		}
	}
	snapshots, err := h.list(snapshotsDir)
	if err != nil {
		return err
	}
	for _, name := range snapshots {
		dir := h.path(snapshotsDir, name)
		s, readErr := snapshot.Read(dir)
		switch {
		case errors.Is(readErr, snapshot.ErrNewerFormat), isSaved(name) && s == nil:
			allKnown = false
		case fsutil.IsTemp(name), isBase(name) && !slices.Contains(unlinked, name) && !h.current(s, current):
			err = errors.Join(err, os.RemoveAll(dir))
		case s != nil:
			needed = append(needed, h.assetsOf(s.Origin)...)
		}
	}
	assets, listErr := h.list(assetsDir)
	for _, name := range assets {
		if allKnown && !slices.Contains(needed, name) && !image.IsUsers(name) { // those are for Trim
			err = errors.Join(err, os.RemoveAll(h.path(assetsDir, name)))
		}
	}
	return errors.Join(err, listErr)
}

// assetsOf names the directories that a snapshot needs.
func (h *Host) assetsOf(origin snapshot.Origin) (names []string) {
	for _, asset := range append(origin.Machine(), origin.Image) {
		names = append(names, h.localName(asset))
	}
	return names
}

// current reports whether this version would make a base snapshot just so.
func (h *Host) current(s *snapshot.Snapshot, assets []string) bool {
	if s == nil || s.Check() != nil {
		return false
	}
	sourced := slices.Contains(assets, s.Image.Name) || image.IsUsers(s.Image.Name)
	if s.Parent != "" {
		sourced = h.hasSaved(s.Parent)
	}
	return sourced && s.VMM == h.Drivers[0].Info() && s.Program == h.program && s.Agent == h.agent.digest && s.KernelArgs == kernelArgs && slices.Contains(assets, s.Tools.Name)
}
