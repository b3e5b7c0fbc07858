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
	control *control.Control
	judge   *judge.Judge
	log     *slog.Logger
	mux     *http.ServeMux
	api     huma.API
	// operations are in the order of their registration.
	operations []*huma.Operation
}

// New returns the API's handler.
func New(c *control.Control, j *judge.Judge, log *slog.Logger) http.Handler {
	config := huma.DefaultConfig("Mayfly", version.Version)
	config.CreateHooks = nil // they add a $schema field to every answer
	config.DocsPath, config.SchemasPath = "", ""
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{keyScheme: {Type: "apiKey", In: "header", Name: api.KeyHeader}}
	s := &server{control: c, judge: j, log: log, mux: http.NewServeMux()}
	config.OnAddOperation = append(config.OnAddOperation, func(_ *huma.OpenAPI, op *huma.Operation) { s.operations = append(s.operations, op) })
	s.api = humago.New(s.mux, config)
	s.api.UseMiddleware(s.authenticate, limitValues)
	s.section("Sandboxes", s.sandboxRoutes, s.lifecycleRoutes)
	s.section("Snapshots", s.snapshotRoutes)
	s.section("Commands", s.execRoutes, s.codeRoutes)
	s.section("Processes", s.processRoutes)
	s.section("Files", s.fileRoutes)
	s.section("Connections", s.connectRoutes)
	s.section("Egress and URLs", s.egressRoutes)
	s.section("Private networks", s.networkRoutes)
	s.section("Templates and images", s.templateRoutes, s.imageRoutes)
	s.section("The judge", s.judgeRoutes)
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
		s.writeError(w, r, s.unrouted(w, r))
		return
	}
	s.mux.ServeHTTP(w, r)
}

type ownerKey struct{}

// WithOwner marks the requests of a connection as owner's, unless they carry a
// key. It is for listeners that do their own authentication.
func WithOwner(ctx context.Context, owner string) context.Context {
	return context.WithValue(ctx, ownerKey{}, owner)
}

func ownerOf(ctx context.Context) string {
	owner, _ := ctx.Value(ownerKey{}).(string)
	return owner
}

func (s *server) authenticate(ctx huma.Context, next func(huma.Context)) {
	key := cmp.Or(ctx.Header(api.KeyHeader), ctx.Header("X-Access-Token"), ctx.Header("X-Auth-Token"))
	if key == "" && ctx.Operation().OperationID == webShell {
		key = ctx.Query("token")
	}
	if len(ctx.Operation().Security) == 0 || (key == "" && ownerOf(ctx.Context()) != "") {
		next(ctx)
		return
	}
	owner, err := s.control.Authenticate(ctx.Context(), key)
	if err != nil {
		r, w := humago.Unwrap(ctx)
		s.writeError(w, r, err)
		return
	}
	next(huma.WithValue(ctx, ownerKey{}, owner))
}

// operation describes a route that needs a key.
func operation(id, method, path, summary string) huma.Operation {
	return huma.Operation{
		OperationID: id, Method: method, Path: path, Summary: summary,
		Security:     []map[string][]string{{keyScheme: {}}},
		MaxBodyBytes: api.MaxCreateBodyBytes, BodyReadTimeout: bodyTimeout,
	}
}

func public(op huma.Operation) huma.Operation {
	op.Security = nil
	return op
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
		data, err := handle(ctx, ownerOf(ctx), in)
		if err != nil {
			return nil, s.failureOf(ctx, op.OperationID, err)
		}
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
			x := &exchange{ctx: ctx, owner: ownerOf(ctx), r: r, w: w}
			switch err := handle(x, in); {
			case err != nil && x.begun:
				panic(http.ErrAbortHandler)
			case err != nil:
				s.writeError(w, r, err)
			}
		}}, nil
	})
}
