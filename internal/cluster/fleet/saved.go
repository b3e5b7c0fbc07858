//go:build linux

package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// patient is a wait that only a context ends.
const patient = 24 * time.Hour

// Upload has a host that has a saved state or an image put it in the bucket, unless it is there.
func (f *Fleet) Upload(ctx context.Context, spec host.UploadSpec, wait time.Duration) (uploaded host.Uploaded, _ error) {
	machine, inBucket, err := f.store.StoredFacts(ctx, spec.Name)
	if err != nil || inBucket {
		return host.Uploaded{Machine: machine}, err
	}
	holders, err := f.store.Holders(ctx, spec.Name)
	if err == nil {
		err = api.Errorf(api.ReasonNotFound, "it is on no host, and is not in the bucket")
	}
	for _, h := range holders {
		if h.Lost {
			return uploaded, api.Errorf(api.ReasonUnavailable, "it is only on the host %s, which was lost before it had uploaded it; it can be used again if that host returns", h.ID)
		}
		if uploaded, err = call(ctx, f, peerOf(h), node.Upload, node.Waiting[host.UploadSpec]{Arg: spec, Wait: wait}); err == nil {
			return uploaded, f.store.NoteStored(ctx, spec.Name, uploaded.Machine, true)
		} else if !Unreachable(err) && api.ReasonOf(err) != api.ReasonNotFound {
			break
		}
	}
	return uploaded, repeatable(err)
}

// supply sees that a host can get a saved state or an image, if one is named. Hosts get them only from the bucket.
func (f *Fleet) supply(ctx context.Context, c *store.Choice, name string, wait time.Duration) error {
	if name == "" || c.HasCopy {
		return nil
	}
	if _, err := f.Upload(ctx, host.UploadSpec{Name: name, Urgent: true}, wait); err != nil {
		return notItsFault(err)
	}
	return f.store.AddCopies(ctx, c.ID, name)
}

// notItsFault keeps one host's silence from being taken for that of the host that asked.
func notItsFault(err error) error {
	if Unreachable(err) {
		return api.Errorf(api.ReasonUnavailable, "%v", err)
	}
	return err
}

// withCopy has something done on a host that has a saved state or an image, even one that takes no new work, or else on one that can fetch it.
func withCopy[R any](ctx context.Context, f *Fleet, name string, do func(peer) (R, error)) (result R, _ error) {
	holders, err := f.store.Holders(ctx, name)
	if err != nil {
		return result, err
	}
	for _, h := range holders {
		if !h.Lost && f.answers(ctx, peerOf(h)) == nil {
			result, err = do(peerOf(h))
			return result, repeatable(err)
		}
	}
	return onBest(ctx, f, store.Demand{Quiet: f.quiet(), Ready: name}, func(c *store.Choice) (R, error) {
		if err := f.supply(ctx, c, name, patient); err != nil {
			return result, err
		}
		return do(peerOf(&c.Host))
	})
}

// HasSaved goes by the records.
func (f *Fleet) HasSaved(ctx context.Context, name string) (bool, error) {
	_, inBucket, err := f.store.StoredFacts(ctx, name)
	holders, holdersErr := f.store.Holders(ctx, name)
	return inBucket || slices.ContainsFunc(holders, func(h *store.Host) bool { return !h.Lost }), errors.Join(err, holdersErr)
}

// CheckSaved refuses a saved state that could not be restored.
func (f *Fleet) CheckSaved(ctx context.Context, name string) error {
	if _, inBucket, err := f.store.StoredFacts(ctx, name); err != nil || inBucket {
		return err
	}
	return errorOf(withCopy(ctx, f, name, func(p peer) (node.None, error) { return call(ctx, f, p, node.CheckSaved, name) }))
}

// CopyDisk saves the disk of a saved state under a new name.
func (f *Fleet) CopyDisk(ctx context.Context, from, name string) error {
	return errorOf(withCopy(ctx, f, from, func(p peer) (node.None, error) {
		if err := f.store.AddCopies(ctx, p.id, name); err != nil {
			return node.None{}, err
		}
		return call(ctx, f, p, node.CopyDisk, node.Saving{From: from, Name: name})
	}))
}

// Size returns what a saved state takes.
func (f *Fleet) Size(ctx context.Context, name string, wait time.Duration) (int64, error) {
	return withCopy(ctx, f, name, func(p peer) (int64, error) {
		return call(ctx, f, p, node.Size, node.Waiting[string]{Arg: name, Wait: wait})
	})
}

// Drop deletes the hosts' copies of a saved state. One that does not answer is tidied when it does.
func (f *Fleet) Drop(ctx context.Context, name string) error {
	holders, err := f.store.Holders(ctx, name)
	for _, h := range holders {
		if !h.Lost && h.Silence < f.quiet() && f.answers(ctx, peerOf(h)) == nil {
			_, _ = call(ctx, f, peerOf(h), node.Drop, name)
		}
		err = errors.Join(err, f.store.DropCopies(ctx, h.ID, name))
	}
	return err
}
