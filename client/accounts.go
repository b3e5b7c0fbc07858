package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// Account describes the caller's account: its quotas, their use, and its balance.
func (c *Client) Account(ctx context.Context) (api.Account, error) {
	return call[api.Account](ctx, c, get("/v1/account"))
}

// Keys lists the account's API keys, newest first, revoked ones included.
func (c *Client) Keys(ctx context.Context) ([]api.Key, error) {
	return allPages[api.Key](ctx, c, get("/v1/keys"), 0, 0)
}

// CreateKey makes an API key. Only this answer has its secret.
func (c *Client) CreateKey(ctx context.Context, name string) (api.NewKey, error) {
	return call[api.NewKey](ctx, c, post("/v1/keys", api.KeyRequest{Name: name}))
}

// RevokeKey ends a key, with its requests in progress and its console sessions.
func (c *Client) RevokeKey(ctx context.Context, id string) (api.Key, error) {
	return call[api.Key](ctx, c, request{method: http.MethodDelete, path: "/v1/keys/" + segment(id)})
}

// CreateToken makes the token that works as a key for one sandbox alone.
func (c *Client) CreateToken(ctx context.Context, id string) (api.NewAccessToken, error) {
	return call[api.NewAccessToken](ctx, c, post(sandboxPath(id, "/access-token"), nil))
}

// RotateToken replaces a sandbox's token.
func (c *Client) RotateToken(ctx context.Context, id string) (api.NewAccessToken, error) {
	return call[api.NewAccessToken](ctx, c, post(sandboxPath(id, "/access-token/rotate"), nil))
}

// Token says whether a sandbox has a token.
func (c *Client) Token(ctx context.Context, id string) (api.AccessToken, error) {
	return call[api.AccessToken](ctx, c, get(sandboxPath(id, "/access-token")))
}

// RevokeToken ends a sandbox's token, if it has one.
func (c *Client) RevokeToken(ctx context.Context, id string) (api.AccessToken, error) {
	return call[api.AccessToken](ctx, c, request{method: http.MethodDelete, path: sandboxPath(id, "/access-token")})
}
