package console

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
)

func listKeys(v *visit) error { return v.renderKeys(api.NewKey{}) }

func (v *visit) renderKeys(made api.NewKey) error {
	keys, err := v.api.Keys(v.ctx)
	if err != nil {
		return err
	}
	return v.render("keys", struct {
		Keys []api.Key
		Made api.NewKey
	}{keys, made})
}

// createKey answers with the secret itself: a redirect would have to put it somewhere.
func createKey(v *visit) error {
	made, err := v.api.CreateKey(v.ctx, v.r.PostFormValue("name"))
	if err != nil {
		return v.finish(Path+"keys", err, "")
	}
	return v.renderKeys(made)
}

func revokeKey(v *visit) error {
	key, err := v.api.RevokeKey(v.ctx, v.r.PathValue("key"))
	return v.finish(Path+"keys", err, "The key “%s” has been revoked.", key.Name)
}

func showAudit(v *visit) error {
	fetch := v.api.Audit
	if v.Operator() && !v.Visiting() {
		fetch = v.own.AuditAll
	}
	feed, err := fetch(v.ctx, client.Part{Cursor: v.r.FormValue("cursor"), Limit: pageSize})
	if err != nil {
		return err
	}
	return v.render("audit", struct {
		Events []api.AuditEvent
		Older  string
	}{feed.Data, v.link("cursor", feed.Next)})
}

func listAccounts(v *visit) (err error) {
	var page struct {
		Accounts []api.Account
		More     string
	}
	offset, _ := strconv.Atoi(v.r.FormValue("offset"))
	offset = max(offset, 0)
	if page.Accounts, err = v.own.Accounts(v.ctx, offset, pageSize+1); err != nil {
		return err
	}
	if len(page.Accounts) > pageSize {
		page.Accounts, page.More = page.Accounts[:pageSize], v.link("offset", fmt.Sprint(offset+pageSize))
	}
	return v.render("accounts", page)
}

func listHosts(v *visit) error {
	hosts, err := v.own.Hosts(v.ctx)
	system, systemErr := v.own.System(v.ctx)
	if err := cmp.Or(err, systemErr); err != nil {
		return err
	}
	return v.render("hosts", struct {
		Hosts  []api.Host
		System api.SystemInfo
	}{hosts, system})
}
