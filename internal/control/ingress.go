//go:build linux

package control

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// wakeWait is how long a request to a paused sandbox waits for its state to be made ready.
const wakeWait = 45 * time.Second

// checkPort refuses the ports of SSH, the agent and VNC, as CreateOS does.
func checkPort(port int) error {
	switch {
	case port < 1 || port > 65535:
		return invalid("port must be between 1 and 65535")
	case port == 22 || (port >= 1023 && port <= 1029) || (port >= 5900 && port <= 5907):
		return api.Errorf(api.ReasonForbidden, "port %d is reserved, as are 22, 1023 to 1029 and 5900 to 5907; serve on another", port)
	}
	return nil
}

// A token is its expiry, sealed for one port of one sandbox.
func tokenScope(sb *store.Sandbox, port int) string {
	return fmt.Sprint("ingress ", sb.ID, " ", sb.IngressEpoch, " ", port)
}

// URL returns the URL of a sandbox's port, with a new token if it requires one.
func (c *Control) URL(ctx context.Context, owner, id string, request api.URLRequest) (api.URL, error) {
	sb, err := c.record(ctx, owner, id)
	if err := cmp.Or(err, checkPort(request.Port)); err != nil {
		return api.URL{}, err
	}
	most := int(api.MaxIngressTokenLife.Seconds())
	switch seconds := request.ExpiresInSeconds; {
	case seconds < 0 || seconds > most:
		return api.URL{}, invalid("expires_in_seconds must be between 1 and %d (30 days)", most)
	case sb.Status.Ended():
		return api.URL{}, wrongStatus(sb, api.StatusRunning)
	case !sb.Ingress:
		return api.URL{}, api.Errorf(api.ReasonConflict, "sandbox %s has ingress off; turn it on with `mayfly sandbox edit %[1]s --ingress on`, or ingress_enabled", id)
	case seconds != 0 && !sb.IngressTokenRequired:
		return api.URL{}, api.Errorf(api.ReasonConflict, "sandbox %s does not require tokens, so its URLs cannot expire; edit it to require them", id)
	}
	made := api.URL{URL: strings.Replace(c.networking.URLOf(id), "<port>", fmt.Sprint(request.Port), 1)}
	if sb.IngressTokenRequired {
		expiry := time.Now().Add(cmp.Or(time.Duration(request.ExpiresInSeconds)*time.Second, api.DefaultIngressTokenLife))
		sealed := c.secrets.Seal(tokenScope(sb, request.Port), binary.BigEndian.AppendUint64(nil, uint64(expiry.UnixMilli())))
		made.Token, made.ExpiresAt = base64.RawURLEncoding.EncodeToString(sealed), &api.Time{Time: expiry}
		made.URL += "/?" + api.IngressTokenParameter + "=" + made.Token
	}
	return made, nil
}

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

func (c *Control) goodToken(scope string, tokens []string) (string, time.Time) {
	for _, token := range tokens {
		sealed, malformed := base64.RawURLEncoding.DecodeString(token)
		if plain, err := c.secrets.Open(scope, sealed); err == nil && malformed == nil {
			if expiry := time.UnixMilli(int64(binary.BigEndian.Uint64(plain))); time.Now().Before(expiry) {
				return token, expiry
			}
		}
	}
	return "", time.Time{}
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

// editIngress reports whether it has made the URLs stricter.
func editIngress(sb *store.Sandbox, enabled, tokenRequired *bool) (stricter bool) {
	was, neededToken := sb.Ingress, sb.IngressTokenRequired
	override(&sb.Ingress, enabled)
	override(&sb.IngressTokenRequired, tokenRequired)
	if was && !sb.Ingress {
		sb.IngressEpoch++
	}
	return was && (!sb.Ingress || (sb.IngressTokenRequired && !neededToken))
}
