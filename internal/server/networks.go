//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

// CreateOS's path for finding a sandbox cannot be told by pattern from the paths under
// one, so it is an alias of ours.
const (
	byAddressPath  = "/v1/sandboxes-by-ip/"
	byAddressAlias = "/v1/sandboxes/by-ip/"
)

// sent is a request under one sandbox, with a body.
type sent[T any] struct {
	InSandbox
	Body T
}

type networkInput struct {
	Network string `path:"network" doc:"Its id or its name"`
}

type memberInput struct {
	InSandbox
	Network string `path:"network" doc:"Its id or its name"`
}

type addressInput struct {
	IP string `path:"ip"`
}

func done(err error) (api.Done, error) { return api.Done{OK: true}, err }

func (s *server) egressRoutes() {
	const egress = sandboxPath + "/egress"
	route(s, operation("get-egress", http.MethodGet, egress, "Get a sandbox's egress rules"),
		func(ctx context.Context, owner string, in *InSandbox) (api.Egress, error) {
			return s.control.Egress(ctx, owner, in.ID)
		})
	route(s, operation("set-egress", http.MethodPut, egress, "Replace a sandbox's egress rules, and cut the connections that they do not allow"),
		func(ctx context.Context, owner string, in *sent[api.EgressRequest]) (api.Egress, error) {
			return s.control.SetEgress(ctx, owner, in.ID, in.Body.Egress)
		})
	for _, op := range []huma.Operation{
		operation("get-egress-log", http.MethodGet, egress+"/log", "Get what a sandbox was allowed and denied"),
		operation("clear-egress-log", http.MethodDelete, egress+"/log", "Empty that log"),
	} {
		route(s, op, func(ctx context.Context, owner string, in *InSandbox) (api.EgressLog, error) {
			return s.control.EgressLog(ctx, owner, in.ID, op.Method == http.MethodDelete)
		})
	}
	route(s, operation("list-egress-presets", http.MethodGet, "/v1/egress/presets", "List the presets, and the default rules"),
		func(context.Context, string, *struct{}) (api.Presets, error) { return s.control.Presets() })
	route(s, tokens(operation("get-bandwidth", http.MethodGet, sandboxPath+"/bandwidth", "Get a sandbox's quota, and the bytes that it has sent and received")),
		func(ctx context.Context, owner string, in *InSandbox) (api.Bandwidth, error) {
			return s.control.Bandwidth(ctx, owner, in.ID)
		})
	route(s, operation("recharge-bandwidth", http.MethodPost, sandboxPath+"/bandwidth/recharge", "Add to a sandbox's quota"),
		func(ctx context.Context, owner string, in *sent[api.RechargeRequest]) (api.Bandwidth, error) {
			return s.control.Recharge(ctx, owner, in.ID, in.Body.AddBytes)
		})
	route(s, operation("make-url", http.MethodPost, sandboxPath+"/urls", "Get the URL of a sandbox's port, with a new token if it requires one"),
		func(ctx context.Context, owner string, in *sent[api.URLRequest]) (api.URL, error) {
			return s.control.URL(ctx, owner, in.ID, in.Body)
		})
}

func (s *server) networkRoutes() {
	const all, one = "/v1/networks", "/v1/networks/{network}"
	route(s, operation("create-network", http.MethodPost, all, "Make a private network"),
		func(ctx context.Context, owner string, in *struct{ Body api.NetworkRequest }) (api.Network, error) {
			return s.control.CreateNetwork(ctx, owner, in.Body.Name)
		})
	route(s, operation("list-networks", http.MethodGet, all, "List private networks, newest first"),
		func(ctx context.Context, owner string, in *Paging) (api.Page[api.Network], error) {
			paging := in.clamp(api.DefaultPageSize, api.MaxPageSize)
			page, total, err := s.control.Networks(ctx, owner, paging.Limit, paging.Offset)
			return pageOf(paging, page, total), err
		})
	route(s, operation("get-network", http.MethodGet, one, "Describe a private network, with its members"),
		func(ctx context.Context, owner string, in *networkInput) (api.Network, error) {
			return s.control.Network(ctx, owner, in.Network)
		})
	route(s, operation("delete-network", http.MethodDelete, one, "Delete a private network that has no members"),
		func(ctx context.Context, owner string, in *networkInput) (api.Done, error) {
			return done(s.control.DeleteNetwork(ctx, owner, in.Network))
		})
	route(s, operation("attach-network", http.MethodPost, sandboxPath+"/networks", "Put a sandbox in a private network"),
		func(ctx context.Context, owner string, in *sent[api.NetworkRef]) (api.Done, error) {
			return done(s.control.Attach(ctx, owner, in.ID, in.Body))
		})
	route(s, operation("detach-network", http.MethodDelete, sandboxPath+"/networks/{network}", "Take a sandbox out of a private network"),
		func(ctx context.Context, owner string, in *memberInput) (api.Done, error) {
			return done(s.control.Detach(ctx, owner, in.ID, in.Network))
		})
	route(s, operation("find-sandbox", http.MethodGet, byAddressPath+"{ip}", "Describe the sandbox that has an address; also at "+byAddressAlias+"{ip}"),
		func(ctx context.Context, owner string, in *addressInput) (api.Sandbox, error) {
			return s.control.ByAddress(ctx, owner, in.IP)
		})
}
