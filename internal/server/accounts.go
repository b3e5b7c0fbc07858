//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

const accountsSection = "Accounts and keys"

type keyInput struct {
	Key string `path:"key" doc:"The key's id"`
}

func (s *server) accountRoutes() {
	route(s, operation("get-account", http.MethodGet, "/v1/account", "Describe the caller's account: its quotas, their use, and its balance"),
		func(ctx context.Context, owner string, _ *nothing) (api.Account, error) {
			return s.control.Account(ctx, owner)
		})
	route(s, operation("create-key", http.MethodPost, "/v1/keys", "Make another API key"),
		func(ctx context.Context, owner string, in *struct{ Body api.KeyRequest }) (api.NewKey, error) {
			return s.control.CreateKey(ctx, owner, in.Body.Name)
		})
	route(s, operation("list-keys", http.MethodGet, "/v1/keys", "List API keys, newest first, revoked ones included"), paged(s.control.Keys))
	route(s, operation("revoke-key", http.MethodDelete, "/v1/keys/{key}", "Revoke an API key, and end its requests and console sessions"),
		func(ctx context.Context, owner string, in *keyInput) (api.Key, error) {
			return s.control.RevokeKey(ctx, owner, in.Key)
		})
	route(s, operation("list-audit", http.MethodGet, "/v1/audit", "List what has been done to the account, newest first"),
		func(ctx context.Context, owner string, in *Feeding) (api.Feed[api.AuditEvent], error) {
			return s.control.AuditLog(ctx, owner, in.part())
		})
}

func (s *server) tokenRoutes() {
	const path = sandboxPath + "/access-token"
	issue := func(rotate bool) func(context.Context, string, *InSandbox) (api.NewAccessToken, error) {
		return func(ctx context.Context, owner string, in *InSandbox) (api.NewAccessToken, error) {
			return s.control.IssueToken(ctx, owner, in.ID, rotate)
		}
	}
	route(s, operation("create-token", http.MethodPost, path, "Make the token that works as a key for this sandbox alone"), issue(false))
	route(s, operation("rotate-token", http.MethodPost, path+"/rotate", "Replace a sandbox's token"), issue(true))
	route(s, operation("get-token", http.MethodGet, path, "Say whether a sandbox has a token"),
		func(ctx context.Context, owner string, in *InSandbox) (api.AccessToken, error) {
			return s.control.Token(ctx, owner, in.ID)
		})
	route(s, operation("revoke-token", http.MethodDelete, path, "Revoke a sandbox's token, and end its requests"),
		func(ctx context.Context, owner string, in *InSandbox) (api.AccessToken, error) {
			return api.AccessToken{}, s.control.RevokeToken(ctx, owner, in.ID)
		})
}
