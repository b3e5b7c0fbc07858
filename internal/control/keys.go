//go:build linux

package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// AdminKeyName is that of the key which the server takes from the file of the same name.
const AdminKeyName = "admin.key"

func randomSecret(prefix string) string { return prefix + strings.ToLower(rand.Text()+rand.Text()) }

var secretForm = regexp.MustCompile(`(mfs?_|` + api.TokenPrefix + `)[a-z2-7]{40,}`)

// Redact hides keys, tokens and sessions, which a user may have given in place of an id.
func Redact(text string) string { return secretForm.ReplaceAllString(text, "${1}"+maskText) }

// NewSecret returns an API key.
func NewSecret() string { return randomSecret("mf_") }

func newKey(owner, name string) (*store.Key, string) {
	secret := NewSecret()
	key := store.NewKey(store.KindKey, owner, secret)
	key.Name = name
	return key, secret
}

func viewKey(key *store.Key) api.Key {
	return api.Key{
		ID: key.ID, Name: key.Name, Hint: key.Hint, CreatedAt: api.Time{Time: key.CreatedAt}, LastUsedAt: happened(key.UsedAt), RevokedAt: happened(key.RevokedAt),
	}
}

// CreateKey gives an owner another API key.
func (c *Control) CreateKey(ctx context.Context, owner, name string) (api.NewKey, error) {
	if strings.TrimSpace(name) == "" || name == AdminKeyName {
		return api.NewKey{}, invalid("give the key a name that says what it is for, other than %s", AdminKeyName)
	}
	if err := checkText("name", name, api.MaxKeyNameBytes); err != nil {
		return api.NewKey{}, err
	}
	key, secret := newKey(owner, name)
	err := c.store.AddKey(ctx, key)
	if errors.Is(err, store.ErrTooMany) {
		err = api.Errorf(api.ReasonConflict, "the account has %d keys, which is the limit; revoke one", api.MaxKeys)
	}
	return api.NewKey{Key: viewKey(key), Secret: secret}, err
}

// Keys returns a page of an owner's API keys, newest first, and how many there are.
func (c *Control) Keys(ctx context.Context, owner string, limit, offset int) (page []api.Key, total int, err error) {
	if err := c.flushNotes(ctx); err != nil {
		return nil, 0, err
	}
	records, total, err := c.store.Keys(ctx, owner, limit, offset)
	for _, key := range records {
		page = append(page, viewKey(key))
	}
	return page, total, err
}

// RevokeKey ends a key, with its requests and sessions. Revoking it again changes nothing.
func (c *Control) RevokeKey(ctx context.Context, owner, id string) (api.Key, error) {
	key, err := c.store.Key(ctx, owner, id)
	switch {
	case Redact(id) != id:
		return api.Key{}, invalid("that is a key itself, and it has not been revoked; list the keys, find it by its first and last characters, and give its id")
	case errors.Is(err, store.ErrNotFound):
		return api.Key{}, api.Errorf(api.ReasonNotFound, "no key has the id %.64q; list them to find it", id)
	case err != nil:
		return api.Key{}, err
	case key.Name == AdminKeyName && key.RevokedAt.IsZero():
		return api.Key{}, api.Errorf(api.ReasonConflict, "that key is the one in %s; to replace it, delete the file and restart the server", AdminKeyName)
	}
	if err := c.store.RevokeKey(ctx, id); err != nil {
		return api.Key{}, err
	}
	defer c.announce(newsOfCallers, "")
	if key, err = c.store.Key(ctx, owner, id); err != nil {
		return api.Key{}, err
	}
	return viewKey(key), nil
}

// Token describes a sandbox's token.
func (c *Control) Token(ctx context.Context, owner, id string) (api.AccessToken, error) {
	if _, err := c.record(ctx, owner, id); err != nil {
		return api.AccessToken{}, err
	}
	token, err := c.store.Token(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return api.AccessToken{}, nil
	} else if err != nil {
		return api.AccessToken{}, err
	}
	return api.AccessToken{Enabled: true, Hint: token.Hint, CreatedAt: happened(token.CreatedAt), RotatedAt: happened(token.RotatedAt)}, nil
}

// IssueToken gives a sandbox its first token, or with rotate replaces that.
func (c *Control) IssueToken(ctx context.Context, owner, id string, rotate bool) (api.NewAccessToken, error) {
	sb, unlock, err := c.holdOwn(ctx, owner, id)
	if err != nil {
		return api.NewAccessToken{}, err
	}
	defer unlock()
	old, err := c.Token(ctx, owner, id)
	secret := randomSecret(api.TokenPrefix)
	token := store.NewKey(store.KindToken, owner, secret)
	switch token.Scope, err = id, cmp.Or(err, need(sb, api.StatusRunning, api.StatusPaused, api.StatusError)); {
	case err != nil:
	case old.Enabled && !rotate:
		err = api.Errorf(api.ReasonConflict, "sandbox %s has a token already; rotate it to get a new one", id)
	case !old.Enabled && rotate:
		err = api.Errorf(api.ReasonNotFound, "sandbox %s has no token to rotate; create one", id)
	case rotate:
		token.CreatedAt, token.RotatedAt = old.CreatedAt.Time, time.Now()
		defer c.announce(newsOfCallers, "")
	}
	if err == nil {
		err = c.store.SetToken(ctx, token)
	}
	return api.NewAccessToken{Token: secret, Enabled: true, CreatedAt: api.Time{Time: token.CreatedAt}, RotatedAt: happened(token.RotatedAt)}, err
}

// RevokeToken ends a sandbox's token, if it has one, with its requests.
func (c *Control) RevokeToken(ctx context.Context, owner, id string) error {
	if _, err := c.record(ctx, owner, id); err != nil {
		return err
	}
	defer c.announce(newsOfCallers, "")
	return c.store.DeleteToken(ctx, id)
}

// SignIn returns the secret of a session, which stands in for an API key in a browser.
func (c *Control) SignIn(ctx context.Context, secret, address string) (string, error) {
	key, err := c.store.ValidKey(ctx, secret)
	if errors.Is(err, store.ErrNotFound) || (err == nil && key.Kind != store.KindKey) {
		return "", errBadKey
	}
	caller, err := c.identify(ctx, Credential{Secret: secret})
	if err == nil {
		err = c.Throttle(caller)
	}
	if err != nil {
		return "", err
	}
	secret = randomSecret("mfs_")
	session := store.NewKey(store.KindSession, caller.Account, secret)
	session.Scope = caller.KeyID
	if err := c.store.AddSession(ctx, session); err != nil {
		return "", err
	}
	c.Audit(ctx, api.AuditEvent{Account: caller.Account, Actor: caller.Account, Key: caller.KeyID, Action: "sign-in", Status: http.StatusOK, Address: address}, true)
	return secret, nil
}

// SignOut ends a session.
func (c *Control) SignOut(ctx context.Context, session string) error {
	if _, err := c.store.ValidKey(ctx, session); errors.Is(err, store.ErrNotFound) {
		return nil // so that a stranger cannot cause a write
	}
	defer c.announce(newsOfCallers, "")
	return c.store.DeleteSession(ctx, session)
}
