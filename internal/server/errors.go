//go:build linux

package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/mayfly-vm/mayfly/api"
)

const (
	retryAfterSeconds = "1"
	// maxDetails bounds how many of a request's faults are named.
	maxDetails = 5
)

// failure is an error as huma sends it.
type failure struct {
	api.ErrorEnvelope
	retryAfter time.Duration
}

func (f *failure) Error() string  { return f.Message }
func (f *failure) GetStatus() int { return f.Code }

func (f *failure) GetHeaders() http.Header {
	if f.Code == http.StatusServiceUnavailable || f.Code == http.StatusTooManyRequests {
		return http.Header{"Retry-After": {strconv.Itoa(max(1, int(math.Ceil(f.retryAfter.Seconds()))))}}
	}
	return nil
}

func newFailure(e *api.Error) *failure {
	f := &failure{api.ErrorEnvelope{Status: "error", Message: e.Message, Code: e.Reason.HTTPStatus(), Reason: e.Reason, Errno: e.Errno}, e.RetryAfter}
	if f.Code < http.StatusInternalServerError {
		f.Status, f.Data = "fail", e.Message
		if e.Fields != nil {
			f.Data = e.Fields
		}
	}
	return f
}

func init() {
	huma.NewError = func(status int, message string, details ...error) huma.StatusError {
		return newFailure(rejection(status, message, details))
	}
}

// rejection words a request that huma refused. The values at fault are left out,
// since they may be secrets.
func rejection(status int, message string, details []error) *api.Error {
	var parts []string
	for _, err := range details[:min(len(details), maxDetails)] {
		if ours, ok := errors.AsType[*api.Error](err); ok {
			return ours
		}
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			parts = append(parts, fmt.Sprintf("%.128s: %.256s", detail.Location, detail.Message))
		} else if err != nil {
			parts = append(parts, err.Error())
		}
	}
	detail := strings.Join(parts, "; ")
	switch status {
	case http.StatusBadRequest:
		if detail != "" {
			message = "the body is not valid JSON (" + strings.TrimPrefix(detail, "body: ") + ")"
		}
		return api.Errorf(api.ReasonInvalid, "%s; send one JSON object", message)
	case http.StatusUnprocessableEntity:
		return api.Errorf(api.ReasonInvalid, "%s; see /openapi.json for this route's fields", detail)
	case http.StatusRequestEntityTooLarge:
		return api.Errorf(api.ReasonTooLarge, "%s; send less at a time, or upload large input as a file", message)
	case http.StatusUnsupportedMediaType:
		return api.Errorf(api.ReasonNotJSON, "the body must be JSON; send it with Content-Type: application/json")
	case http.StatusRequestTimeout:
		return api.Errorf(api.ReasonRequestTimeout, "the body did not arrive within %v", bodyTimeout)
	}
	return api.Errorf(api.ReasonInternal, "%s: %s", message, detail)
}

// failureOf words any error for a client, and logs those that nobody expected.
func (s *server) failureOf(ctx context.Context, where string, err error) *failure {
	if known, ok := errors.AsType[*api.Error](err); ok {
		return newFailure(known)
	}
	if revoked, ok := errors.AsType[*api.Error](context.Cause(ctx)); ok && errors.Is(err, context.Canceled) {
		return newFailure(revoked)
	}
	if ctx.Err() == nil {
		s.log.Error("request failed", "route", where, "error", err)
	}
	return newFailure(api.Errorf(api.ReasonInternal, "%v", err))
}

func (s *server) writeError(ctx context.Context, w http.ResponseWriter, r *http.Request, err error) {
	f := s.failureOf(ctx, r.Pattern, err)
	for key, values := range f.GetHeaders() {
		w.Header()[key] = values
	}
	if r.ContentLength != 0 {
		// Otherwise the answer would wait for the rest of the body.
		w.Header().Set("Connection", "close")
	}
	_ = writeJSON(w, f.Code, f)
}

// unbuilt matches the routes of CreateOS's API that this version lacks.
var unbuilt = regexp.MustCompile(`^/v1/(?:(devices)|sandboxes/[^/]+/(checkpoints|computer))(?:/|$)`)

// unrouted says why no route takes r.
func (s *server) unrouted(w http.ResponseWriter, r *http.Request) error {
	if match := unbuilt.FindStringSubmatch(r.URL.Path); match != nil {
		return api.Errorf(api.ReasonNotImplemented, "this version of Mayfly does not support %s; /openapi.json lists what it does", strings.Join(match[1:], ""))
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		other := *r
		other.Method = method
		if _, pattern := s.mux.Handler(&other); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return api.Errorf(api.ReasonNotFound, "no route %.256q; /openapi.json lists them", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return api.Errorf(api.ReasonMethodNotAllowed, "this route takes %s", strings.Join(allowed, " or "))
}
