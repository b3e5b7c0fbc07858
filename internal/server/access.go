//go:build linux

package server

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/inprocess"
)

// access says who may call an operation. Each class includes those that follow it.
type access string

const (
	forAnyone    access = "public"
	forToken     access = "token" // of the sandbox in its path
	forAccount   access = "account"
	forOperator  access = "operator"
	accessOption        = "x-access"
)

func accessOf(op *huma.Operation) access { return op.Extensions[accessOption].(access) }

func withAccess(class access, op huma.Operation) huma.Operation {
	op.Extensions = map[string]any{accessOption: class}
	return op
}

func public(op huma.Operation) huma.Operation {
	op.Security = nil
	return withAccess(forAnyone, op)
}

func tokens(op huma.Operation) huma.Operation    { return withAccess(forToken, op) }
func operators(op huma.Operation) huma.Operation { return withAccess(forOperator, op) }

// inside marks routes that act within a sandbox. Its token may call them, and they are
// recorded in its timeline, not in the audit log.
func (s *server) inside(register func()) func() {
	return func() {
		first := len(s.operations)
		register()
		for _, op := range s.operations[first:] {
			op.Extensions[accessOption], s.unaudited[op.OperationID] = forToken, true
		}
	}
}

type vouchedKey struct{}

// WithOwner marks the requests of a connection as owner's, unless they carry a
// key. It is for listeners that do their own authentication.
func WithOwner(ctx context.Context, owner string) context.Context {
	return context.WithValue(ctx, vouchedKey{}, owner)
}

// Vouched returns that owner, if there is one.
func Vouched(ctx context.Context) string {
	owner, _ := ctx.Value(vouchedKey{}).(string)
	return owner
}

func credentialOf(r *http.Request, op *huma.Operation) control.Credential {
	secret := cmp.Or(r.Header.Get(api.KeyHeader), r.Header.Get("X-Access-Token"), r.Header.Get("X-Auth-Token"))
	switch scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); {
	case secret != "":
	case op.OperationID == webShell:
		secret = r.URL.Query().Get("token")
	case op.OperationID == scrape && strings.EqualFold(scheme, "Bearer"):
		secret = bearer
	}
	return control.Credential{Secret: secret, Vouched: Vouched(r.Context())}
}

// authorize says whose a request is, or why it may not be made.
func (s *server) authorize(ctx context.Context, r *http.Request, op *huma.Operation, caller control.Caller) (owner string, _ error) {
	if !inprocess.Counted(ctx) {
		if err := s.control.Throttle(caller); err != nil {
			return caller.Account, err
		}
	}
	switch class, id := accessOf(op), r.PathValue("id"); {
	case caller.Sandbox != "" && class != forToken:
		return caller.Account, api.Errorf(api.ReasonForbidden, "a sandbox's token does not cover this route; use an API key of its account")
	case caller.Sandbox != "" && id != caller.Sandbox:
		return caller.Account, control.NoSandbox(id)
	case class == forOperator && !caller.Operator:
		return caller.Account, api.Errorf(api.ReasonForbidden, "this route is for operators, and the account %s is not one", caller.Account)
	case class == forOperator: // these are about the server, or name their account
		return caller.Account, nil
	}
	owner = cmp.Or(r.Header.Get(api.ActAsHeader), caller.Account)
	if owner != caller.Account {
		if err := s.control.ActFor(ctx, caller, owner); err != nil {
			return caller.Account, err
		}
	}
	return owner, nil
}
