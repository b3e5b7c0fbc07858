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
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/cluster/fleet"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/secret"
	"github.com/mayfly-vm/mayfly/internal/store"
	"github.com/mayfly-vm/mayfly/internal/version"
)

// Host is all that control knows of a machine, or of a cluster of them. See host.Host for the contracts.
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

	CheckRoom(ctx context.Context, count, memMiB int) error
	Start(ctx context.Context, ref host.Ref, spec host.Spec) (host.Started, error)
	Stop(ctx context.Context, ref host.Ref, fate string) (host.Logs, error)
	Grow(ctx context.Context, ref host.Ref, mib int) error
	Logs(ctx context.Context, ref host.Ref) (host.Logs, error)
	Load(ctx context.Context, ref host.Ref) (host.Load, error)
	Sandboxes() []host.Ref

	Pause(ctx context.Context, ref host.Ref, fate string) (host.Paused, error)
	Save(ctx context.Context, ref host.Ref, name string, diskOnly bool) error
	HasSaved(ctx context.Context, name string) (bool, error)
	CheckSaved(ctx context.Context, name string) error
	CopyDisk(ctx context.Context, from, name string) error
	Size(ctx context.Context, name string, wait time.Duration) (int64, error)
	Drop(ctx context.Context, name string) error
	Upload(ctx context.Context, spec host.UploadSpec, wait time.Duration) (host.Uploaded, error)
	Inventory(ctx context.Context) (host.Inventory, error)
	Usage(ctx context.Context) (all []host.Holding, free int64, reflinks bool, err error)
	Verify(ctx context.Context) ([]host.Holding, error)

	Configure(ctx context.Context, ref host.Ref, policy host.Policy) error
	Traffic(ctx context.Context, ref host.Ref, clearLog bool) (traffic host.Traffic, found bool, err error)
	Quiet(ctx context.Context, ref host.Ref) (time.Duration, error)
	Dial(ctx context.Context, ref host.Ref, port int) (net.Conn, error)

	Call(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams) (protocol.Reply, error)
	CallTimed(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams, limit host.Limit) (protocol.Reply, host.Spent, error)
}

// Machine is the host of a server that has only its own. In a cluster, a host's steward sees to these.
type Machine interface {
	Host
	Deaths() <-chan host.Death
	Trim(ctx context.Context, wanted host.Wanted) (deleted []string, again bool, err error)
	KeepOnly(ctx context.Context, keep map[string]bool) error
	Reconfigure(ctx context.Context, policies map[host.Ref]host.Policy) (addresses map[host.Ref]string, err error)
}

// Config sets up a Control.
type Config struct {
	Store *store.Store
	// There is either a Machine or a Fleet. A Fleet needs a Bucket, and its Store enlisted.
	Machine    Machine
	Fleet      *fleet.Fleet
	Bucket     *bucket.Bucket
	BucketUse  BucketUse
	Secrets    *secret.Box
	Networking Networking
	// MaxBuilds is how many this server runs at once.
	MaxBuilds int
	Log       *slog.Logger
}

// Control manages the sandboxes of one database.
type Control struct {
	store   *store.Store
	host    Host
	secrets *secret.Box
	log     *slog.Logger

	machine Machine      // nil in a cluster
	fleet   *fleet.Fleet // nil on one machine
	// Both are nil if there is no bucket.
	bucket    *bucket.Bucket
	bucketUse BucketUse
	jobs      queue
	claimed   atomic.Bool
	expelled  chan struct{}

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

// Start makes records and VMs agree, and keeps them so until Close.
func Start(ctx context.Context, config Config) (_ *Control, err error) {
	c := &Control{
		store: config.Store, machine: config.Machine, fleet: config.Fleet, bucket: config.Bucket, bucketUse: config.BucketUse, secrets: config.Secrets, log: config.Log, expelled: make(chan struct{}),
		networking: config.Networking, visits: visits{all: map[string]map[*Visit]struct{}{}},
		locks: locks{held: map[string]chan struct{}{}}, activity: activity{since: time.Now(), uses: map[string]use{}},
		builds: builds{free: config.MaxBuilds, running: map[string]*job{}}, pulls: pulls{all: map[[sha256.Size]byte]*pull{}},
		cache:    cache{wake: make(chan struct{}, 1), pins: map[string]int{}},
		callers:  callers{present: map[*presence]struct{}{}, limiters: map[string]*rate.Limiter{}},
		commands: commands{owners: map[slot]string{}, counts: map[string]int64{}},
		notes:    notes{wake: make(chan struct{}, 1)}, loads: loads{gauges: map[string]gauge{}},
	}
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if c.locks.ctx = c.ctx; c.fleet != nil {
		c.host, c.parallel = traced{c.fleet}, 2*fleet.JudgeHosts
		err = c.joinCluster(config.MaxBuilds)
	} else {
		c.host, c.parallel = traced{c.machine}, 2*c.machine.Status().CPUs
		err = c.takeMachine()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	if c.jobs != nil {
		c.workers.Go(func() { c.jobs.Work(c.ctx) })
	}
	c.workers.Go(c.attend)
	c.workers.Go(c.writeNotes)
	c.workers.Go(c.watchLoads)
	return c, nil
}

func (c *Control) takeMachine() error {
	if c.bucket != nil {
		c.jobs = newOwnQueue(c.tasks(0), c.log)
	}
	if err := c.reconcile(c.ctx); err != nil {
		return err
	}
	if err := c.resumeBuilds(c.ctx); err != nil {
		return err
	}
	c.workers.Go(c.recordDeaths)
	c.workers.Go(c.prune)
	c.workers.Go(c.keepBooks)
	c.workers.Go(c.tendCache)
	return nil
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

// LiveCounts counts everybody's sandboxes that have not ended, by status.
func (c *Control) LiveCounts(ctx context.Context) (map[api.Status]int, error) {
	return c.store.LiveCounts(ctx)
}
