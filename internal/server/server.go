//go:build linux

// Package server is Mayfly's HTTP API: routes, authentication and envelopes.
// What a request means is decided by the judge and by control.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
	"github.com/mayfly-vm/mayfly/internal/judge"
	"github.com/mayfly-vm/mayfly/internal/manual"
	"github.com/mayfly-vm/mayfly/internal/telemetry"
	"github.com/mayfly-vm/mayfly/internal/version"
)

const (
	sandboxPath     = "/v1/sandboxes/{id}"
	requestIDHeader = "X-Request-Id"
	keyScheme       = "apiKey"
	// bodyTimeout bounds the reading of a JSON body, and each pause in an upload.
	bodyTimeout = 2 * time.Minute
)

type server struct {
	control   *control.Control
	judge     *judge.Judge
	telemetry *telemetry.Telemetry
	log       *slog.Logger
	mux       *http.ServeMux
	api       huma.API
	// operations are in the order of their registration.
	operations []*huma.Operation
	// unaudited has the ids of operations that are not GETs, and yet are left out of the audit log.
	unaudited map[string]bool
}

// New returns the API's handler.
func New(c *control.Control, j *judge.Judge, t *telemetry.Telemetry, log *slog.Logger) http.Handler {
	config := huma.DefaultConfig("Mayfly", version.Version)
	config.CreateHooks = nil // they add a $schema field to every answer
	config.DocsPath, config.SchemasPath = "", ""
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{keyScheme: {Type: "apiKey", In: "header", Name: api.KeyHeader}}
	s := &server{control: c, judge: j, telemetry: t, log: log, mux: http.NewServeMux(), unaudited: map[string]bool{}}
	config.OnAddOperation = append(config.OnAddOperation, func(_ *huma.OpenAPI, op *huma.Operation) { s.operations = append(s.operations, op) })
	s.api = humago.New(s.mux, config)
	s.api.UseMiddleware(s.receive, limitValues)
	s.section("Sandboxes", s.sandboxRoutes, s.lifecycleRoutes)
	s.section("Snapshots", s.snapshotRoutes)
	s.section("Commands", s.inside(s.execRoutes), s.inside(s.codeRoutes))
	s.section("Processes", s.inside(s.processRoutes))
	s.section("Files", s.inside(s.fileRoutes))
	s.section("Connections", s.inside(s.connectRoutes), s.sshKeyRoutes)
	s.section("Egress and URLs", s.egressRoutes)
	s.section("Private networks", s.networkRoutes)
	s.section("Disks", s.diskRoutes, s.mountRoutes)
	s.section("Templates and images", s.templateRoutes, s.imageRoutes)
	s.section("The judge", s.judgeRoutes)
	s.section("Timelines and metrics", s.historyRoutes)
	s.section(accountsSection, s.accountRoutes, s.tokenRoutes)
	s.section("Usage", s.usageRoutes)
	s.section("Operators", s.adminRoutes)
	s.section("System", s.systemRoutes)
	s.describeAnswers()
	manual.Mount(s.mux, s.api.OpenAPI(), s.operations)
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(requestIDHeader, "req_"+strings.ToLower(rand.Text()))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if address, found := strings.CutPrefix(r.URL.Path, byAddressAlias); found {
		r.URL.Path, r.URL.RawPath = byAddressPath+address, ""
	}
	if _, pattern := s.mux.Handler(r); pattern == "" {
		s.writeError(r.Context(), w, r, s.unrouted(w, r))
		return
	}
	s.mux.ServeHTTP(&recorder{ResponseWriter: w}, r)
}

// operation describes a route that needs an account's key.
func operation(id, method, path, summary string) huma.Operation {
	return withAccess(forAccount, huma.Operation{
		OperationID: id, Method: method, Path: path, Summary: summary,
		Security:     []map[string][]string{{keyScheme: {}}},
		MaxBodyBytes: api.MaxCreateBodyBytes, BodyReadTimeout: bodyTimeout,
	})
}

// accepted gives the status with which CreateOS begins what Mayfly has finished.
func accepted(op huma.Operation) huma.Operation {
	op.DefaultStatus = http.StatusAccepted
	return op
}

type enveloped[T any] struct{ Body api.Envelope[T] }

func success[T any](data T) api.Envelope[T] { return api.Envelope[T]{Status: "success", Data: data} }

// route registers a handler whose answer goes in an envelope.
func route[I, O any](s *server, op huma.Operation, handle func(ctx context.Context, owner string, in *I) (O, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*enveloped[O], error) {
		data, err := handle(ctx, visitOf(ctx).owner, in)
		if err != nil {
			return nil, s.failureOf(ctx, op.OperationID, err)
		}
		visitOf(ctx).noteAnswer(data)
		return &enveloped[O]{success(data)}, nil
	})
}

// rawRoute registers a handler that writes its own answer. If it fails after it
// has begun, the connection is broken, so that the answer cannot look complete.
func rawRoute[I any](s *server, op huma.Operation, content map[string]*huma.MediaType, handle func(x *exchange, in *I) error) {
	status := cmp.Or(op.DefaultStatus, http.StatusOK)
	op.Responses = map[string]*huma.Response{strconv.Itoa(status): {Description: http.StatusText(status), Content: content}}
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(hc huma.Context) {
			r, w := humago.Unwrap(hc)
			x := &exchange{ctx: ctx, owner: visitOf(ctx).owner, r: r, w: w}
			switch err := handle(x, in); {
			case err != nil && x.begun:
				panic(http.ErrAbortHandler)
			case err != nil:
				s.writeError(ctx, w, r, err)
				x.linger()
			}
		}}, nil
	})
}

func done(err error) (api.Done, error) { return api.Done{OK: true}, err }
