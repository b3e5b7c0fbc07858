//go:build linux

// Package control owns sandboxes as records: it checks requests, moves records
// through their states, and has a host make them real. The database is the
// truth, and intent is written to it before anything is done.
package control

import (
	"context"
	"crypto/sha256"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/secret"
	"github.com/mayfly-vm/mayfly/internal/store"
	"github.com/mayfly-vm/mayfly/internal/version"
)

// Host is all that control knows of a machine. See host.Host for the contracts.
type Host interface {
	Mounter
	Images() []api.RootfsEntry
	Status() host.Status
	Prepare(ctx context.Context, template host.Template, wait time.Duration) error
	Describe(ctx context.Context, template host.Template, wait time.Duration) (host.Description, error)
	Expect(ctx context.Context, template host.Template) error
	Slowdown(ctx context.Context, wait time.Duration) (float64, error)

	Receive(ctx context.Context, owner string, content io.Reader) (api.Blob, error)
	UploadedBytes(ctx context.Context, owner string) (int64, error)
	CheckUpload(ctx context.Context, owner, id string) error
	DropUpload(ctx context.Context, owner, id string) error
	Image(ctx context.Context, name string, log func(string)) (host.Image, error)
	Pull(ctx context.Context, spec host.PullSpec, log func(string)) (host.Image, error)
	Build(ctx context.Context, spec host.BuildSpec, log func(string)) (host.Image, error)
	Trim(ctx context.Context, wanted host.Wanted) (deleted []string, again bool, err error)

	CheckRoom(ctx context.Context, count, memMiB int) error
	Start(ctx context.Context, ref host.Ref, spec host.Spec) (host.Started, error)
	Stop(ctx context.Context, ref host.Ref, fate string) (host.Logs, error)
	Grow(ctx context.Context, ref host.Ref, mib int) error
	Logs(ctx context.Context, ref host.Ref) (host.Logs, error)
	Load(ctx context.Context, ref host.Ref) (host.Load, error)
	Sandboxes() []host.Ref
	Deaths() <-chan host.Death

	Pause(ctx context.Context, ref host.Ref, fate string) (host.Paused, error)
	Save(ctx context.Context, ref host.Ref, name string, diskOnly bool) error
	HasSaved(ctx context.Context, name string) (bool, error)
	CheckSaved(ctx context.Context, name string) error
	CopyDisk(ctx context.Context, from, name string) error
	Size(ctx context.Context, name string, wait time.Duration) (int64, error)
	Drop(ctx context.Context, name string) error
	KeepOnly(ctx context.Context, keep map[string]bool) error
	Usage(ctx context.Context) (all []host.Holding, free int64, reflinks bool, err error)
	Verify(ctx context.Context) ([]host.Holding, error)

	Configure(ctx context.Context, ref host.Ref, policy host.Policy) error
	Reconfigure(ctx context.Context, policies map[host.Ref]host.Policy) (addresses map[host.Ref]string, err error)
	Traffic(ctx context.Context, ref host.Ref, clearLog bool) (traffic host.Traffic, found bool, err error)
	Quiet(ctx context.Context, ref host.Ref) (time.Duration, error)
	Dial(ctx context.Context, ref host.Ref, port int) (net.Conn, error)

	Call(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams) (protocol.Reply, error)
	CallTimed(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams, limit host.Limit) (protocol.Reply, host.Spent, error)
}

// Control manages the sandboxes of one database.
type Control struct {
	store   *store.Store
	host    Host
	secrets *secret.Box
	log     *slog.Logger

	networking Networking
	visits     visits
	locks      locks
	activity   activity
	builds     builds
	pulls      pulls
	cache      cache
	callers    callers
	commands   commands
	notes      notes
	loads      loads
	reprieves  reprieves
	barring    sync.Map // ids of the sandboxes that are being paused for their accounts
	// parallel is how many of one job's VMs are started or paused at once.
	parallel int

	ctx     context.Context // cancelled by Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

// Start makes records and VMs agree, and keeps them so until Close. It runs up to maxBuilds builds at once.
func Start(ctx context.Context, db *store.Store, machine Host, secrets *secret.Box, networking Networking, maxBuilds int, log *slog.Logger) (*Control, error) {
	c := &Control{
		store: db, host: traced{machine}, secrets: secrets, log: log, parallel: 2 * machine.Status().CPUs,
		networking: networking, visits: visits{all: map[string]map[*Visit]struct{}{}},
		locks: locks{held: map[string]chan struct{}{}}, activity: activity{since: time.Now(), uses: map[string]use{}},
		builds: builds{free: maxBuilds, running: map[string]*job{}}, pulls: pulls{all: map[[sha256.Size]byte]*pull{}},
		cache:    cache{wake: make(chan struct{}, 1), pins: map[string]int{}},
		callers:  callers{present: map[*presence]struct{}{}, limiters: map[string]*rate.Limiter{}},
		commands: commands{owners: map[slot]string{}, counts: map[string]int64{}},
		notes:    notes{wake: make(chan struct{}, 1)}, loads: loads{gauges: map[string]gauge{}},
	}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	err := c.reconcile(c.ctx)
	if err == nil {
		err = c.resumeBuilds(c.ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	c.workers.Go(c.recordDeaths)
	c.workers.Go(c.attend)
	c.workers.Go(c.prune)
	c.workers.Go(c.writeNotes)
	c.workers.Go(c.keepBooks)
	c.workers.Go(c.watchLoads)
	c.workers.Go(c.tendCache)
	return c, nil
}

// Close stops following the host, once any pause or destroy of its own is
// complete. Sandboxes are left as they are. No other call may be in progress.
func (c *Control) Close() {
	c.cancel()
	c.workers.Wait()
	c.flushOrLog(c.ctx)
}

// sleep reports whether the time passed before Close.
func (c *Control) sleep(d time.Duration) bool { return delay(c.ctx, d) == nil }

func delay(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Ready says why a sandbox cannot be created yet, if it cannot.
func (c *Control) Ready(ctx context.Context) error { return c.host.Prepare(ctx, DefaultTemplate(), 0) }

// System describes the server.
func (c *Control) System() api.SystemInfo {
	status := c.host.Status()
	return api.SystemInfo{
		Version: version.Version, VMM: status.VMM, Emulated: status.Emulated,
		Sandboxes: status.Sandboxes, Pooled: status.Pooled, Warming: status.Warming,
	}
}

// Host describes the one machine.
func (c *Control) Host(ctx context.Context) (api.Host, error) {
	status := c.host.Status()
	live, err := c.store.LiveSandboxes(ctx)
	free := status.MemMiB
	for _, sb := range live {
		if sb.Status == api.StatusRunning {
			free -= sb.MemMiB
		}
	}
	return api.Host{
		ID: "local", Status: "active", FreeMiB: max(free, 0), VMCount: status.Sandboxes, CPUs: status.CPUs, MemMiB: status.MemMiB, Rootfses: c.Rootfs().Rootfs,
	}, err
}

// LiveCounts counts everybody's sandboxes that have not ended, by status.
func (c *Control) LiveCounts(ctx context.Context) (map[api.Status]int, error) {
	return c.store.LiveCounts(ctx)
}
