//go:build linux

package control

import (
	"cmp"
	"context"
	"io"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// mayStore refuses an owner whose storage quota has no room for some more.
func (c *Control) mayStore(ctx context.Context, owner string, mib int) error {
	return c.store.Admit(ctx, owner, store.Footprint{StorageMiB: int64(mib)}, false)
}

// inTurnIfLimited keeps an owner who has a storage quota to one thing of a kind at a time.
func (c *Control) inTurnIfLimited(ctx context.Context, owner, kind string) (limited bool, done func(), _ error) {
	quotas, err := c.store.Quotas(ctx, owner)
	if _, limited = quotas.Limit(api.QuotaStorage); !limited {
		return false, func() {}, err
	}
	done, err = c.locks.take(ctx, kind+" of "+owner)
	return true, done, err
}

// mayGrow is mayStore for a disk, whose record follows later. Unless it fails, call done once it has.
func (c *Control) mayGrow(ctx context.Context, owner string, mib int) (done func(), err error) {
	if mib <= 0 {
		return func() {}, nil
	}
	if _, done, err = c.inTurnIfLimited(ctx, owner, "disks"); err != nil {
		return nil, err
	}
	if err = c.mayStore(ctx, owner, mib); err != nil {
		done()
	}
	return done, err
}

// Receive keeps an upload for a build or a load. An owner's uploads must together fit in what its storage quota has left.
func (c *Control) Receive(ctx context.Context, owner string, content io.Reader) (api.Blob, error) {
	limited, done, err := c.inTurnIfLimited(ctx, owner, "uploads")
	if err != nil {
		return api.Blob{}, err
	}
	defer done()
	if limited {
		st, err := c.store.Standing(ctx, owner)
		waiting, waitingErr := c.host.UploadedBytes(ctx, owner)
		if err := cmp.Or(err, waitingErr); err != nil {
			return api.Blob{}, err
		}
		st.Held.StorageMiB += waiting >> 20
		content = &withinQuota{Reader: content, standing: st}
	}
	return c.host.Receive(ctx, owner, content)
}

// withinQuota fails once it has read more than an account has room for.
type withinQuota struct {
	io.Reader
	standing store.Standing
	read     int64
}

func (w *withinQuota) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.read += int64(n)
	_, refusal := w.standing.Fits(w.standing.Held, store.Footprint{StorageMiB: w.read>>20 + 1})
	return n, cmp.Or(refusal, err)
}
