//go:build linux

package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/store"
)

func migrateCommand() *cobra.Command {
	var (
		o      serveOptions
		asJSON bool
	)
	cmd := &cobra.Command{
		Use: "migrate --database URL --bucket URL", Short: "Move this machine's server to a cluster, whole", Args: cobra.NoArgs,
		Long: `Move this machine's server to a cluster, whole: its records to an empty PostgreSQL
database, and its snapshots, paused sandboxes and images to a bucket. Stop the
server first. Running sandboxes are paused, and go on once a host has joined.

Nothing here is deleted, and after a failure it can be run again.`,
		Example: "  mayfly stop\n  mayfly admin migrate --database postgres://mayfly@db.example.net/mayfly --bucket s3://sandboxes",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(cmd.Context())
			defer stop()
			counts, err := o.migrate(ctx, slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
			if err != nil {
				return err
			}
			return report(asJSON, map[string]any{"rows": counts, "keys_dir": o.keys},
				"moved %d accounts, %d sandboxes, %d snapshots and %d templates. Give each `mayfly serve --database` a copy of %s; `mayfly host` can then have %s as it is\n",
				counts["accounts"], counts["sandboxes"], counts["snapshots"], counts["templates"], o.keys.path(secretFile), o.data)
		},
	}
	o.addDataFlag(cmd)
	o.addCacheFlag(cmd)
	o.addKeysFlag(cmd)
	o.addStorageFlags(cmd.Flags())
	machine := o.flags() // for their defaults
	o.building.addParallelFlag(machine, "")
	cmd.Flags().AddFlag(machine.Lookup("vmm"))
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (o *serveOptions) migrate(ctx context.Context, log *slog.Logger) (counts map[string]int64, err error) {
	o.poolMax, o.network.config.Sandboxes = 0, defaultSandboxRange
	if err := cmp.Or(o.checkValues(), o.storage.check()); err != nil {
		return nil, err
	}
	o.keys = cmp.Or(o.keys, keysDir(o.data))
	switch own := keysDir(o.data); {
	case o.database == "":
		return nil, errors.New("give --database and --bucket; see `mayfly admin migrate --help`")
	case !own.has(databaseFile) || !o.keys.has(secretFile):
		return nil, fmt.Errorf("%s has no server's data; name the directory with --data-dir", o.data)
	}
	if err := o.checkMachine(ctx); err != nil {
		return nil, err
	}
	var opened closers
	defer func() { err = errors.Join(err, opened.close()) }()
	lock, err := lockDataDir(o.data)
	if err != nil {
		return nil, err
	}
	opened.add(lock.Close)
	target, err := store.OpenPostgres(ctx, o.database)
	if err == nil {
		opened.add(target.Close)
		err = target.CheckEmpty(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("--database: %w", err)
	}
	if own := keysDir(o.data); own.has(node.MembershipFile) || (own.has(migratedFile) && !o.takeOver) {
		return nil, fmt.Errorf("%s has been moved to a cluster already, and a second would delete that one's snapshots; if the first try failed, add --take-over-bucket", o.data)
	}
	config := control.Config{Log: log}
	machines, err := o.evacuate(ctx, &config, &opened)
	if err != nil {
		return nil, err
	}
	// First, so that there are never two servers of the same sandboxes.
	mark := filepath.Join(o.data, migratedFile)
	if err := fsutil.WriteFile(mark, nil); err != nil {
		return nil, err
	}
	fmt.Fprintln(os.Stderr, "mayfly: copying the records")
	if counts, err = target.FillFrom(ctx, config.Store, machines); err != nil && target.CheckEmpty(context.WithoutCancel(ctx)) == nil {
		err = errors.Join(err, os.Remove(mark))
	}
	return counts, err
}

// evacuate leaves nothing running, and everything in the bucket. It returns the machine that each state needs.
func (o *serveOptions) evacuate(ctx context.Context, config *control.Config, opened *closers) (map[string]string, error) {
	machine, err := o.single(ctx, config, opened)
	if err != nil {
		return nil, err
	}
	if unbuilt, err := config.Store.Unbuilt(ctx); err != nil || len(unbuilt) > 0 {
		return nil, cmp.Or(err, fmt.Errorf("%d templates are still being built; start the server, and let those end or delete them", len(unbuilt)))
	}
	if _, err := o.keys.clusterSecrets(ctx, config.Store); err != nil { // which ties the records to this key
		return nil, err
	}
	sandboxes, err := control.Start(ctx, *config)
	if err != nil {
		return nil, err
	}
	defer sandboxes.Close()
	stored, err := sandboxes.Evacuate(ctx, func(step string) { fmt.Fprintln(os.Stderr, "mayfly:", step) })
	if err != nil {
		return nil, fmt.Errorf("%w; nothing is lost, and what was paused stays so until this is run again or it is resumed", err)
	}
	machines := map[string]string{}
	for _, name := range stored {
		machines[name] = machine.MachineOf(name)
	}
	return machines, nil
}
