//go:build linux

package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
)

// logReserve is twice what SQLite's write-ahead log reaches before it starts over.
const logReserve = 8 << 20

type serveOptions struct {
	machineOptions
	storage
	cluster                     clusterOptions
	keys                        keysDir
	front                       frontOptions
	metricsListen, otlpEndpoint string
	idleExit                    time.Duration
	ingress                     ingressOptions
	socketGroup                 string
	socketGID                   int // set by check

	// The flags of a server that is one machine, and of one that is a replica.
	singleOnly, replicaOnly *pflag.FlagSet
}

func serveCommand() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use: "serve", Short: "Run the server", Args: cobra.NoArgs,
		Example: "  sudo mayfly serve\n  sudo mayfly serve --listen :443 --tls-cert fullchain.pem --tls-key key.pem",
		Long: `Run the server. Its first start writes the API key to admin.key in the data
directory. Sandboxes keep running when it stops, and the next start adopts them.

With --database and --bucket it is one of a cluster's servers, of which there may be
any number. It then runs no VMs and needs no root: 'mayfly host' adds machines.`,
		RunE: asDaemon(o.run),
	}
	o.addDataFlag(cmd)
	o.addCacheFlag(cmd)
	o.addKeysFlag(cmd)
	flags := cmd.Flags()
	o.front.addFlags(cmd)
	flags.StringVar(&o.metricsListen, "metrics-listen", "", "`address` at which Prometheus can have /metrics with no key")
	flags.StringVar(&o.otlpEndpoint, "otlp-endpoint", "", "`URL` of a collector for OpenTelemetry traces, over HTTP ($OTEL_EXPORTER_OTLP_ENDPOINT)")
	o.singleOnly, o.replicaOnly = o.flags(), o.cluster.flags()
	o.singleOnly.DurationVar(&o.idleExit, "idle-exit", 0, "exit after this long with no request, sandbox or build (default: never)")
	o.singleOnly.BoolVar(&o.network.off, "no-network", false, "give sandboxes no network, and leave the host's routing and firewall alone")
	o.singleOnly.StringVar(&o.socketGroup, "socket-group", defaultGroup, "`group` whose members may use the local socket, as the admin; '' for root alone")
	flags.AddFlagSet(o.singleOnly)
	flags.AddFlagSet(o.replicaOnly)
	o.addStorageFlags(flags)
	o.network.addRuleFlags(flags)
	o.network.addReachFlags(flags)
	o.ingress.addFlags(cmd)
	o.building.addParallelFlag(flags, "most builds at once, and most pulls")
	return cmd
}

func (o *serveOptions) addKeysFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(&o.keys), "keys-dir", "", "`directory` with secret.key, admin.key and a cluster's join.token (default: the data directory)")
}

// refuseGiven fails for the first of some flags that was given. Ignored, it would look as if it had worked.
func refuseGiven(flags *pflag.FlagSet, why string) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && err == nil {
			err = fmt.Errorf("--%s %s", f.Name, why)
		}
	})
	return err
}

func (o *serveOptions) check(ctx context.Context) error {
	o.socketGID = noGroup
	if o.idleExit < 0 {
		return errNegative
	}
	if err := cmp.Or(o.checkValues(), o.storage.check()); err != nil {
		return err
	}
	keys, err := filepath.Abs(cmp.Or(string(o.keys), o.data))
	o.keys = keysDir(keys)
	if err := cmp.Or(err, o.front.check(), o.network.check(o.data), o.ingress.check()); err != nil {
		return err
	}
	if o.database != "" {
		if own := keysDir(o.data); own.has(databaseFile) && !own.has(migratedFile) {
			return fmt.Errorf("%s has a server's own sandboxes; move them with `mayfly admin migrate`, or choose another --data-dir", o.data)
		}
		return cmp.Or(refuseGiven(o.singleOnly, "is not for a server that has --database, which runs no VMs; see `mayfly host --help`"), o.checkCluster())
	}
	if err := cmp.Or(refuseGiven(o.replicaOnly, "is for a cluster's server, which has --database"), checkAlone(o.data)); err != nil {
		return err
	}
	if o.socketGID, err = findGroup(o.socketGroup); err != nil {
		return err
	}
	return o.checkMachine(ctx)
}

// closers are closed last first.
type closers []func() error

func (c *closers) add(closer func() error) { *c = append(*c, closer) }

func (c *closers) close() (err error) {
	for _, closer := range slices.Backward(*c) {
		err = errors.Join(err, closer())
	}
	return err
}

