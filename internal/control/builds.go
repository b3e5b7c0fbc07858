//go:build linux

package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/fleet"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// builds is the queue of templates whose records say pending or building.
type builds struct {
	mu sync.Mutex
	// free is how many more may run.
	free    int
	waiting []*store.Template
	running map[string]*job
}

type job struct {
	owner  string
	cancel context.CancelCauseFunc
	done   chan struct{}
}

// resumeBuilds takes up those that the last server left, oldest first.
func (c *Control) resumeBuilds(ctx context.Context) error {
	all, err := c.store.Templates(ctx, "")
	for _, t := range slices.Backward(all) {
		if !t.Status.Ended() {
			c.enqueue(t)
		}
	}
	return err
}

// Building reports whether any image is being built or pulled.
func (c *Control) Building() bool {
	c.builds.mu.Lock()
	defer c.builds.mu.Unlock()
	c.pulls.mu.Lock()
	defer c.pulls.mu.Unlock()
	return len(c.builds.running)+len(c.pulls.all) > 0
}

// enqueue takes t over.
func (c *Control) enqueue(t *store.Template) {
	c.builds.mu.Lock()
	defer c.builds.mu.Unlock()
	c.builds.waiting = append(c.builds.waiting, t)
	c.dispatch()
}

// next takes the oldest build of the owners who have the fewest running.
func (q *builds) next() *store.Template {
	counts := map[string]int{}
	for _, j := range q.running {
		counts[j.owner]++
	}
	t := slices.MinFunc(q.waiting, func(a, b *store.Template) int { return counts[a.Owner] - counts[b.Owner] })
	q.waiting = slices.DeleteFunc(q.waiting, func(other *store.Template) bool { return other == t })
	return t
}

// failBuilds ends an owner's that are running, for a reason that their records then have.
func (c *Control) failBuilds(owner string, why error) {
	c.builds.mu.Lock()
	defer c.builds.mu.Unlock()
	for _, j := range c.builds.running {
		if j.owner == owner {
			j.cancel(why)
		}
	}
}

// dispatch starts what there is room for. The caller holds c.builds.mu.
func (c *Control) dispatch() {
	for q := &c.builds; q.free > 0 && len(q.waiting) > 0 && c.ctx.Err() == nil; q.free-- {
		t := q.next()
		run := c.begin(c.ctx, t)
		c.workers.Go(func() {
			run()
			q.mu.Lock()
			defer q.mu.Unlock()
			q.free++
			c.dispatch()
		})
	}
}

// begin lists a build as running, and returns what runs it. The caller holds c.builds.mu for the one, but not the other.
func (c *Control) begin(ctx context.Context, t *store.Template) (run func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	j := &job{t.Owner, cancel, make(chan struct{})}
	c.builds.running[t.ID] = j
	return func() {
		replaced := c.attempt(ctx, t)
		cancel(nil)
		c.builds.mu.Lock()
		delete(c.builds.running, t.ID)
		c.builds.mu.Unlock()
		close(j.done)
		c.cancelBuilds(replaced)
	}
}

// buildJob makes one attempt at a template in a cluster. If that is cut short, the sweep queues another.
func (c *Control) buildJob(ctx context.Context, queued store.Job) error {
	unlock, err := c.locks.take(ctx, queued.ID)
	if err != nil {
		return err
	}
	defer unlock()
	t, err := c.store.Template(ctx, queued.Owner, queued.ID, false)
	if errors.Is(err, store.ErrNotFound) || (err == nil && t.Status.Ended()) {
		return nil
	} else if err != nil {
		return err
	}
	if err := c.host.CheckRoom(ctx, 1, 1); err != nil { // it waits for a host, without using up its attempts
		return err
	}
	c.builds.mu.Lock()
	run := c.begin(ctx, t)
	c.builds.mu.Unlock()
	run()
	return nil
}

// stopBuild returns once this server is not building a template.
func (c *Control) stopBuild(id string) {
	c.builds.mu.Lock()
	c.builds.waiting = slices.DeleteFunc(c.builds.waiting, func(other *store.Template) bool { return other.ID == id })
	j := c.builds.running[id]
	c.builds.mu.Unlock()
	if j != nil {
		j.cancel(nil)
		<-j.done
	}
}

// cancelBuilds ends those of templates that have been deleted, and frees what they held.
func (c *Control) cancelBuilds(deleted []*store.Template) {
	defer c.pokeCache()
	for _, t := range deleted {
		if c.stopBuild(t.ID); !t.Status.Ended() {
			c.announce(newsOfDeleted, t.ID)
		}
		c.dropUpload(t.Owner, t.Context)
	}
}

// attempt builds t and records the result, unless ctx ends first: then it has been deleted, or
// is left for the next server. It returns the templates that t has replaced.
func (c *Control) attempt(ctx context.Context, t *store.Template) (replaced []*store.Template) {
	err := fmt.Errorf("the server stopped during each of %d attempts to build it", api.MaxBuildAttempts)
	exhausted := t.Attempts >= api.MaxBuildAttempts
	if !exhausted {
		t.Status, t.Attempts = api.TemplateBuilding, t.Attempts+1
		_, err = c.store.SaveBuild(ctx, t)
	}
	b := &build{Control: c, t: t, log: c.openLog(t)}
	defer b.unpin()
	if err == nil {
		err = c.MayRun(ctx, t.Owner)
	}
	if err == nil {
		err = b.run(ctx)
	}
	if cause := context.Cause(ctx); api.ReasonOf(cause) == api.ReasonForbidden {
		ctx, err = c.ctx, cause
	} else if cause != nil || (c.fleet != nil && (fleet.Unreachable(err) || passes(err))) {
		b.log.close()
		return nil
	}
	if err == nil {
		t.Status, t.BuiltAt = api.TemplateReady, time.Now()
		b.log.info("template " + t.Name + " is ready")
	} else {
		t.Status, t.Image, t.SizeBytes, t.Error = api.TemplateFailed, "", 0, strings.ToValidUTF8(strings.ReplaceAll(err.Error(), "\x00", ""), "?")
		if step, ok := errors.AsType[*host.StepError](err); ok {
			t.FailedLine = step.Line
		}
		b.log.failure(t.Error)
	}
	b.log.close()
	// As on a full disk. The record would otherwise say building for ever.
	for replaced, err = c.store.SaveBuild(ctx, t); err != nil && !errors.Is(err, store.ErrNotFound); replaced, err = c.store.SaveBuild(ctx, t) {
		if c.log.Error("cannot record the end of a build yet", "template", t.ID, "error", err); delay(ctx, trimEvery) != nil {
			return nil
		}
	}
	if c.dropUpload(t.Owner, t.Context); t.Image != "" {
		c.later(taskUpload, t.Owner, t.Image)
	}
	return replaced
}
