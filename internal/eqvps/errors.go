//go:build linux

package eqvps

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/mayfly-vm/mayfly/api"
)

// failure is an error as EQVPS sends it. The package chooses its exception by the status.
type failure struct {
	status  int
	Code    string `json:"error"`
	Message string `json:"message"`
	// RetryAfter has the package send the request again, whatever its method.
	RetryAfter int `json:"retry_after,omitempty"`
}

func (f *failure) Error() string { return f.Message }

func failf(status int, code, format string, args ...any) *failure {
	return &failure{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error { return api.Errorf(api.ReasonInvalid, format, args...) }

var errUnauthenticated = failf(http.StatusUnauthorized, "unauthenticated",
	"missing or invalid API key; send a Mayfly key as Authorization: Bearer KEY, which the eqvps package takes from EQVPS_API_KEY")

// failureOf keeps Mayfly's status and reason where EQVPS has none of its own.
func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	reason := cmp.Or(api.ReasonOf(err), api.ReasonInternal)
	f := &failure{status: reason.HTTPStatus(), Code: string(reason), Message: err.Error()}
	switch f.status {
	case http.StatusUnauthorized:
		return errUnauthenticated
	case http.StatusBadRequest, http.StatusConflict: // to the package, a 409 means paused
		f.status, f.Code = http.StatusUnprocessableEntity, "validation_error"
	case http.StatusPaymentRequired:
		f.Code = "insufficient_balance"
	case http.StatusTooManyRequests:
		refusal, _ := errors.AsType[*api.Error](err)
		f.Code, f.RetryAfter = "rate_limited", max(1, int(refusal.RetryAfter.Seconds()))
	case http.StatusServiceUnavailable:
		f.Code, f.RetryAfter = "capacity", 1
	}
	return f
}

// missing says what it was that was not found, if that is what err is.
func missing(what string, err error) error {
	if api.ReasonOf(err) == api.ReasonNotFound {
		return failf(http.StatusNotFound, what+"_not_found", "%v", err)
	}
	return err
}