func (o *serveOptions) run(ctx context.Context, log *slog.Logger) error {
	if err := o.check(ctx); err != nil {
		return err
	}
	lock, err := lockDataDir(o.data)
	if err != nil {
		return err
	}
	defer lock.Close()
	if !keysDir(o.data).has(databaseFile) { // or a slip in the name would give its records new keys
		if err := os.MkdirAll(string(o.keys), 0o700); err != nil {
			return fmt.Errorf("--keys-dir: %w", err)
		}
	}
	for {
		if err := o.serve(ctx, log); !errors.Is(err, store.ErrExpelled) || ctx.Err() != nil {
			return err
		}
		log.Warn("the other servers gave up on this one, so it starts again")
	}
}

// single fills in a Config for a server that is one machine.
func (o *serveOptions) single(ctx context.Context, config *control.Config, opened *closers) (_ *host.Host, err error) {
	if config.Store, err = store.Open(ctx, filepath.Join(o.data, databaseFile)); err != nil {
		return nil, err
	}
	opened.add(config.Store.Close)
	if err := o.keys.setAdminKey(ctx, config.Store); err != nil {
		return nil, err
	}
	// So that records can still be written, for a while, on a disk that something else
	// has filled. Not every filesystem can, and the server works without it.
	_ = fsutil.Reserve(filepath.Join(o.data, databaseFile+"-wal"), logReserve)
	if config.Secrets, err = secret.Load(o.keys.path(secretFile)); err != nil {
		return nil, err
	}
	if err := o.openBucket(ctx, config, false); err != nil {
		return nil, err
	}
	machine, err := o.openHost(ctx, config.Bucket, config.Log)
	if err == nil {
		config.Machine = machine
		opened.add(machine.Close)
	}
	return machine, err
}

func (o *serveOptions) serve(ctx context.Context, log *slog.Logger) (err error) {
	listeners, err := listen(o.data, &o.front)
	if err != nil {
		return err
	}
	defer listeners.close()
	if err := shareSocket(o.data, o.socketGID); err != nil {
		return err
	}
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

	var (
		opened  closers
		machine *host.Host
		config  = control.Config{Networking: o.network.forControl(o.ingress.site.Template), MaxBuilds: o.building.Parallel, Log: log}
	)
	defer func() { err = errors.Join(err, opened.close()) }()
	if o.database != "" {
		err = o.replica(ctx, &config, &opened)
	} else {
		o.announce(ctx, log)
		machine, err = o.single(ctx, &config, &opened)
	}
	if err != nil {
		return err
	}
	if machine != nil { // only now is the directory known to be Mayfly's
		if err := openPassage(o.data, o.socketGID); err != nil {
			log.Warn("only root can use the socket", "group", o.socketGroup, "error", err)
		}
	}
	sandboxes, err := control.Start(ctx, config)
	if err != nil {
		return err
	}
	defer sandboxes.Close()
	scorer := judge.New(sandboxes)
	defer scorer.Close()

	measures := telemetry.New(sandboxes, traces)
	handler := console.Mount(eqvps.Mount(server.New(sandboxes, scorer, measures, log), log), sandboxes, log)
	handler = backups{o.data, o.keys, sandboxes, machine, log}.mount(handler)
	if config.Fleet != nil {
		handler = config.Fleet.AnswerJoins(handler, func(ctx context.Context, id, from string) {
			from, _, _ = net.SplitHostPort(from)
			sandboxes.Audit(ctx, api.AuditEvent{Account: api.AdminAccount, Actor: api.AdminAccount, Action: "join-host", Target: id, Status: http.StatusOK, Address: from}, true)
		})
	}
	handler = o.front.forwarded(handler)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func(done <-chan struct{}) {
		select {
		case <-sandboxes.Expelled():
			stop(store.ErrExpelled)
		case <-done:
		}
	}(ctx.Done())
	if o.idleExit > 0 {
		ctx, handler = untilIdle(ctx, handler, o.idleExit, func() bool {
			wakeable, _ := config.Store.HasIngress(context.Background())
			return wakeable || sandboxes.Building() || sandboxes.Uploading() || machine.Status().Sandboxes > 0
		})
	}
	log.Info("serving sandboxes' URLs", "template", o.ingress.site.Template("ID"), "address", listeners.ingress.Addr().String())
	err = listeners.serve(ctx, handler, ingress.New(o.ingress.site, sandboxes, log), measures.Metrics(), log)
	log.Info("stopping", "reason", context.Cause(ctx), "sandboxes_left_running", sandboxes.System().Sandboxes)
	if errors.Is(context.Cause(ctx), store.ErrExpelled) {
		return store.ErrExpelled
	}
	return err
}
