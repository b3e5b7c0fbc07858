//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

// scrape is the one operation that takes its key as a bearer token, as Prometheus sends it.
const scrape = "scrape"

// InAccount is the path of a route under one account.
type InAccount struct {
	Account string `path:"account" doc:"The account's id"`
}

type editAccountInput struct {
	InAccount
	Body api.AccountEdit
}

type topUpInput struct {
	InAccount
	IdempotencyKey string `header:"Idempotency-Key" doc:"Up to 255 printable ASCII characters. A repeat with the same key adds nothing"`
	Body           api.TopUp
}

func (s *server) adminRoutes() {
	admin := func(id, method, path, summary string) huma.Operation {
		return operators(operation(id, method, "/v1/admin"+path, summary))
	}
	route(s, admin("create-account", http.MethodPost, "/accounts", "Make an account and its first key"),
		func(ctx context.Context, _ string, in *struct{ Body api.AccountRequest }) (api.NewAccount, error) {
			made, err := s.control.CreateAccount(ctx, in.Body)
			noteChange(ctx, made.ID, in.Body, err)
			return made, err
		})
	route(s, admin("list-accounts", http.MethodGet, "/accounts", "List accounts, by id"),
		func(ctx context.Context, _ string, in *Paging) (api.Page[api.Account], error) {
			return fetchPage(*in, func(limit, offset int) ([]api.Account, int, error) {
				return s.control.Accounts(ctx, limit, offset)
			})
		})
	route(s, admin("get-any-account", http.MethodGet, "/accounts/{account}", "Describe an account"),
		func(ctx context.Context, _ string, in *InAccount) (api.Account, error) {
			return s.control.Account(ctx, in.Account)
		})
	route(s, admin("edit-account", http.MethodPatch, "/accounts/{account}", "Change an account's role or quotas, or suspend it"),
		func(ctx context.Context, _ string, in *editAccountInput) (api.Account, error) {
			account, err := s.control.EditAccount(ctx, in.Account, in.Body)
			noteChange(ctx, in.Account, in.Body, err)
			return account, err
		})
	route(s, admin("top-up", http.MethodPost, "/accounts/{account}/credits", "Add credit to an account, or take some back"),
		func(ctx context.Context, _ string, in *topUpInput) (api.Entry, error) {
			in.Body.IdempotencyKey = in.IdempotencyKey
			entry, err := s.control.TopUp(ctx, in.Account, in.Body)
			noteChange(ctx, in.Account, in.Body, err)
			return entry, err
		})
	route(s, admin("get-settings", http.MethodGet, "/settings", "Get the billing, default quotas, CPU rule and retention"),
		func(ctx context.Context, _ string, _ *nothing) (api.Settings, error) { return s.control.Settings(ctx) })
	route(s, admin("edit-settings", http.MethodPatch, "/settings", "Change some of those"),
		func(ctx context.Context, _ string, in *struct{ Body api.SettingsEdit }) (api.Settings, error) {
			settings, err := s.control.EditSettings(ctx, in.Body)
			noteChange(ctx, visitOf(ctx).caller.Account, in.Body, err)
			return settings, err
		})
	route(s, admin("list-all-audit", http.MethodGet, "/audit", "List every account's audit log, newest first"),
		func(ctx context.Context, _ string, in *Feeding) (api.Feed[api.AuditEvent], error) {
			return s.control.AuditLog(ctx, "", in.part())
		})
	metrics := s.telemetry.Metrics()
	rawRoute(s, operators(operation(scrape, http.MethodGet, "/metrics", "Get the server's metrics, for Prometheus; the key may be a bearer token")), textual("text/plain"),
		func(x *exchange, _ *nothing) error {
			metrics.ServeHTTP(x.w, x.r)
			return nil
		})
}
