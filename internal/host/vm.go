//go:build linux

package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/internal/crash"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/network"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const (
	// Monitors run under ids from a range that distributions leave unassigned.
	firstUID = 0x7000_0000
	uidCount = 0x0ffe_0000

	// monitorOverheadMiB is allowed on top of a guest's memory, for the monitor's
	// own, its translated code, page tables and the disk's page cache.
	monitorOverheadMiB = 384
	monitorThreads     = 256

	restoreTimeout = 2 * time.Minute

	// Files in a VM's directory.
	recordFile = "sandbox.json"
	// mappedFile is a hard link to the memory file, which keeps that for a later capture.
	mappedFile = "mapped"
	// quiescedFile is there while the guest may need waking.
	quiescedFile = "quiesced"

	// diskDrive is the writable one among a VM's drives.
	diskDrive = 1
)

// vm is a VM and what it holds on the host.
type vm struct {
	vmm.VM // nil until the monitor runs
	record
	slot   // guarded by Host.mu until the monitor runs
	agent  *protocol.Client
	port   *network.Port // nil for the judge's, and on a host with no network
	image  string        // the asset that is its root; set before its admission
	wired  bool          // it is to have a port
	seeded bool          // its guest has been given randomness
	parked bool          // it was stopped for its time in a pool

	// Guarded by Host.mu.
	ref       Ref       // set once it serves a sandbox
	pooledIn  *template // set while it is idle in a pool
	starting  bool      // its memory does not show in measurements yet
	ending    bool      // it is being discarded
	still     bool      // StandStill has stopped it
	died      bool      // it ended before that
	condemned string    // why the host is killing it
	fate      string    // what was done to its sandbox, as in "was paused"

	saving   sync.Mutex  // held while it is saved, and until its guest is woken
	reserved atomic.Bool // what its monitor is writing has had room set aside
	remove   sync.Once
	// claimedAt is when this daemon let its sandbox's commands run.
	claimedAt time.Time
}

// record is written to a VM's directory when it is claimed. A VM without one is
// reclaimed by the next daemon.
type record struct {
	Sandbox  Ref    `json:"sandbox"`
	UID      int    `json:"uid"`
	MemMiB   int    `json:"mem_mib"`
	Snapshot string `json:"snapshot"`
	// Origin is that of Snapshot, which may since have been deleted.
	Origin *snapshot.Origin `json:"origin,omitempty"`
}

func (h *Host) newVM(name string) *vm { return &vm{slot: h.slot(name)} }

func (v *vm) path(name string) string { return filepath.Join(v.dir, name) }

func (v *vm) disk() string { return v.path("disk") }

func (v *vm) limitMemory(extraBytes int64) error {
	return v.group.LimitMemory(int64(v.MemMiB+monitorOverheadMiB)<<20 + extraBytes)
}

// allocateUID returns an id that no VM has. The caller holds h.mu.
func (h *Host) allocateUID() int {
	for {
		h.nextUID = (h.nextUID + 1) % uidCount
		uid := firstUID + h.nextUID
		taken := slices.ContainsFunc(h.standbys, func(s *standby) bool { return s.uid == uid })
		for v := range h.vms {
			taken = taken || v.UID == uid
		}
		if !taken {
			return uid
		}
	}
}

// launch admits a VM, sets up its resources, has start run it, and waits for its
// agent. An urgent VM may take the place of pooled ones.
func (h *Host) launch(ctx context.Context, spec Template, b *base, urgent bool, start func(*vm, vmm.Standby, vmm.Spec) (vmm.VM, error)) (_ *vm, err error) {
	v := h.newVM(randomName())
	v.MemMiB, v.image = spec.MemMiB, b.root.Name
	if err := h.admit(v, urgent); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = v.explain(err)
			h.discard(v)
		}
	}()
	monitor, err := h.monitorFor(ctx, v, b, urgent)
	if err != nil {
		return nil, err
	}
	if err = v.limitMemory(0); err == nil {
		v.VM, err = start(v, monitor, vmm.Spec{VCPUs: spec.VCPUs, MemMiB: spec.MemMiB, Drives: []vmm.Drive{
			{Path: b.root.Path(), ReadOnly: true}, diskDrive: {Path: v.disk(), Rate: h.DiskRate}, {Path: b.tools.ModulesPath(), ReadOnly: true},
		}})
	}
	if err != nil {
		monitor.Kill()
		return nil, monitorError{err}
	}
	crash.Point("monitor started")
	v.agent = protocol.NewClient(v.Dial)
	// If the host runs out of memory, a VM goes before anything else does, and the
	// judge's, which is retried, before a user's.
	badness := "500"
	if spec.Runner != nil {
		badness = "1000"
	}
	for _, pid := range v.group.Processes() {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte(badness), 0)
	}
	if !urgent {
		if err := v.group.SetWeight(warmingWeight); err != nil {
			return nil, err
		}
	}
	plugged := make(chan error, 1)
	go func() { // while the guest wakes
		defer close(plugged)
		if v.wired {
			plugged <- h.plug(v, (*network.Network).Connect)
		}
	}()
	if err := v.agent.Attach(ctx); err != nil {
		<-plugged
		return nil, fmt.Errorf("reach the guest's agent: %w", err)
	}
	if err := <-plugged; err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	v.starting = false
	h.pokePool() // a standby is replaced only now, so as not to compete with this start
	if !h.background(func() { h.watch(v) }) {
		return nil, errClosed
	}
	return v, nil
}

// restore starts a VM from a template's snapshot.
func (h *Host) restore(ctx context.Context, t *template, b *base, urgent bool) (*vm, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, restoreTimeout, fmt.Errorf("no answer in %v", restoreTimeout))
	defer cancel()
	return h.launch(ctx, t.Template, b, urgent, func(v *vm, monitor vmm.Standby, machine vmm.Spec) (vmm.VM, error) {
		v.Snapshot, v.Origin, v.wired = b.snapshot.Name(), &b.snapshot.Origin, t.Runner == nil
		if err := b.snapshot.Check(); err != nil {
			return nil, err
		}
		saved := b.snapshot.Saved()
		if err := cmp.Or(os.Link(saved.Memory, v.path(mappedFile)), h.cloneDisk(v.disk(), b.snapshot.Disk())); err != nil {
			return nil, err
		}
		crash.Point("disk cloned")
		saved.Memory = v.path(mappedFile)
		return monitor.Restore(ctx, machine, saved)
	})
}

// claim gives the guest the time, with what claim has. A VM's first also gives it randomness of its own.
func (v *vm) claim(ctx context.Context, claim protocol.Claim) error {
	if !v.seeded {
		claim.Entropy = make([]byte, 32)
		_, _ = rand.Read(claim.Entropy) // it never fails
	}
	claim.UnixNano = time.Now().UnixNano()
	_, err := v.agent.Call(ctx, protocol.Request{Op: protocol.OpClaim, Claim: &claim}, protocol.Streams{})
	// The first agent fails if its user has deleted /etc/hosts or /etc/hostname.
	if _, fault := errors.AsType[*protocol.Fault](err); fault && claim.Hostname != "" {
		claim.Hostname = ""
		return v.claim(ctx, claim)
	}
	v.seeded = err == nil
	return err
}

// writeRecord needs no sync: if the machine goes down, so does the VM.
func (v *vm) writeRecord(ref Ref) error {
	v.Sandbox = ref
	text, err := json.Marshal(v.record)
	if err != nil {
		return err
	}
	return os.WriteFile(v.path(recordFile), text, 0o600)
}
