//go:build linux

package host

import (
	"context"
	"errors"
	"os"

	"github.com/mayfly-vm/mayfly/internal/bucket"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/snapshot"
)

// sharing has a cluster's hosts use the same built-in assets and base snapshots: whichever reached
// the bucket first. A saved state then differs from what another host has only by what its sandbox
// wrote. It is only for speed, so a host that cannot reach the bucket goes on with its own.
type sharing struct{ *Host }

func (s sharing) without(what string, err error) {
	if err != nil && !errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, context.Canceled) {
		s.Log.Warn("going on without the bucket's copy", "of", what, "error", err)
	}
}

func (s sharing) Agreed(ctx context.Context, name string) string {
	pointer, err := s.bucket.Load().Head(ctx, pointerPrefix+name)
	s.without(name, err)
	return pointer.Note
}

func (s sharing) Propose(ctx context.Context, asset image.Asset) string {
	agreed, err := s.offerAsset(ctx, s.bucket.Load(), asset)
	s.without(asset.Name, err)
	return agreed
}

func (s sharing) Fetch(ctx context.Context, digest, dir string) error {
	_, _, err := s.bucket.Load().Get(ctx, assetTree(digest), dir, bucket.GetOptions{Room: s.checkRoom})
	return err
}

// takeBase puts the bucket's base snapshot in dir's place, which nothing may be using.
func (s sharing) takeBase(ctx context.Context, dir, name string) *snapshot.Snapshot {
	err := fsutil.PublishDir(dir, 0o700, func(temp string) error {
		_, _, err := s.bucket.Load().Get(ctx, name, temp, bucket.GetOptions{Room: s.checkRoom})
		if err == nil {
			err = os.RemoveAll(dir)
		}
		return err
	})
	if s.without(name, err); err != nil {
		return nil
	}
	taken, _ := snapshot.Read(dir)
	return taken
}

// settleBase offers one that has just been made, and returns the one to use.
func (s sharing) settleBase(ctx context.Context, made *snapshot.Snapshot) *snapshot.Snapshot {
	same, err := offerBase(ctx, s.bucket.Load(), made)
	if s.without(made.Name(), err); err == nil && !same {
		if taken := s.takeBase(ctx, made.Dir, made.Name()); taken != nil {
			return taken
		}
	}
	return made
}
