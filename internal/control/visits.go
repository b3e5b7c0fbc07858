//go:build linux

package control

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// wakeWait is how long a request to a paused sandbox waits for its state to be made ready.
const wakeWait = 45 * time.Second

// Visit is one request to a sandbox's URL.
type Visit struct {
	// Context ends when its token expires, or the sandbox's ingress is changed.
	Context context.Context
	// Token is the one that admitted it, if one was needed, and Expiry is that token's.
	Token  string
	Expiry time.Time
	// Dial connects to the port.
	Dial func() (net.Conn, error)

	cancel   context.CancelFunc
	admitted bool
}

// visits are those in progress, by sandbox.
type visits struct {
	mu  sync.Mutex
	all map[string]map[*Visit]struct{}
}

func (vs *visits) add(id string, v *Visit) (remove func()) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.all[id] == nil {
		vs.all[id] = map[*Visit]struct{}{}
	}
	vs.all[id][v] = struct{}{}
	return func() {
		vs.mu.Lock()
		defer vs.mu.Unlock()
		if delete(vs.all[id], v); len(vs.all[id]) == 0 {
			delete(vs.all, id)
		}
	}
}

func (vs *visits) admit(id string, v *Visit) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	count := 0
	for other := range vs.all[id] {
		if other.admitted {
			count++
		}
	}
	v.admitted = count < api.MaxIngressRequests
	return v.admitted
}

func (vs *visits) end(id string) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	for v := range vs.all[id] {
		v.cancel()
	}
}

// recheckVisits ends those to sandboxes whose URLs may have been made stricter, unheard.
func (c *Control) recheckVisits() {
	c.visits.mu.Lock()
	ids := slices.Collect(maps.Keys(c.visits.all))
	c.visits.mu.Unlock()
	for _, id := range ids {
		if sb, err := c.visited(c.ctx, id); err != nil || sb.IngressTokenRequired {
			c.visits.end(id)
		}
	}
}

// Visit checks a request to a sandbox's URL, wakes the sandbox if it is paused, and
// has serve answer. One of tokens must be good, if the sandbox requires that.
func (c *Control) Visit(ctx context.Context, id string, port int, tokens []string, serve func(*Visit)) error {
	v := new(Visit)
	v.Context, v.cancel = context.WithCancel(ctx)
	defer v.cancel()
	defer c.visits.add(id, v)() // before the record is read, so that no edit is missed
	sb, err := c.visited(ctx, id)
	if err := cmp.Or(err, checkPort(port)); err != nil {
		return err
	}
	if sb.IngressTokenRequired {
		if v.Token, v.Expiry = c.goodToken(tokenScope(sb, port), tokens); v.Token == "" {
			return api.Errorf(api.ReasonUnauthorized, "this URL needs a token that was made for it and has not expired; a path goes before the token, not after it")
		}
		defer time.AfterFunc(time.Until(v.Expiry), v.cancel).Stop()
	}
	if !c.visits.admit(id, v) {
		return api.Errorf(api.ReasonBusy, "the sandbox is serving %d requests; try again", api.MaxIngressRequests)
	}
	c.activity.touch(id, 1)
	defer c.activity.touch(id, -1)
	// An automatic pause may have been decided on already, and then holds the lock.
	if sb.Status != api.StatusRunning || sb.AutoPauseAfterSeconds > 0 {
		if sb, err = c.wake(v.Context, id); err != nil {
			return err
		}
	}
	v.Dial = func() (net.Conn, error) { return c.host.Dial(v.Context, refOf(sb), port) }
	serve(v)
	return nil
}

// visited does not tell a stranger which sandboxes there are.
func (c *Control) visited(ctx context.Context, id string) (*store.Sandbox, error) {
	sb, err := c.store.AnySandbox(ctx, id)
	if err = missing(id, err); api.ReasonOf(err) == api.ReasonNotFound || (err == nil && (!sb.Ingress || sb.Status.Ended())) {
		return nil, api.Errorf(api.ReasonNotFound, "no sandbox has this URL: it may have ended, or have ingress off")
	}
	return sb, err
}

// wake leaves a sandbox whose last resume failed to its owner.
func (c *Control) wake(ctx context.Context, id string) (*store.Sandbox, error) {
	unlock, err := c.locks.take(ctx, id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	sb, err := c.visited(ctx, id)
	switch {
	case err != nil || sb.Status == api.StatusRunning:
		return sb, err
	case sb.Status == api.StatusPaused:
		sb, err = c.resume(ctx, sb, api.ResumeRequest{}, wakeWait)
		if reason := api.ReasonOf(err); slices.Contains(accountRefusals, reason) { // whose wording is not for a stranger
			err = api.Errorf(reason, "the sandbox is paused, and its account cannot resume it now")
		}
		return sb, err
	}
	return nil, wrongStatus(sb, api.StatusRunning)
}
