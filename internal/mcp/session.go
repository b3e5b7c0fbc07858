package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

var errSessionEnded = errors.New("this session has ended, and its sandboxes with it")

// session is one client's sandboxes. Only what is in owned can be reached through it.
type session struct {
	*Options
	// label tells the user which sandboxes go together. The transport's id is a secret, and this is not.
	label string
	ctx   context.Context // done once the session is ending
	// end returns when the sandboxes are gone, whoever called it first.
	end    func()
	idle   *idleTimer // nil on stdio
	making sync.WaitGroup

	mu       sync.Mutex
	owned    map[string]processes // by sandbox
	reserved int                  // sandboxes that are being made
}

func newSession(options *Options, expires bool) *session {
	ctx, cancel := context.WithCancel(context.Background())
	s := &session{Options: options, label: rand.Text()[:10], ctx: ctx, owned: map[string]processes{}}
	s.end = sync.OnceFunc(func() {
		s.mu.Lock()
		cancel() // under the lock, so that nothing is reserved or adopted from here on
		s.mu.Unlock()
		s.discard(s.ids())
		s.making.Wait()
	})
	if expires {
		s.idle = newIdleTimer(options.SessionTimeout, s.end)
		context.AfterFunc(ctx, s.idle.stop)
	}
	go s.keepLeases()
	return s
}

// ids lists the session's sandboxes, oldest first.
func (s *session) ids() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.owned))
}

// checkOwn answers alike for another's sandbox and for one that does not exist.
func (s *session) checkOwn(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.owned[id]; !ok {
		return fmt.Errorf("this session has no sandbox %.64q; list_sandboxes gives those that it has, and create_sandbox makes one", id)
	}
	return nil
}

func (s *session) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.owned, id)
}

// survey describes the session's sandboxes, and forgets those that have ended.
func (s *session) survey(ctx context.Context) (all []api.Sandbox, _ error) {
	for _, id := range s.ids() {
		sb, err := s.Client.Get(ctx, id)
		if api.ReasonOf(err) == api.ReasonNotFound {
			sb = api.Sandbox{ID: id, Status: api.StatusDestroyed}
		} else if err != nil {
			return nil, err
		}
		if all = append(all, sb); sb.Status.Ended() {
			s.forget(id)
		}
	}
	return all, nil
}

func (s *session) reserve(count int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return errSessionEnded
	}
	if has := len(s.owned) + s.reserved; count > s.MaxSandboxes-has {
		return fmt.Errorf("this session may have %d sandboxes at once, and has %d; reuse one, or call destroy_sandbox (the user sets the limit with --max-sandboxes)", s.MaxSandboxes, has)
	}
	s.reserved += count
	s.making.Add(1)
	return nil
}

// adopt ends a reservation. It reports false if nobody is left to be told of what was made.
func (s *session) adopt(ctx context.Context, count int, made []api.Sandbox) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reserved -= count; ctx.Err() != nil || s.ctx.Err() != nil {
		return false
	}
	for _, sb := range made {
		s.owned[sb.ID] = processes{}
		maps.Copy(s.owned[sb.ID], s.owned[sb.ForkedFrom])
	}
	return true
}

// acquire makes count sandboxes the session's. The end of ctx, or of patience, stops a wait for an image.
// But a request that may be making them is let finish, since their ids would be lost with it.
func (c *call) acquire(ctx context.Context, count int, patience time.Duration, request func(context.Context) ([]api.Sandbox, error)) ([]api.Sandbox, error) {
	if c.reserve(count) != nil {
		if _, err := c.survey(ctx); err != nil {
			return nil, err
		}
		if err := c.reserve(count); err != nil {
			return nil, err
		}
	}
	defer c.making.Done()

	patient, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanupWait, func() { giveUp(nil) }) })()
	deadline := time.Now().Add(patience)
	c.Client.OnWait = func(status string) {
		if c.progress.say(status); ctx.Err() != nil || time.Now().After(deadline) {
			giveUp(fmt.Errorf("no sandbox yet: %s. That is done once, may take minutes, and goes on meanwhile; make the same call again", status))
		}
	}
	made, err := request(patient)
	if c.adopt(ctx, count, made) {
		return made, err
	}
	var ids []string
	for _, sb := range made {
		ids = append(ids, sb.ID)
	}
	c.discard(ids)
	return nil, errors.Join(context.Cause(ctx), c.ctx.Err())
}

func (s *session) discard(ids []string) {
	s.forEach(context.Background(), ids, "destroy", func(ctx context.Context, id string) error {
		_, err := s.Client.Destroy(ctx, id)
		return err
	})
}

// keepLeases puts off the expiry that takes the sandboxes if this process is killed.
func (s *session) keepLeases() {
	for tick := time.Tick(renewEvery); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-tick:
		}
		s.forEach(s.ctx, s.ids(), "renew the lease of", func(ctx context.Context, id string) error {
			_, err := s.Client.Edit(ctx, id, api.EditRequest{TimeoutMinutes: new(leaseMinutes)})
			if api.ReasonOf(err) == api.ReasonConflict || s.ctx.Err() != nil {
				return nil //nolint:nilerr // it has ended, or is about to
			}
			return err
		})
	}
}

// forEach does a chore for all the sandboxes at once, so that one that is stuck holds up no other.
func (s *session) forEach(ctx context.Context, ids []string, verb string, chore func(context.Context, string) error) {
	if len(ids) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, cleanupWait)
	defer cancel()
	_ = s.Wake(ctx) // if that fails, so does each chore
	var all sync.WaitGroup
	for _, id := range ids {
		all.Go(func() {
			if err := chore(ctx, id); err != nil && api.ReasonOf(err) != api.ReasonNotFound {
				s.Warn("could not %s %s, which expires within %d minutes: %v", verb, id, leaseMinutes, err)
			}
		})
	}
	all.Wait()
}
