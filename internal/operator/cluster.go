//go:build linux

package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/cluster/fleet"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/cluster/wire"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	minHostTimeout, maxHostTimeout = 10 * time.Second, time.Hour
	// bucketWait is how long a start waits for the bucket before it goes on without.
	bucketWait = 5 * time.Second
)

// storage is the database and the bucket that the operator brings.
type storage struct {
	database, bucketURL string
	takeOver            bool
	bucket              bucket.Config // set by check
}

func (s *storage) addStorageFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.database, "database", "", "`URL` of a cluster's PostgreSQL, as postgres://USER:PASSWORD@HOST/NAME ($MAYFLY_DATABASE)")
	flags.StringVar(&s.bucketURL, "bucket", "", "`URL` of a bucket for snapshots and templates, as s3://NAME/PREFIX?endpoint=URL ($MAYFLY_BUCKET, with $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY)")
	flags.BoolVar(&s.takeOver, "take-over-bucket", false, "use a bucket that another database has used, and delete from it what this one does not know")
}

func (s *storage) check() (err error) {
	s.database, s.bucketURL = cmp.Or(s.database, os.Getenv("MAYFLY_DATABASE")), cmp.Or(s.bucketURL, os.Getenv("MAYFLY_BUCKET"))
	if s.bucketURL == "" {
		if s.database != "" {
			return errors.New("--database needs --bucket, by which snapshots get from one host to another")
		}
		return nil
	}
	if s.bucket, err = bucket.Parse(s.bucketURL); err != nil {
		return fmt.Errorf("--bucket: %w", err)
	}
	return nil
}

// openBucket gives a Config, which has its store and secrets, the bucket if there is one. It refuses one that is wrong, but not one that is down.
func (s *storage) openBucket(ctx context.Context, config *control.Config, inCluster bool) (err error) {
	if s.bucketURL == "" {
		return nil
	}
	s.bucket.Key, config.BucketUse = config.Secrets.Derive("bucket"), control.BucketUse{InCluster: inCluster, TakeOver: s.takeOver}
	if config.Bucket, err = bucket.Open(s.bucket); err == nil {
		bounded, cancel := context.WithTimeout(ctx, bucketWait)
		defer cancel()
		if err = control.ClaimBucket(bounded, config.Store, config.Bucket, config.BucketUse); errors.Is(err, bucket.ErrUnavailable) || bounded.Err() != nil {
			config.Log.Warn("the bucket does not answer, so nothing is durable until it does", "bucket", s.bucket.String(), "error", err)
			err = nil
		}
	}
	if err != nil {
		return fmt.Errorf("--bucket %s: %w", s.bucket, err)
	}
	return nil
}

// clusterOptions are those that only a replica has.
type clusterOptions struct {
	hostTimeout     time.Duration
	sliceBits       int
	replaceAdminKey bool
}

func (o *clusterOptions) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	flags.DurationVar(&o.hostTimeout, "host-timeout", time.Minute, "with --database: give up on a host that has been silent this long")
	flags.IntVar(&o.sliceBits, "host-range-bits", 22, "with --database: the prefix length of each host's part of --sandbox-range")
	flags.BoolVar(&o.replaceAdminKey, "replace-admin-key", false, "with --database: make this server's admin.key the cluster's, and revoke the old one")
	return flags
}

// untilAvailable repeats try for as long as it fails with api.ReasonUnavailable.
func untilAvailable[T any](ctx context.Context, what string, log *slog.Logger, try func() (T, error)) (T, error) {
	for failures := 0; ; failures++ {
		result, err := try()
		if api.ReasonOf(err) != api.ReasonUnavailable {
			return result, err
		}
		if store.WorthLogging(failures, err) {
			log.Warn("waiting for "+what, "error", err)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return result, err
		}
	}
}

// replica fills in a Config for one of a cluster's servers.
func (o *serveOptions) replica(ctx context.Context, config *control.Config, closers *closers) (err error) {
	log := config.Log
	db, err := untilAvailable(ctx, "the database", log, func() (*store.Store, error) { return store.OpenPostgres(ctx, o.database) })
	if err != nil {
		return fmt.Errorf("--database: %w", err)
	}
	closers.add(db.Close)
	config.Store = db
	if config.Secrets, err = o.keys.clusterSecrets(ctx, db); err != nil {
		return err
	}
	token, tokenErr := o.keys.joinToken(config.Secrets)
	identity, identityErr := wire.NewIdentity(config.Secrets.Derive("replica"))
	if err := cmp.Or(tokenErr, identityErr, o.keys.shareAdminKey(ctx, db, o.cluster.replaceAdminKey, log)); err != nil {
		return err
	}
	if err := o.openBucket(ctx, config, true); err != nil {
		return err
	}
	if err := db.Enlist(ctx); err != nil {
		return err
	}
	closers.add(func() error {
		_ = db.Resign(context.WithoutCancel(ctx)) // or the others expel it
		return nil
	})
	config.Fleet, err = fleet.New(ctx, db, fleet.Config{
		Identity: identity, Token: token, Bucket: o.bucket, Range: o.network.config.Sandboxes, SliceBits: o.cluster.sliceBits, Timeout: o.cluster.hostTimeout,
	}, log)
	closers.add(func() error {
		config.Fleet.Close()
		return nil
	})
	log.Info("serving a cluster", "replica", db.Replica(), "bucket", o.bucket.String(), "join_token", o.keys.path(joinTokenFile))
	return err
}

func (o *serveOptions) checkCluster() error {
	switch all := o.network.config.Sandboxes; {
	case o.cluster.hostTimeout < minHostTimeout || o.cluster.hostTimeout > maxHostTimeout:
		return fmt.Errorf("--host-timeout must be from %v to %v", minHostTimeout, maxHostTimeout)
	case o.cluster.sliceBits < all.Bits() || o.cluster.sliceBits > 28:
		return fmt.Errorf("--host-range-bits must be from %d, which is that of --sandbox-range, to 28", all.Bits())
	}
	return nil
}

// checkAlone refuses to serve from a data directory whose sandboxes are a cluster's.
func checkAlone(dataDir string) error {
	const use = "set MAYFLY_URL and MAYFLY_API_KEY to use the cluster"
	switch own := keysDir(dataDir); {
	case own.has(node.MembershipFile):
		return fmt.Errorf("%s is a cluster's host, which `mayfly host` starts; %s", dataDir, use)
	case own.has(migratedFile) || own.has(joinTokenFile):
		return fmt.Errorf("%s is a cluster's, whose servers need --database; %s", dataDir, use)
	}
	return nil
}
