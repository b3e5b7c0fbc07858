package client

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// These calls need an operator's key.

const accountsPath, settingsPath = "/v1/admin/accounts", "/v1/admin/settings"

// Accounts lists up to limit accounts by id, or all if that is zero.
func (c *Client) Accounts(ctx context.Context, offset, limit int) ([]api.Account, error) {
	return allPages[api.Account](ctx, c, get(accountsPath), offset, limit)
}

// CreateAccount makes an account and its first key.
func (c *Client) CreateAccount(ctx context.Context, account api.AccountRequest) (api.NewAccount, error) {
	return call[api.NewAccount](ctx, c, post(accountsPath, account))
}

// GetAccount describes any account.
func (c *Client) GetAccount(ctx context.Context, id string) (api.Account, error) {
	return call[api.Account](ctx, c, get(accountsPath+"/"+segment(id)))
}

// EditAccount changes an account's role or quotas, or suspends it.
func (c *Client) EditAccount(ctx context.Context, id string, edit api.AccountEdit) (api.Account, error) {
	return call[api.Account](ctx, c, request{method: http.MethodPatch, path: accountsPath + "/" + segment(id), json: edit})
}

// TopUp adds credit to an account. With an idempotency key it is safe to repeat.
func (c *Client) TopUp(ctx context.Context, id string, topUp api.TopUp) (api.Entry, error) {
	r := post(accountsPath+"/"+segment(id)+"/credits", topUp)
	r.key = topUp.IdempotencyKey
	return call[api.Entry](ctx, c, r)
}

// Settings returns the server's billing, default quotas, CPU rule and retention.
func (c *Client) Settings(ctx context.Context) (api.Settings, error) {
	return call[api.Settings](ctx, c, get(settingsPath))
}

// EditSettings changes the server's settings that edit has.
func (c *Client) EditSettings(ctx context.Context, edit api.SettingsEdit) (api.Settings, error) {
	return call[api.Settings](ctx, c, request{method: http.MethodPatch, path: settingsPath, json: edit})
}

// AuditAll returns a part of every account's audit log.
func (c *Client) AuditAll(ctx context.Context, part Part) (api.Feed[api.AuditEvent], error) {
	return call[api.Feed[api.AuditEvent]](ctx, c, part.of(get("/v1/admin/audit")))
}
