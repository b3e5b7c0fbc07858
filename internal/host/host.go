//go:build linux

// Package host runs the VMs of one machine: it prepares base snapshots, keeps a
// pool of restored VMs, admits, claims and saves them, and adopts or reclaims what
// an earlier daemon left.
package host

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/cgroup"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/network"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// Names in the data directory.
const (
	idFile       = "id"
	bootFile     = "boot"
	cgroupFile   = "cgroup.json"
	assetsDir    = "assets"
	snapshotsDir = "snapshots"
	vmsDir       = "vms"
	uploadsDir   = "uploads"
	layersDir    = "layers"
)

// Config sets up a Host.
type Config struct {
	// DataDir must be this host's alone for as long as it runs.
	DataDir  string
	CacheDir string
	// Agent is the path of mayfly-guest.
	Agent string
	Monitors
	// DiskRate limits each VM's writable disk.
	DiskRate vmm.Rate
	// Network fences the daemon's own pulls, even with NoNetwork.
	Network   network.Config
	NoNetwork bool
	Building  Building
	// Bucket, if set, gets what Upload is given, and has what is not found here. A host in a cluster must have one.
	Bucket *bucket.Bucket
	// Default is prepared at once, and always has PoolMin VMs ready.
	Default Template
	// PoolMax bounds all pools together. Zero turns pooling off.
	PoolMin, PoolMax int
	Capacity         Capacity
	Log              *slog.Logger
}

// Host is one machine.
type Host struct {
	Config
	images             image.Store
	agent              agentProgram
	program            snapshot.Asset // that holds Program
	cgroups            *cgroup.Tree
	memoryBytes        int64 // what the machine, or the daemon's cgroup, has
	reflinks, rebooted bool
	opened             time.Time
	network            *network.Network // nil if there is none
	noNetwork          string           // why that is

	ctx                    context.Context // cancelled by Close
	cancel                 context.CancelCauseFunc
	workers                sync.WaitGroup
	deaths                 chan Death
	wakePool, wakeStandbys chan struct{}
	// Semaphores: more at once would only make each one slower.
	boots, restores, pulls chan struct{}

	bucket   atomic.Pointer[bucket.Bucket]
	slowdown calibration
	suspects sync.Map // names of saved states that have been found damaged

	mu        sync.Mutex
	templates map[string]*template
	vms       map[*vm]struct{} // every VM, from its admission to its removal
	standbys  []*standby
	sandboxes map[Ref]*vm           // nil while one is being started
	finishing map[string]*finishing // by saved state
	transfers map[transferKey]*transfer
	uses      map[string]*use // of users' images, by name
	promised  int64           // disk space for the copies in progress
	nextUID   int
	version   string // the monitor's, once it is known
}

var errClosed = api.Errorf(api.ReasonNoCapacity, "the server is shutting down; try again when it is back")

// ImageStore is where a host with these directories gets its assets.
func ImageStore(dataDir, cacheDir string) image.Store {
	return image.Store{CacheDir: cacheDir, PinDir: filepath.Join(dataDir, assetsDir)}
}

