//go:build linux

package host

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/bucket"
)

// transfer is the one shared upload or download of something. It runs whether or not callers stay for it.
type transfer struct {
	cancel  context.CancelFunc
	done    chan struct{}
	percent atomic.Int64
	// Set before done is closed.
	uploaded Uploaded
	err      error
}

type direction string

const (
	up   direction = "uploading it to the bucket"
	down direction = "fetching it from the bucket"
)

type transferKey struct {
	direction
	name string
}

// UseBucket gives the host a bucket, or the same one with other credentials.
func (h *Host) UseBucket(b *bucket.Bucket) { h.bucket.Store(b) }

// transfer runs work, or joins the run that is in progress. If that takes longer than wait, it fails with api.ReasonPreparing.
func (h *Host) transfer(ctx context.Context, key transferKey, wait time.Duration, work func(context.Context, *transfer) error) (Uploaded, error) {
	h.mu.Lock()
	t := h.transfers[key]
	if t == nil {
		ctx, cancel := context.WithCancel(h.ctx)
		t = &transfer{cancel: cancel, done: make(chan struct{})}
		started := h.background(func() {
			defer close(t.done)
			defer cancel()
			t.err = work(ctx, t)
			h.mu.Lock()
			defer h.mu.Unlock()
			delete(h.transfers, key)
		})
		if !started {
			h.mu.Unlock()
			return Uploaded{}, errClosed
		}
		h.transfers[key] = t
	}
	h.mu.Unlock()
	timer := time.NewTimer(max(wait, time.Second))
	defer timer.Stop()
	select {
	case <-t.done:
		if errors.Is(t.err, context.Canceled) && h.ctx.Err() == nil {
			return Uploaded{}, errDeleted
		}
		return t.uploaded, bucketError(t.err)
	case <-timer.C:
		step := string(key.direction)
		if percent := t.percent.Load(); percent > 0 {
			step += fmt.Sprintf(": %d%%", percent)
		}
		return Uploaded{}, api.Errorf(api.ReasonPreparing, "%s", step)
	case <-ctx.Done():
		return Uploaded{}, context.Cause(ctx)
	}
}

// endTransfers returns once none of a name is in progress.
func (h *Host) endTransfers(name string) {
	for _, way := range []direction{up, down} {
		h.mu.Lock()
		t := h.transfers[transferKey{way, name}]
		h.mu.Unlock()
		if t != nil {
			t.cancel()
			<-t.done
		}
	}
}

// bucketError words what a later try may get past. What was read wrongly once may be read rightly then.
func bucketError(err error) error {
	for _, passing := range []error{bucket.ErrUnavailable, bucket.ErrRefused, bucket.ErrCorrupt} {
		if errors.Is(err, passing) {
			return api.Errorf(api.ReasonUnavailable, "the server's bucket is not working (%v); nothing has been changed, so try again", err)
		}
	}
	return hostError(err)
}
