//go:build linux

package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/console"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/eqvps"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/ingress"
	"github.com/mayfly-vm/mayfly/internal/judge"
	"github.com/mayfly-vm/mayfly/internal/secret"
	"github.com/mayfly-vm/mayfly/internal/server"
	"github.com/mayfly-vm/mayfly/internal/store"
	"github.com/mayfly-vm/mayfly/internal/telemetry"
	"github.com/mayfly-vm/mayfly/internal/version"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

const (
	minKeyLength = 20
	maxDiskRate  = 10_000_000
	// logReserve is twice what SQLite's write-ahead log reaches before it starts over.
	logReserve = 8 << 20
)

// defaultCapacity suits a machine that is mostly Mayfly's.
var defaultCapacity = host.Capacity{HeadroomMiB: 512, Overcommit: 10, MinFreeDiskMiB: 1024}

type serveOptions struct {
	places
	vmm                         string
	front                       frontOptions
	metricsListen, otlpEndpoint string
	poolMin, poolMax            int
	diskMiBps, diskIOPS         int64
	capacity                    host.Capacity
	idleExit                    time.Duration
	network                     networkOptions
	ingress                     ingressOptions
	building                    buildOptions
}

func serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the server", Args: cobra.NoArgs,
		Long: `Run the server. Its first start writes the API key to admin.key in the data
directory. Sandboxes keep running when it stops, and the next start adopts them.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			return o.serve(ctx, slog.New(slog.NewTextHandler(os.Stderr, nil)))
		},
	}
	o.addDataFlag(cmd)
	o.addCacheFlag(cmd)
	flags := cmd.Flags()
	o.front.addFlags(cmd)
	flags.StringVar(&o.metricsListen, "metrics-listen", "", "`address` at which Prometheus can have /metrics with no key")
	flags.StringVar(&o.otlpEndpoint, "otlp-endpoint", "", "`URL` of a collector for OpenTelemetry traces, over HTTP ($OTEL_EXPORTER_OTLP_ENDPOINT)")
	addVMMFlag(cmd, &o.vmm)
	flags.Int64Var(&o.diskMiBps, "disk-mib-per-second", 400, "most that each sandbox may read and write on its disk; 0 for no limit")
	flags.Int64Var(&o.diskIOPS, "disk-iops", 20_000, "most requests a second that each sandbox may make of its disk; 0 for no limit")
	flags.IntVar(&o.poolMin, "pool-min", 2, "warm VMs to keep for the default image and shape")
	flags.IntVar(&o.poolMax, "pool-max", 16, "most warm VMs in all; 0 turns the pool off")
	flags.IntVar(&o.capacity.MaxSandboxes, "max-sandboxes", 0, "most sandboxes at once (default: as many as fit)")
	flags.IntVar(&o.capacity.HeadroomMiB, "memory-headroom-mib", defaultCapacity.HeadroomMiB, "memory to keep from the VMs")
	flags.Float64Var(&o.capacity.Overcommit, "overcommit", defaultCapacity.Overcommit, "how many times the host's memory the shapes may add up to")
	flags.IntVar(&o.capacity.MinFreeDiskMiB, "min-free-disk-mib", defaultCapacity.MinFreeDiskMiB, "refuse new sandboxes below this much free disk")
	flags.DurationVar(&o.idleExit, "idle-exit", 0, "exit after this long with no request, sandbox or build (default: never)")
	o.network.addFlags(cmd)
	o.ingress.addFlags(cmd)
	o.building.addFlags(cmd)
	return cmd
}

func (o *serveOptions) check() error {
	if min(o.poolMin, o.poolMax, o.capacity.MaxSandboxes, o.capacity.HeadroomMiB, o.capacity.MinFreeDiskMiB) < 0 || o.idleExit < 0 {
		return errors.New("counts, sizes and durations cannot be negative; see `mayfly serve --help`")
	}
	if !(o.capacity.Overcommit > 0 && o.capacity.Overcommit <= 1000) {
		return errors.New("--overcommit must be above 0, and at most 1000")
	}
	if min(o.diskMiBps, o.diskIOPS) < 0 || max(o.diskMiBps, o.diskIOPS) > maxDiskRate {
		return fmt.Errorf("--disk-mib-per-second and --disk-iops must be from 0 to %d", maxDiskRate)
	}
	if o.data == "" || o.cache == "" {
		return errors.New("--data-dir and --cache-dir cannot be empty")
	}
	if err := o.resolve(); err != nil {
		return err
	}
	return cmp.Or(o.front.check(), o.network.check(o.data), o.ingress.check(), o.building.check(), preflight(o.places))
}

func (o *serveOptions) serve(ctx context.Context, log *slog.Logger) (err error) {
	if err := cmp.Or(checkVMM(o.vmm), keepDescriptors(), o.check()); err != nil {
		return err
	}
	monitors, err := ChooseMonitors(ctx, o.vmm, o.data, o.cache)
	if err != nil {
		return err
	}
	lock, err := lockDataDir(o.data)
	if err != nil {
		return err
	}
	defer lock.Close()
	listeners, err := listen(o.data, &o.front)
	if err != nil {
		return err
	}
	defer listeners.close()
	if listeners.ingress, err = o.ingress.open(o.data); err != nil {
		return err
	}
	if o.metricsListen != "" {
		if listeners.metrics, err = net.Listen("tcp", o.metricsListen); err != nil {
			return fmt.Errorf("%w; choose another --metrics-listen", err)
		}
	}
	traces, stopTraces, err := telemetry.Traces(ctx, o.otlpEndpoint, log)
	if err != nil {
		return err
	}
	defer stopTraces()
	level := slog.LevelInfo
	if monitors.fellBack {
		level = slog.LevelWarn
	}
	log.Log(ctx, level, "mayfly "+version.Version+" runs VMs on "+monitors.Why, "data", o.data, "cache", o.cache)

	db, err := openStore(ctx, o.data)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	secrets, err := secret.Load(filepath.Join(o.data, secretFile))
	if err != nil {
		return err
	}
	machine, err := o.openHost(ctx, monitors.Monitors, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, machine.Close()) }()
	sandboxes, err := control.Start(ctx, db, machine, secrets, o.network.forControl(o.ingress.site.Template), o.building.Parallel, log)
	if err != nil {
		return err
	}
	defer sandboxes.Close()

	scorer := judge.New(sandboxes)
	defer scorer.Close()

	measures := telemetry.New(sandboxes, traces)
	handler := console.Mount(eqvps.Mount(server.New(sandboxes, scorer, measures, log), log), sandboxes, log)
	handler = o.front.forwarded(backups{o.data, sandboxes, machine, log}.mount(handler))
	if o.idleExit > 0 {
		ctx, handler = untilIdle(ctx, handler, o.idleExit, func() bool {
			wakeable, _ := db.HasIngress(context.Background())
			return wakeable || sandboxes.Building() || machine.Status().Sandboxes > 0
		})
	}
	log.Info("serving sandboxes' URLs", "template", o.ingress.site.Template("ID"), "address", listeners.ingress.Addr().String())
	err = listeners.serve(ctx, handler, ingress.New(o.ingress.site, sandboxes, log), measures.Metrics(), log)
	log.Info("stopping", "reason", context.Cause(ctx), "sandboxes_left_running", machine.Status().Sandboxes)
	return err
}

func (o *serveOptions) openHost(ctx context.Context, monitors host.Monitors, log *slog.Logger) (*host.Host, error) {
	path, err := findAgent()
	if err != nil {
		return nil, err
	}
	agent, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return host.Open(ctx, host.Config{
		DataDir: o.data, CacheDir: o.cache, Agent: agent, Monitors: monitors, DiskRate: vmm.Rate{Bytes: o.diskMiBps << 20, Operations: o.diskIOPS},
		Network: o.network.config, NoNetwork: o.network.off, Building: o.building.Building,
		Default: control.DefaultTemplate(), PoolMin: o.poolMin, PoolMax: o.poolMax, Capacity: o.capacity, Log: log,
	})
}

// openStore opens the database, and makes admin.key the admin's key. Deleting
// that file therefore replaces the key at the next start.
func openStore(ctx context.Context, dataDir string) (*store.Store, error) {
	path := filepath.Join(dataDir, adminKeyFile)
	text, err := fsutil.ReadOrCreate(path, func() []byte { return []byte(control.NewSecret() + "\n") })
	if err != nil {
		return nil, err
	}
	key := strings.TrimSpace(string(text))
	if len(key) < minKeyLength {
		return nil, fmt.Errorf("the key in %s has fewer than %d characters; delete the file to get a new one", path, minKeyLength)
	}
	db, err := store.Open(ctx, filepath.Join(dataDir, databaseFile))
	if err != nil {
		return nil, err
	}
	if err := db.SetKey(ctx, api.AdminAccount, adminKeyFile, key); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	// So that records can still be written, for a while, on a disk that something else
	// has filled. Not every filesystem can, and the server works without it.
	_ = fsutil.Reserve(filepath.Join(dataDir, databaseFile+"-wal"), logReserve)
	return db, nil
}
