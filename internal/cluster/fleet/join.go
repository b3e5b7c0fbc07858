//go:build linux

package fleet

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/store"
)

const (
	// joinRead bounds how long a stranger can hold a connection with a body.
	joinRead = 10 * time.Second
	joinSkew = 5 * time.Minute
)

// AnswerJoins does that, and passes on every other request. joined is told of each host that is let in.
func (f *Fleet) AnswerJoins(next http.Handler, joined func(ctx context.Context, id, from string)) http.Handler {
	box := node.TokenBox(f.Token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != node.JoinPath || r.Method != http.MethodPost {
			next.ServeHTTP(w, r)
			return
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(joinRead))
		sealed, _ := io.ReadAll(io.LimitReader(r.Body, node.MaxJoinBytes)) // a part of one does not open
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{})
		var application node.Application
		if plain, err := box.Open(node.JoinContext, sealed); err != nil || json.Unmarshal(plain, &application) != nil {
			http.Error(w, "its token is wrong; the right one is in join.token, among the server's keys", http.StatusForbidden)
			return
		}
		membership, err := f.join(r.Context(), application)
		if err != nil {
			http.Error(w, err.Error(), api.ReasonOf(err).HTTPStatus())
			return
		}
		f.log.Info("a host has joined", "host", application.Name, "address", application.Address, "sandboxes", membership.Subnet)
		joined(r.Context(), application.Name, r.RemoteAddr)
		text, _ := json.Marshal(membership) // plain data always encodes
		_, _ = w.Write(box.Seal(application.Nonce, text))
	})
}

func (f *Fleet) join(ctx context.Context, a node.Application) (m node.Membership, _ error) {
	if api.CheckHostID(a.Name) != nil || len(a.PublicKey) != ed25519.PublicKeySize || !a.Address.Addr().Is4() {
		return m, api.Errorf(api.ReasonForbidden, "its name, key or address is not valid")
	}
	if time.Since(a.At).Abs() > joinSkew {
		return m, api.Errorf(api.ReasonForbidden, "its clock is more than %v from this server's", joinSkew)
	}
	h, err := f.store.JoinHost(ctx, a.Name, a.Address.String(), a.PublicKey, f.Range, f.SliceBits)
	switch {
	case errors.Is(err, store.ErrNameTaken):
		return m, api.Errorf(api.ReasonConflict, "another machine, or this one with another data directory, is the host %s; choose another --name, or wait until that is dead", a.Name)
	case errors.Is(err, store.ErrTooMany):
		return m, api.Errorf(api.ReasonConflict, "every /%d of %s has a host; remove a dead one, or widen the servers' --sandbox-range", f.SliceBits, f.Range)
	case err != nil:
		return m, err
	}
	subnet, err := netip.ParsePrefix(h.Subnet)
	return node.Membership{
		Name: h.ID, Address: a.Address, ReplicaKey: f.Identity.Public, Cluster: f.Range, Subnet: subnet, Bucket: f.Bucket, Timeout: f.Timeout,
	}, err
}
