//go:build linux

package server

import (
	"context"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

type nothing struct{}

func (s *server) systemRoutes() {
	route(s, public(operation("health", http.MethodGet, "/healthz", "Check that the server is up")),
		func(context.Context, string, *nothing) (api.Health, error) { return api.Health{Up: true}, nil })

	rawRoute(s, public(operation("ready", http.MethodGet, "/readyz", "Check that a sandbox can be created; 503 with the reason if not")),
		jsonOf[api.Readiness](s), s.ready)

	route(s, operation("whoami", http.MethodGet, "/v1/whoami", "Describe the caller"),
		func(ctx context.Context, owner string, _ *nothing) (api.Whoami, error) {
			return s.control.Whoami(ctx, owner)
		})

	route(s, operation("system", http.MethodGet, "/v1/system", "Describe the server and its pool"),
		func(context.Context, string, *nothing) (api.SystemInfo, error) { return s.control.System(), nil })

	s.hostRoutes()
	route(s, operators(operation("disk-usage", http.MethodGet, "/v1/system/df", "Say what takes the space in the data directory")),
		func(ctx context.Context, _ string, _ *nothing) (api.DiskUsage, error) {
			return s.control.DiskUsage(ctx)
		})

	route(s, operators(operation("verify", http.MethodPost, "/v1/system/verify", "Read every snapshot and image, and report those that have been altered")),
		func(ctx context.Context, _ string, _ *nothing) (api.Verification, error) {
			return s.control.Verify(ctx)
		})

	route(s, public(operation("list-shapes", http.MethodGet, "/v1/shapes", "List the sizes of sandbox")),
		func(_ context.Context, _ string, in *Paging) (api.Page[api.Shape], error) {
			return pageFrom(*in, control.Shapes()), nil
		})

	route(s, public(operation("list-rootfs", http.MethodGet, "/v1/rootfs", "List the root images")),
		func(context.Context, string, *nothing) (api.RootfsCatalog, error) { return s.control.Rootfs(), nil })
}

func (s *server) ready(x *exchange, _ *nothing) error {
	err := s.control.Ready(x.ctx)
	if err == nil {
		return answer(x, api.Readiness{Ready: true}, nil)
	}
	// This route needs no key, so it gives no more than a build's progress.
	reason := "the default image cannot be prepared; see the server's log"
	if api.ReasonOf(err) != api.ReasonInternal {
		reason = err.Error()
	}
	x.begun = true
	x.w.Header().Set("Retry-After", retryAfterSeconds)
	return writeJSON(x.w, http.StatusServiceUnavailable, api.Envelope[api.Readiness]{Status: "fail", Data: api.Readiness{Reason: reason}})
}
