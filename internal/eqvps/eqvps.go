//go:build linux

// Package eqvps serves EQVPS's sandbox API. Each request becomes calls of Mayfly's own
// API, with the caller's key, and nothing is kept from one request to the next.
package eqvps

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/inprocess"
)

const (
	prefix = "/eqvps"
	// bodyTimeout bounds the reading of a body.
	bodyTimeout = 2 * time.Minute
	// maxDrainBytes is how much of a refused body is read. The package sends all of
	// one before it looks for an answer.
	maxDrainBytes = 256 << 20
)

// Route is one operation. Its Pattern is as http.ServeMux has it.
type Route struct {
	Method, Pattern string
	// Public routes need no key.
	Public bool

	answer func(*call) (any, error)
}

// Routes lists every operation.
func Routes() []Route {
	const all, one = prefix + "/sandboxes", prefix + "/sandboxes/{id}"
	return []Route{
		{http.MethodGet, all + "/tariffs", true, listTariffs},
		{http.MethodPost, all, false, createSandbox},
		{http.MethodGet, all, false, listSandboxes},
		{http.MethodGet, one, false, inSandbox(getSandbox)},
		{http.MethodDelete, one, false, inSandbox(killSandbox)},
		{http.MethodGet, one + "/usage", false, inSandbox(getUsage)},
		{http.MethodPost, one + "/run", false, inSandbox(runCode)},
		{http.MethodPost, one + "/exec", false, inSandbox(runCommand)},
		{http.MethodGet, one + "/tasks", false, inSandbox(listTasks)},
		{http.MethodGet, one + "/tasks/{task}", false, inSandbox(pollTask)},
		{http.MethodDelete, one + "/tasks/{task}", false, inSandbox(killTask)},
		{http.MethodPut, one + "/files", false, inSandbox(upload)},
		{http.MethodGet, one + "/files", false, inSandbox(download)},
	}
}

// Mount returns a handler that serves what is under /eqvps by calling mayfly, which is
// Mayfly's own API, and leaves the rest to it.
func Mount(mayfly http.Handler, log *slog.Logger) http.Handler {
	mux := http.NewServeMux()
	for _, route := range Routes() {
		mux.HandleFunc(route.Method+" "+route.Pattern, func(w http.ResponseWriter, r *http.Request) {
			answer, err := route.serve(w, r, mayfly, log)
			if err != nil {
				refuse(w, r, err)
				return
			}
			writeJSON(w, http.StatusOK, answer)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != prefix && !strings.HasPrefix(r.URL.Path, prefix+"/") {
			mayfly.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Request-Id", "req_"+strings.ToLower(rand.Text()))
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if _, pattern := mux.Handler(r); pattern == "" {
			refuse(w, r, failf(http.StatusNotFound, "route_not_found", "no route %.16s %.256q; docs/eqvps.md lists those that Mayfly has", r.Method, r.URL.Path))
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// call is a request that is being answered.
type call struct {
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	mayfly *client.Client
	// sandbox is the one that the path names, as it was when the request came.
	sandbox api.Sandbox
}

func (route Route) serve(w http.ResponseWriter, r *http.Request, mayfly http.Handler, log *slog.Logger) (any, error) {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if route.Public {
		key = ""
	} else if !strings.EqualFold(scheme, "Bearer") || strings.TrimSpace(key) == "" {
		return nil, errUnauthenticated
	}
	return route.answer(&call{ctx: r.Context(), w: w, r: r, mayfly: inprocess.Client(mayfly, r, key, log)})
}

// decode reads a JSON body. An empty one leaves into as it is.
func (c *call) decode(into any, limit int64) error {
	controller := http.NewResponseController(c.w)
	_ = controller.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(io.LimitReader(c.r.Body, limit+1))
	_ = controller.SetReadDeadline(time.Time{}) // or it would end a long call
	switch {
	case err != nil:
		return invalid("the body was cut short, or did not arrive within %v; send it again", bodyTimeout)
	case int64(len(body)) > limit:
		return api.Errorf(api.ReasonTooLarge, "the body is over the limit of %d MiB; send large input as files of up to %d MiB", limit>>20, maxFileBytes>>20)
	case len(body) == 0:
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // one that was ignored would look as if it had worked
	err = decoder.Decode(into)
	// The value is left out, since it may be a secret.
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%.64s has the wrong type; docs/eqvps.md lists this route's fields", cmp.Or(wrong.Field, "the body"))
	} else if err != nil {
		return invalid("the body is not valid (%.128s); send one JSON object, with the fields in docs/eqvps.md", strings.TrimPrefix(err.Error(), "json: "))
	}
	if len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0 {
		return invalid("the body goes on after its value; send one JSON object")
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the caller has gone
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout))
	_, _ = io.CopyN(io.Discard, r.Body, maxDrainBytes)
	f := failureOf(err)
	if f.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(f.RetryAfter))
	}
	writeJSON(w, f.status, f)
}

// list is the answer of a route that lists.
type list[T any] struct {
	Data []T `json:"data"`
}
