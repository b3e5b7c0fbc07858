//go:build linux

package control

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// resultKept is how long the end of a pull waits for a caller that was told to try again.
const resultKept = 15 * time.Second

// pulls are shared by whoever asks for the same thing, and run whether or not they stay.
// None is stored: after a restart, the next try begins it again.
type pulls struct {
	mu  sync.Mutex
	all map[[sha256.Size]byte]*pull
}

type pull struct {
	step string // guarded by pulls.mu
	done chan struct{}
	// Set before done is closed.
	image *store.Image
	err   error
}

func (c *Control) sharedPull(ctx context.Context, name string, spec host.PullSpec, deadline time.Time) (*store.Image, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", spec))
	p, err := c.joinPull(key, name, spec)
	if err != nil {
		return nil, err
	}
	// Even an impatient caller is better served by a short wait than by a refusal.
	timer := time.NewTimer(max(time.Until(deadline), logEvery))
	defer timer.Stop()
	select {
	case <-p.done:
		c.forgetPull(key, p)
		return p.image, p.err
	case <-timer.C:
		c.pulls.mu.Lock()
		defer c.pulls.mu.Unlock()
		return nil, api.Errorf(api.ReasonPreparing, "%s: %s", fetching(name, spec), p.step)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func fetching(name string, spec host.PullSpec) string {
	if spec.Archive != "" {
		return "loading the archive"
	}
	return "pulling " + name
}

func (c *Control) joinPull(key [sha256.Size]byte, name string, spec host.PullSpec) (*pull, error) {
	c.pulls.mu.Lock()
	defer c.pulls.mu.Unlock()
	if p := c.pulls.all[key]; p != nil {
		return p, nil
	}
	if len(c.pulls.all) >= api.MaxPullsInProgress {
		return nil, api.Errorf(api.ReasonBusy, "%d images are being pulled; try again shortly", len(c.pulls.all))
	}
	if err := c.mayStore(c.ctx, spec.Owner, 1); err != nil {
		return nil, err
	}
	p := &pull{step: "starting", done: make(chan struct{})}
	c.pulls.all[key] = p
	c.workers.Go(func() {
		ctx, cancel := context.WithTimeoutCause(c.ctx, api.MaxPullTime, api.Errorf(api.ReasonRegistry, "it has taken %v, which is the limit", api.MaxPullTime))
		defer cancel()
		p.image, p.err = c.fetch(ctx, name, spec, func(step string) {
			c.pulls.mu.Lock()
			defer c.pulls.mu.Unlock()
			p.step = step
		})
		c.dropUpload(spec.Owner, spec.Archive)
		close(p.done)
		time.AfterFunc(resultKept, func() { c.forgetPull(key, p) })
	})
	return p, nil
}

func (c *Control) forgetPull(key [sha256.Size]byte, p *pull) {
	c.pulls.mu.Lock()
	defer c.pulls.mu.Unlock()
	if c.pulls.all[key] == p {
		delete(c.pulls.all, key)
	}
}

// fetch has the host pull or load an image, and records it under name.
func (c *Control) fetch(ctx context.Context, name string, spec host.PullSpec, log func(string)) (*store.Image, error) {
	defer c.pokeCache()
	pulled, err := c.host.Pull(ctx, spec, log)
	if err != nil {
		return nil, reword(err, fetching(name, spec)+" failed: ")
	}
	defer c.pin(pulled.Name)()
	image := &store.Image{Owner: spec.Owner, Name: name, Digest: pulled.Digest, Image: pulled.Name, SizeBytes: pulled.Bytes, PulledAt: time.Now()}
	defer c.later(taskUpload, spec.Owner, pulled.Name)
	return image, c.store.SetImage(ctx, image)
}
