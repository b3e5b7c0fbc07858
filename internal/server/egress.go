//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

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
		func(context.Context, string, *nothing) (api.Presets, error) { return s.control.Presets() })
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
