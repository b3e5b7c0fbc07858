//go:build linux

package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

const adoptTimeout = 30 * time.Second

// claimDataDir lays out the data directory, and returns the id that its host
// resources carry. The id follows the directory itself, so that a daemon on a copy
// of it leaves the original's VMs alone.
func (h *Host) claimDataDir() (string, error) {
	previous, err := os.ReadFile(h.path(idFile))
	for _, dir := range []string{assetsDir, vmsDir, snapshotsDir} {
		// Whatever is unknown in the first two gets deleted.
		if names, _ := h.list(dir); err != nil && len(names) > 0 && dir != snapshotsDir {
			return "", fmt.Errorf("%s is not Mayfly's; choose an empty --data-dir", h.path(dir))
		}
		if err := os.MkdirAll(h.path(dir), 0o700); err != nil {
			return "", err
		}
	}
	var stat syscall.Stat_t
	if err := syscall.Stat(h.path(vmsDir), &stat); err != nil {
		return "", err
	}
	id := digest([]uint64{stat.Dev, stat.Ino})[:12]
	if id == string(previous) {
		return id, nil
	}
	return id, errors.Join(os.RemoveAll(h.path(cgroupFile)), fsutil.WriteFile(h.path(idFile), []byte(id)))
}

// recover adopts the VMs that serve a sandbox, and reclaims everything else that
// an earlier daemon left.
func (h *Host) recover(ctx context.Context) error {
	names, err := h.list(vmsDir)
	if err != nil {
		return err
	}
	names = append(names, h.cgroups.Children()...)
	slices.Sort(names)
	var mapped []string
	for _, name := range slices.Compact(names) {
		if v := h.newVM(name); h.adopt(ctx, v) {
			mapped = append(mapped, v.Snapshot)
		} else {
			h.discard(v)
		}
	}
	return h.collect(mapped)
}

func (h *Host) adopt(ctx context.Context, v *vm) bool {
	text, err := os.ReadFile(filepath.Join(v.dir, recordFile))
	if err != nil || json.Unmarshal(text, &v.record) != nil {
		return false
	}
	// Being told to stop while starting is no reason to give up on a sandbox.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), adoptTimeout)
	defer cancel()
	if v.VM, err = h.Driver.Adopt(ctx, v.dir, v.group); err != nil {
		h.Log.Warn("a sandbox's VM is gone", "sandbox", v.Sandbox.ID, "error", err)
		return false
	}
	v.agent = protocol.NewClient(v.Dial)
	h.mu.Lock()
	defer h.mu.Unlock()
	v.ref, h.vms[v], h.sandboxes[v.Sandbox.ID] = v.Sandbox, struct{}{}, v
	return h.background(func() { h.watch(v) })
}

func (h *Host) list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(h.path(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

// collect deletes the base snapshots that this version would not restore and no
// VM maps, and then the assets that nothing needs.
func (h *Host) collect(mapped []string) error {
	current := h.images.Current()
	needed := slices.Clone(current)
	snapshots, err := h.list(snapshotsDir)
	if err != nil {
		return err
	}
	for _, name := range snapshots {
		dir := h.path(snapshotsDir, name)
		s, openErr := snapshot.Open(dir)
		disposable := strings.HasPrefix(name, fsutil.TempPrefix) || (strings.HasPrefix(name, basePrefix) && !slices.Contains(mapped, name))
		switch {
		case errors.Is(openErr, snapshot.ErrNewerFormat):
			return nil // what it needs is unknown
		case disposable && (openErr != nil || strings.HasPrefix(name, fsutil.TempPrefix) || !h.restorable(s.Origin, current)):
			err = errors.Join(err, os.RemoveAll(dir))
		case s != nil:
			needed = append(needed, s.Tools.Name, s.Image.Name)
		}
	}
	assets, listErr := h.list(assetsDir)
	for _, name := range assets {
		if !slices.Contains(needed, name) {
			err = errors.Join(err, os.RemoveAll(h.path(assetsDir, name)))
		}
	}
	return errors.Join(err, listErr)
}

func (h *Host) restorable(origin snapshot.Origin, assets []string) bool {
	return origin.VMM == h.Driver.Info() && origin.Agent == h.agentDigest && origin.KernelArgs == kernelArgs &&
		slices.Contains(assets, origin.Tools.Name) && slices.Contains(assets, origin.Image.Name)
}
