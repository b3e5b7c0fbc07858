//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

var errBadKey = &api.Error{
	Reason: api.ReasonUnauthorized, Fields: map[string]any{"auth": "invalid api key"},
	Message: "missing or invalid api key, or one that has been revoked; send yours as " + api.KeyHeader +
		". The operator's is in admin.key, in the server's data directory or its --keys-dir. Mayfly's own clients take it from MAYFLY_API_KEY",
}

// Credential is what a request proves itself with: a secret, or else the account that its listener vouches for.
type Credential struct{ Secret, Vouched string }

// Caller is who has made a request.
type Caller struct {
	Account  string
	Operator bool
	// KeyID is that of its key, or of the key that began its session.
	KeyID string
	// Sandbox is set if it has only that one's token.
	Sandbox string

	quotas api.Quotas
}

// callers are the requests in progress, and the rates at which accounts make them.
type callers struct {
	mu       sync.Mutex
	present  map[*presence]struct{}
	limiters map[string]*rate.Limiter
}

type presence struct {
	Credential
	cancel   context.CancelCauseFunc
	operator bool // guarded by callers.mu
}

// Enter authenticates a request. The context that it returns ends if the credential is revoked,
// or loses its role. The caller must call leave, even after a failure.
func (c *Control) Enter(ctx context.Context, credential Credential) (_ context.Context, _ Caller, leave func(), _ error) {
	p := &presence{Credential: credential}
	ctx, p.cancel = context.WithCancelCause(ctx)
	c.callers.mu.Lock()
	c.callers.present[p] = struct{}{} // before it is looked up, so that no revocation is missed
	c.callers.mu.Unlock()
	caller, err := c.identify(ctx, credential)
	c.callers.mu.Lock()
	p.operator = caller.Operator
	c.callers.mu.Unlock()
	return ctx, caller, func() {
		p.cancel(nil)
		c.callers.mu.Lock()
		defer c.callers.mu.Unlock()
		delete(c.callers.present, p)
	}, cmp.Or(context.Cause(ctx), err)
}

func (c *Control) identify(ctx context.Context, credential Credential) (caller Caller, err error) {
	if caller.Account = credential.Vouched; credential.Secret != "" || caller.Account == "" {
		key, err := c.store.ValidKey(ctx, credential.Secret)
		if errors.Is(err, store.ErrNotFound) {
			return Caller{}, errBadKey
		} else if err != nil {
			return Caller{}, err
		}
		switch caller.Account, caller.KeyID = key.Owner, key.ID; {
		case key.Kind == store.KindToken:
			caller.Sandbox = key.Scope
		case key.Kind == store.KindSession:
			caller.KeyID = key.Scope
		case time.Since(key.UsedAt) > time.Minute:
			c.notes.add(func(n *store.Notes) { n.KeysUsed[key.ID] = time.Now() })
		}
	}
	account, err := c.store.Account(ctx, caller.Account)
	if err != nil {
		return Caller{}, err
	}
	if account.Suspended {
		return Caller{}, store.ErrSuspended(account.ID)
	}
	settings, err := c.store.Settings(ctx)
	caller.Operator, caller.quotas = account.Role == api.RoleOperator && caller.Sandbox == "", account.Quotas(settings)
	return caller, err
}

// evict ends the requests that would be refused now. It follows every change to a key or an account.
func (c *Control) evict() {
	c.callers.mu.Lock()
	byCredential := map[Credential][]presence{}
	for p := range c.callers.present {
		byCredential[p.Credential] = append(byCredential[p.Credential], *p)
	}
	c.callers.mu.Unlock()
	for credential, all := range byCredential {
		caller, err := c.identify(c.ctx, credential)
		for _, p := range all {
			if api.ReasonOf(err) != "" {
				p.cancel(err)
			} else if err == nil && p.operator && !caller.Operator {
				p.cancel(api.Errorf(api.ReasonForbidden, "the account %s is no longer an operator's", caller.Account))
			}
		}
	}
}

// Throttle counts a request against its caller's rate. A whole minute's requests may come at once.
func (c *Control) Throttle(caller Caller) error {
	perMinute, limited := caller.quotas.Limit(api.QuotaRequests)
	if !limited {
		return nil
	}
	c.callers.mu.Lock()
	defer c.callers.mu.Unlock()
	limiter := c.callers.limiters[caller.Account]
	if limiter == nil || limiter.Burst() != int(perMinute) {
		limiter = rate.NewLimiter(rate.Limit(perMinute)/60, int(perMinute))
		c.callers.limiters[caller.Account] = limiter
	}
	if limiter.Allow() {
		return nil
	}
	return &api.Error{
		Reason: api.ReasonRateLimited, RetryAfter: time.Duration((1 - limiter.Tokens()) / float64(limiter.Limit()) * float64(time.Second)),
		Message: fmt.Sprintf("the account %s may make %d requests a minute; slow down, or ask the server's operator to raise %s", caller.Account, perMinute, api.QuotaRequests),
	}
}

// ActFor refuses a caller who may not act for an account.
func (c *Control) ActFor(ctx context.Context, caller Caller, account string) error {
	if !caller.Operator {
		return api.Errorf(api.ReasonForbidden, "only an operator can act for another account; leave out %s", api.ActAsHeader)
	}
	_, err := c.store.Account(ctx, account)
	return noAccount(account, err)
}
