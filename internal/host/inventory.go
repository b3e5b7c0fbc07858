//go:build linux

package host

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// Inventory lists what the host keeps.
func (h *Host) Inventory(context.Context) (all Inventory, _ error) {
	snapshots, snapshotsErr := h.list(snapshotsDir)
	assets, assetsErr := h.list(assetsDir)
	uploads, uploadsErr := h.list(uploadsDir)
	for _, name := range snapshots {
		if isSaved(name) {
			all.Saved = append(all.Saved, name)
		} else if isBase(name) {
			all.Shared = append(all.Shared, name)
			if s, _ := snapshot.Read(h.path(snapshotsDir, name)); s != nil && s.StartOf != "" {
				all.Templates = append(all.Templates, s.StartOf)
			}
		}
	}
	for _, name := range assets {
		asset, err := h.images.Pinned(name)
		if err != nil || strings.HasPrefix(name, ".") {
			continue
		}
		if all.Shared = append(all.Shared, assetTree(asset.Digest), pointerPrefix+name); image.IsUsers(name) {
			all.Images = append(all.Images, name)
		}
	}
	for _, name := range uploads {
		if _, id, _ := strings.Cut(name, "-"); uploadID.MatchString(id) {
			all.Uploads = append(all.Uploads, id)
		}
	}
	h.mu.Lock()
	for _, t := range h.templates {
		if t.StartOf != "" {
			all.Templates = append(all.Templates, t.StartOf)
		}
	}
	h.mu.Unlock()
	all.Tight = h.spareRoom(2*h.diskFloor()) != nil
	return all, errors.Join(snapshotsErr, assetsErr, uploadsErr)
}

// Key is the same for equal templates, on any host.
func (t Template) Key() string { return digest(t) }

// Offer says what a cluster may place here.
func (h *Host) Offer() Offer {
	offer := Offer{LimitMiB: h.commitLimitMiB(), LimitVMs: h.Capacity.MaxSandboxes, Crammed: h.spareRoom(0) != nil, Ready: []string{}}
	for _, driver := range h.Drivers {
		offer.Machines = append(offer.Machines, driver.Info().String())
	}
	h.slowdown.mu.Lock()
	calibrated := h.slowdown.factor > 0
	h.slowdown.mu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, t := range h.templates {
		if t.ready() != nil && (t.Runner == nil || calibrated) {
			offer.Ready = append(offer.Ready, key)
		}
	}
	slices.Sort(offer.Ready)
	return offer
}
