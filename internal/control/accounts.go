//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/store"
)

var accountID = regexp.MustCompile(`^[a-z0-9][a-z0-9._@+-]*$`)

func noAccount(id string, err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return api.Errorf(api.ReasonNotFound, "there is no account %.128q; list them to find it", id)
	}
	return err
}

func checkQuotas(quotas api.Quotas, reset ...api.Quota) error {
	for _, name := range slices.AppendSeq(slices.Clone(reset), maps.Keys(quotas)) {
		switch limit, set := quotas[name]; {
		case !slices.Contains(api.AllQuotas(), name):
			return invalid("unknown quota %.64q; choose from %v", name, api.AllQuotas())
		case set && slices.Contains(reset, name):
			return invalid("the quota %s is both set and reset; do one or the other", name)
		case limit < api.Unlimited || limit > api.MaxQuota:
			return invalid("the quota %s must be between 0 and %d, or -1 for no limit", name, api.MaxQuota)
		case set && limit == 0 && name == api.QuotaRequests:
			return invalid("%s must be 1 or more; to refuse every request, suspend the account", name)
		}
	}
	return nil
}

func balanceOf(st store.Standing) *api.Credits {
	if !st.Settings.Billing {
		return nil
	}
	return &st.Left
}

// Account describes one.
func (c *Control) Account(ctx context.Context, id string) (api.Account, error) {
	st, err := c.store.Standing(ctx, id)
	if err != nil {
		return api.Account{}, noAccount(id, err)
	}
	inUse := st.Held.Plus(st.Judging).ByQuota()
	inUse[api.QuotaCommands] = float64(c.commands.count(ctx, id))
	return api.Account{
		ID: id, Role: st.Role, Suspended: st.Suspended, Quotas: st.Quotas(st.Settings), OwnQuotas: st.Own, InUse: inUse,
		Balance: balanceOf(st), CreatedAt: api.Time{Time: st.CreatedAt},
	}, nil
}

// Accounts returns a page of accounts, by id, and how many there are.
func (c *Control) Accounts(ctx context.Context, limit, offset int) (page []api.Account, total int, err error) {
	ids, total, err := c.store.AccountIDs(ctx, limit, offset)
	for _, id := range ids {
		account, err := c.Account(ctx, id)
		if err != nil {
			return nil, 0, err
		}
		page = append(page, account)
	}
	return page, total, err
}

// CreateAccount makes an account and its first key.
func (c *Control) CreateAccount(ctx context.Context, request api.AccountRequest) (made api.NewAccount, err error) {
	if !accountID.MatchString(request.ID) || len(request.ID) > api.MaxAccountIDBytes {
		return made, invalid("%.128q cannot be an account's id; use up to %d lower-case letters, digits and . _ @ + -, beginning with a letter or a digit", request.ID, api.MaxAccountIDBytes)
	}
	if err := checkQuotas(request.Quotas); err != nil {
		return made, err
	}
	account := &store.Account{ID: request.ID, Role: cmp.Or(request.Role, api.RoleUser), Own: api.Quotas{}}
	maps.Copy(account.Own, request.Quotas)
	key, secret := newKey(request.ID, "first key")
	if err := c.store.AddAccount(ctx, account, key); errors.Is(err, store.ErrNameTaken) {
		return made, api.Errorf(api.ReasonConflict, "there is an account %s already; give it a new key, or choose another id", request.ID)
	} else if err != nil {
		return made, err
	}
	made.Key = api.NewKey{Key: viewKey(key), Secret: secret}
	made.Account, err = c.Account(ctx, request.ID)
	return made, err
}

// EditAccount changes an account. A lower quota refuses what is new, and ends nothing.
func (c *Control) EditAccount(ctx context.Context, id string, edit api.AccountEdit) (api.Account, error) {
	if err := checkQuotas(edit.Quotas, edit.ResetQuotas...); err != nil {
		return api.Account{}, err
	}
	_, throttled := edit.Quotas.Limit(api.QuotaRequests)
	if id == api.AdminAccount && (throttled || edit.Role == api.RoleUser || (edit.Suspended != nil && *edit.Suspended)) {
		return api.Account{}, api.Errorf(api.ReasonConflict, "%s is the way back in, so it cannot be suspended, demoted or given a request rate; use another account", id)
	}
	err := c.store.EditAccount(ctx, id, func(a *store.Account) {
		a.Role = cmp.Or(edit.Role, a.Role)
		override(&a.Suspended, edit.Suspended)
		maps.Copy(a.Own, edit.Quotas)
		for _, name := range edit.ResetQuotas {
			delete(a.Own, name)
		}
	})
	if err != nil {
		return api.Account{}, noAccount(id, err)
	}
	defer c.announce(newsOfCallers, "")
	if edit.Suspended != nil && *edit.Suspended {
		c.announce(newsOfSuspended, id)
	}
	return c.Account(ctx, id)
}

// TopUp adds credit to an account, or takes some back.
func (c *Control) TopUp(ctx context.Context, id string, topUp api.TopUp) (api.Entry, error) {
	const most = api.MaxBalanceCredits * api.Credit
	if topUp.Amount == 0 || topUp.Amount > most || topUp.Amount < -most {
		return api.Entry{}, invalid("the amount cannot be 0, or more than %v credits either way", most)
	}
	if err := cmp.Or(checkText("note", topUp.Note, api.MaxNoteBytes), checkIdempotencyKey(topUp.IdempotencyKey)); err != nil {
		return api.Entry{}, err
	}
	switch entry, err := c.store.TopUp(ctx, id, topUp); {
	case errors.Is(err, store.ErrTooMany):
		return api.Entry{}, api.Errorf(api.ReasonConflict, "a balance cannot pass %v credits either way; give a smaller amount", most)
	case err != nil:
		return api.Entry{}, noAccount(id, err)
	case entry.Amount != topUp.Amount || entry.Note != topUp.Note:
		return api.Entry{}, api.Errorf(api.ReasonConflict, "that %s was used for a different top-up, of %v; give each a key of its own", api.IdempotencyHeader, entry.Amount)
	default:
		return entry.Entry, nil
	}
}

// Whoami describes an owner.
func (c *Control) Whoami(ctx context.Context, owner string) (api.Whoami, error) {
	counts, err := c.store.Counts(ctx, owner)
	stats := api.SandboxStats{Running: counts[api.StatusRunning], Paused: counts[api.StatusPaused]}
	for status, count := range counts {
		if stats.Total += count; !status.Ended() && status != api.StatusRunning && status != api.StatusPaused {
			stats.Other += count
		}
	}
	return api.Whoami{UserID: owner, Stats: stats}, err
}
