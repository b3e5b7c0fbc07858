//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// InHost is the path of a route under one host.
type InHost struct {
	Host string `path:"host" doc:"The host's id"`
}

func (s *server) hostRoutes() {
	const hostPath = "/v1/hosts/{host}"
	route(s, operation("list-hosts", http.MethodGet, "/v1/hosts", "List the machines that run sandboxes"),
		func(ctx context.Context, _ string, in *Paging) (api.Page[api.Host], error) {
			hosts, err := s.control.Hosts(ctx, visitOf(ctx).caller.Operator)
			return pageFrom(*in, hosts), err
		})
	route(s, accepted(operators(operation("drain-host", http.MethodPost, hostPath+"/drain", "Give a host no new work, and move its sandboxes to others"))),
		func(ctx context.Context, _ string, in *InHost) (api.Host, error) {
			return s.control.Drain(ctx, in.Host, true)
		})
	route(s, operators(operation("undrain-host", http.MethodDelete, hostPath+"/drain", "Give a draining host work again")),
		func(ctx context.Context, _ string, in *InHost) (api.Host, error) {
			return s.control.Drain(ctx, in.Host, false)
		})
	route(s, operators(operation("remove-host", http.MethodDelete, hostPath, "Forget a host that is dead or drained")),
		func(ctx context.Context, _ string, in *InHost) (api.Host, error) {
			return s.control.RemoveHost(ctx, in.Host)
		})
}

// mayPlace refuses to let anyone but an operator choose a host.
func mayPlace(ctx context.Context, p api.Placement) error {
	if !p.IsZero() && !visitOf(ctx).caller.Operator {
		return api.Errorf(api.ReasonForbidden, "only an operator can choose a sandbox's host; leave out host_id and node_selector")
	}
	return nil
}
