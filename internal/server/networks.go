//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// CreateOS's path for finding a sandbox cannot be told by pattern from the paths under
// one, so it is an alias of ours.
const (
	byAddressPath  = "/v1/sandboxes-by-ip/"
	byAddressAlias = "/v1/sandboxes/by-ip/"
)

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

func (s *server) networkRoutes() {
	const all, one = "/v1/networks", "/v1/networks/{network}"
	route(s, operation("create-network", http.MethodPost, all, "Make a private network"),
		func(ctx context.Context, owner string, in *struct{ Body api.NetworkRequest }) (api.Network, error) {
			return s.control.CreateNetwork(ctx, owner, in.Body.Name)
		})
	route(s, operation("list-networks", http.MethodGet, all, "List private networks, newest first"), paged(s.control.Networks))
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
