//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// uploadWait is how long one try waits. The upload itself goes on.
const uploadWait = 10 * time.Minute

// ErrOtherBucket refuses a replica whose bucket is not its cluster's.
var ErrOtherBucket = errors.New("it is not the bucket that this cluster's snapshots are in; give that one, or copy every object from it first")

// errUsedBucket refuses records that would have a bucket emptied, as when --database is mistyped.
var errUsedBucket = errors.New("it has snapshots or images that this database does not know, and that would be deleted; check the database, give another prefix, or add --take-over-bucket")

// BucketUse says which buckets a server may take up.
type BucketUse struct{ InCluster, TakeOver bool }

// ClaimBucket makes sure that a bucket answers, and is the one that the records speak of. On one
// machine a new bucket is taken up, and all that is still here is uploaded to it.
func ClaimBucket(ctx context.Context, db *store.Store, b *bucket.Bucket, use BucketUse) error {
	id, err := b.Claim(ctx)
	known, knownErr := db.Bucket(ctx)
	switch err = cmp.Or(err, knownErr); {
	case err != nil || id == known:
		return err
	case known != "" && use.InCluster:
		return ErrOtherBucket
	case !use.TakeOver:
		names, err := b.Names(ctx)
		if slices.ContainsFunc(names, func(tree string) bool { _, recorded := host.RecordedAs(tree); return recorded }) {
			err = errUsedBucket
		}
		if err != nil {
			return err
		}
	}
	return db.SetBucket(ctx, id)
}

// claimBucket comes before anything is marked or deleted, since the bucket may have been down at the start.
func (c *Control) claimBucket(ctx context.Context) error {
	if c.claimed.Load() {
		return nil
	}
	err := ClaimBucket(ctx, c.store, c.bucket, c.bucketUse)
	c.claimed.Store(err == nil)
	return err
}

// upload puts a saved state or an image in the bucket, if a record still names it, and marks the records.
func (c *Control) upload(ctx context.Context, one store.Stored, urgent bool) error {
	needed := func() (bool, error) {
		named, err := c.store.Named(ctx, []string{one.Name}, false)
		return named[one.Name], err
	}
	if is, err := needed(); !is {
		return err
	}
	like, err := c.store.EarlierState(ctx, one.Name)
	if err = cmp.Or(err, c.claimBucket(ctx)); err == nil {
		_, err = c.host.Upload(ctx, host.UploadSpec{Name: one.Name, Like: like, Urgent: urgent}, uploadWait)
	}
	if err == nil {
		return c.store.MarkDurable(ctx, one)
	}
	if is, neededErr := needed(); !is && neededErr == nil {
		return nil
	}
	return err
}

// Uploading reports whether anything is on its way to the bucket.
func (c *Control) Uploading() bool {
	if c.bucket == nil {
		return false
	}
	undurable, _ := c.store.Undurable(c.ctx)
	return len(undurable) > 0
}

// collect deletes from the bucket what no record names and no host has.
func (c *Control) collect(ctx context.Context) error {
	if err := c.claimBucket(ctx); err != nil {
		return err
	}
	held, err := c.host.Inventory(ctx)
	if err != nil {
		return err
	}
	slices.Sort(held.Shared)
	deleted, err := c.bucket.Collect(ctx, func(ctx context.Context, trees []string) (map[string]bool, error) {
		var names []string
		for _, tree := range trees {
			if name, recorded := host.RecordedAs(tree); recorded {
				names = append(names, name)
			}
		}
		named, err := c.store.Named(ctx, names, true)
		wanted := map[string]bool{}
		for _, tree := range trees {
			name, _ := host.RecordedAs(tree)
			_, shared := slices.BinarySearch(held.Shared, tree)
			wanted[tree] = shared || named[name]
		}
		return wanted, err
	})
	if deleted > 0 {
		c.log.Info("deleted from the bucket what nothing needs", "objects", deleted)
	}
	return err
}

// Evacuate pauses every running sandbox, for a cluster to resume, and returns once all that the records name is in the bucket.
func (c *Control) Evacuate(ctx context.Context, progress func(string)) (stored []string, _ error) {
	live, err := c.store.LiveSandboxes(ctx)
	if err := cmp.Or(err, c.claimBucket(ctx)); err != nil {
		return nil, err
	}
	for _, sb := range live {
		err := c.whileRunning(refOf(sb), func(sb *store.Sandbox) error {
			progress("pausing " + sb.ID)
			_, err := c.pause(ctx, sb, reasonMoving)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("pause sandbox %s: %w", sb.ID, err)
		}
	}
	undurable, err := c.store.Undurable(ctx)
	for i, one := range undurable {
		progress(fmt.Sprintf("uploading %s (%d of %d)", one.Name, i+1, len(undurable)))
		for err = c.upload(ctx, *one, true); api.ReasonOf(err) == api.ReasonPreparing; {
			err = c.upload(ctx, *one, true)
		}
		if err != nil {
			return nil, fmt.Errorf("upload %s: %w", one.Name, err)
		}
	}
	stored, durableErr := c.store.Durable(ctx)
	return stored, cmp.Or(err, durableErr)
}