// Open starts a host. Sandboxes that an earlier one left running are adopted.
func Open(ctx context.Context, config Config) (_ *Host, err error) {
	h := &Host{
		Config: config, images: ImageStore(config.DataDir, config.CacheDir),
		deaths: make(chan Death), wakePool: make(chan struct{}, 1), wakeStandbys: make(chan struct{}, 1),
		boots: make(chan struct{}, runtime.NumCPU()), restores: make(chan struct{}, restoresAtOnce(config.Drivers[0].Info())),
		templates: map[string]*template{}, vms: map[*vm]struct{}{}, sandboxes: map[Ref]*vm{}, finishing: map[string]*finishing{},
		pulls: make(chan struct{}, max(1, config.Building.Parallel)), uses: map[string]*use{}, opened: time.Now(),
		nextUID: mathrand.IntN(uidCount), transfers: map[transferKey]*transfer{},
	}
	if h.agent, err = openAgent(config.Agent); err != nil {
		return nil, err
	}
	if h.UseBucket(config.Bucket); h.inCluster() {
		h.images.Shared = sharing{h}
	}
	id, err := h.claimDataDir()
	if err != nil {
		return nil, err
	}
	if err := h.keepProgram(ctx); err != nil {
		return nil, fmt.Errorf("keep a copy of the monitor: %w", err)
	}
	h.reflinks, h.rebooted = fsutil.HasReflinks(h.DataDir), h.noteBoot()
	if h.cgroups, err = cgroup.OpenTree("mayfly-"+id, h.path(cgroupFile)); err != nil {
		return nil, fmt.Errorf("set up cgroups: %w", err)
	}
	h.ctx, h.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if h.openNetwork(id); h.inCluster() && h.network == nil {
		return nil, errors.Join(fmt.Errorf("a host in a cluster needs a network: %s", h.noNetwork), h.Close())
	}
	if err := errors.Join(h.limitMemory(), h.checkFetched(h.ctx), h.recover(ctx)); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.template(h.Default).floor = min(h.PoolMin, h.PoolMax)
	h.workers.Go(h.tendPools)
	h.workers.Go(h.tendStandbys)
	h.workers.Go(h.guardDisk)
	return h, nil
}

func (h *Host) path(parts ...string) string {
	return filepath.Join(h.DataDir, filepath.Join(parts...))
}

func randomName() string { return strings.ToLower(rand.Text()[:12]) }

// background runs f until it returns, unless the host is closing. The caller holds h.mu.
func (h *Host) background(f func()) bool {
	if h.ctx.Err() != nil {
		return false
	}
	h.workers.Go(f)
	return true
}

// outlasting returns what f does, unless ctx ends first. f goes on even then, until the host closes.
func outlasting[T any](ctx context.Context, h *Host, f func() (T, error)) (none T, _ error) {
	var (
		result T
		done   = make(chan error, 1)
	)
	h.mu.Lock()
	started := h.background(func() {
		var err error
		result, err = f()
		done <- err
	})
	h.mu.Unlock()
	if !started {
		return none, errClosed
	}
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// Close ends every VM that serves no sandbox, and leaves the rest running. No
// other call may be in progress.
func (h *Host) Close() (err error) {
	h.mu.Lock()
	h.cancel(errClosed)
	h.mu.Unlock()
	h.workers.Wait()
	if h.network != nil {
		err = h.network.Close()
	}
	return errors.Join(err, h.cgroups.Close(), h.agent.file.Close())
}

// Deaths must be received from for as long as the host is open.
func (h *Host) Deaths() <-chan Death { return h.deaths }

// Images lists the root images that a template may name.
func (h *Host) Images() []api.RootfsEntry { return image.Catalog() }

// Sandboxes lists the sandboxes that have a VM.
func (h *Host) Sandboxes() (refs []Ref) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, v := range h.sandboxes {
		if v != nil {
			refs = append(refs, v.ref)
		}
	}
	return refs
}

// Status describes the host.
func (h *Host) Status() Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	info := h.Drivers[0].Info()
	status := Status{
		VMM: strings.TrimSpace(info.Name + " " + h.version), Emulated: info.Emulated,
		CPUs: runtime.NumCPU(), MemMiB: int((h.memoryBytes - h.headroom()) >> 20), Sandboxes: len(h.sandboxes), Rebooted: h.rebooted, NoNetwork: h.noNetwork,
	}
	for _, t := range h.templates {
		status.Pooled += len(t.idle)
		status.Warming += t.warming
	}
	return status
}

// acquire takes a slot of a semaphore.
func acquire(ctx context.Context, semaphore chan struct{}) (release func(), err error) {
	select {
	case semaphore <- struct{}{}:
		return func() { <-semaphore }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
