//go:build linux

package host

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

const adoptTimeout = 30 * time.Second

// claimDataDir lays out the data directory, and returns the id that its host
// resources carry. The id follows the directory itself, so that a daemon on a copy
// of it leaves the original's VMs alone.
func (h *Host) claimDataDir() (string, error) {
	previous, err := os.ReadFile(h.path(idFile))
	for _, dir := range []string{assetsDir, vmsDir, uploadsDir, layersDir, snapshotsDir} {
		// Whatever is unknown in any but the last gets deleted.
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
	var adopted []*vm
	for _, name := range slices.Compact(names) {
		if v := h.newVM(name); h.adopt(ctx, v) {
			adopted = append(adopted, v)
		} else {
			h.discard(v)
		}
	}
	if h.network != nil {
		err = h.network.Sweep()
	}
	return errors.Join(err, h.collectUnused(adopted))
}

// noteBoot reports whether the machine has restarted since it was last called.
func (h *Host) noteBoot() bool {
	before, _ := os.ReadFile(h.path(bootFile))
	now, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil || bytes.Equal(before, now) {
		return false
	}
	_ = fsutil.WriteFile(h.path(bootFile), now) // only a wording depends on it
	return len(before) > 0
}

func (h *Host) adopt(ctx context.Context, v *vm) bool {
	text, err := os.ReadFile(v.path(recordFile))
	if err != nil || json.Unmarshal(text, &v.record) != nil {
		return false
	}
	// Its pause got as far as that. The state has its very disk, so it must not run again.
	if h.hasSaved(v.Sandbox.PauseName()) {
		return false
	}
	// Being told to stop while starting is no reason to give up on a sandbox.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), adoptTimeout)
	defer cancel()
	if v.VM, err = h.adoptMonitor(ctx, v); err != nil {
		h.Log.Warn("a sandbox's VM is gone", "sandbox", v.Sandbox.ID, "error", err)
		return false
	}
	v.agent = protocol.NewClient(v.Dial)
	if err := h.plug(v, (*network.Network).Adopt); err != nil {
		h.Log.Warn("a sandbox has no network until it is paused and resumed", "sandbox", v.Sandbox.ID, "error", err)
	}
	if v.Origin == nil {
		if err := h.completeRecord(v); err != nil {
			h.Log.Warn("a sandbox cannot be paused or forked", "sandbox", v.Sandbox.ID, "error", err)
		}
	}
	if v.Origin != nil {
		v.image = h.localName(v.Origin.Image)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	v.ref, h.vms[v], h.sandboxes[v.Sandbox] = v.Sandbox, struct{}{}, v
	if _, err := os.Stat(v.path(quiescedFile)); err == nil {
		h.background(func() { h.keepWaking(v) })
	}
	return h.background(func() { h.watch(v) })
}

// completeRecord gives a VM that the first release started, always on QEMU and from
// a base snapshot, what a capture needs.
func (h *Host) completeRecord(v *vm) error {
	s, err := snapshot.Read(h.path(snapshotsDir, v.Snapshot))
	if err != nil {
		return err
	}
	for _, pid := range v.group.Processes() {
		mapped, _ := os.Stat(fmt.Sprintf("/proc/%d/root/memory", pid))
		if stored, _ := os.Stat(s.Saved().Memory); !os.SameFile(mapped, stored) {
			return errors.New("its base snapshot has been replaced")
		}
	}
	if err := os.Link(s.Saved().Memory, v.path(mappedFile)); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	complete := v.record
	complete.Origin = &s.Origin
	text, err := json.Marshal(complete)
	if err := cmp.Or(err, fsutil.WriteFile(v.path(recordFile), text)); err != nil {
		return err
	}
	v.record = complete
	return nil
}

func (h *Host) list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(h.path(dir))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}
