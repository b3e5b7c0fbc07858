// Package api holds the types and limits of Mayfly's REST API. The wire format
// is that of CreateOS Sandbox, with fields and routes added.
package api

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// Reason says why a request failed, in a form that programs can branch on.
type Reason string

// The reasons that the server gives.
const (
	ReasonInvalid          Reason = "invalid"
	ReasonUnauthorized     Reason = "unauthorized"
	ReasonNoCredit         Reason = "no_credit"
	ReasonForbidden        Reason = "forbidden"
	ReasonNotFound         Reason = "not_found"
	ReasonMethodNotAllowed Reason = "method_not_allowed"
	ReasonRequestTimeout   Reason = "request_timeout"
	ReasonConflict         Reason = "conflict"
	ReasonUnrestorable     Reason = "unrestorable"
	ReasonOutputExpired    Reason = "output_offset_expired"
	ReasonTooLarge         Reason = "too_large"
	ReasonNotJSON          Reason = "not_json"
	ReasonBusy             Reason = "busy"
	ReasonOverQuota        Reason = "over_quota"
	ReasonRateLimited      Reason = "rate_limited"
	ReasonInternal         Reason = "internal"
	ReasonNotImplemented   Reason = "not_implemented"
	ReasonGuestUnreachable Reason = "guest_unreachable"
	ReasonRegistry         Reason = "registry"
	ReasonNoCapacity       Reason = "no_capacity"
	ReasonPreparing        Reason = "preparing"
	ReasonDiskFull         Reason = "disk_full"
	ReasonUnavailable      Reason = "unavailable"
)

var statusOf = map[Reason]int{
	ReasonInvalid:          http.StatusBadRequest,
	ReasonUnauthorized:     http.StatusUnauthorized,
	ReasonNoCredit:         http.StatusPaymentRequired,
	ReasonForbidden:        http.StatusForbidden,
	ReasonNotFound:         http.StatusNotFound,
	ReasonMethodNotAllowed: http.StatusMethodNotAllowed,
	ReasonRequestTimeout:   http.StatusRequestTimeout,
	ReasonConflict:         http.StatusConflict,
	ReasonUnrestorable:     http.StatusConflict,
	ReasonOutputExpired:    http.StatusGone,
	ReasonTooLarge:         http.StatusRequestEntityTooLarge,
	ReasonNotJSON:          http.StatusUnsupportedMediaType,
	ReasonBusy:             http.StatusTooManyRequests,
	ReasonOverQuota:        http.StatusTooManyRequests,
	ReasonRateLimited:      http.StatusTooManyRequests,
	ReasonInternal:         http.StatusInternalServerError,
	ReasonNotImplemented:   http.StatusNotImplemented,
	ReasonGuestUnreachable: http.StatusBadGateway,
	ReasonRegistry:         http.StatusBadGateway,
	ReasonNoCapacity:       http.StatusServiceUnavailable,
	ReasonPreparing:        http.StatusServiceUnavailable,
	ReasonUnavailable:      http.StatusServiceUnavailable,
	ReasonDiskFull:         http.StatusInsufficientStorage,
}

// Reasons lists them all.
func Reasons() []Reason { return slices.Sorted(maps.Keys(statusOf)) }

// HTTPStatus is the status code that carries r.
func (r Reason) HTTPStatus() int {
	if status, ok := statusOf[r]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// Error is a failed request.
type Error struct {
	Reason  Reason
	Message string
	// Errno names the guest's system error, such as "ENOENT", if one is the cause.
	Errno string
	// Fields, if set, is sent as the envelope's data in place of Message, for
	// the few errors whose form CreateOS's clients depend on.
	Fields map[string]any
	// RetryAfter is how long to wait before trying again, if that is known.
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an Error.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ReasonOf returns the reason of the Error in err's chain, or "" if there is none.
func ReasonOf(err error) Reason {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return ""
}

// ErrorEnvelope is the body of every 4xx and 5xx answer.
type ErrorEnvelope struct {
	Status  string `json:"status" enum:"fail,error" doc:"fail for 4xx, error for 5xx"`
	Data    any    `json:"data,omitempty" doc:"4xx only: the message, or an object keyed by the field at fault"`
	Message string `json:"message" doc:"The cause and, where there is one, the remedy"`
	Code    int    `json:"code" doc:"The HTTP status"`
	Reason  Reason `json:"reason" doc:"The kind of failure, for programs"`
	Errno   string `json:"errno,omitempty" doc:"The guest's system error, such as ENOENT"`
}

// Envelope is the body of every 2xx JSON answer.
type Envelope[T any] struct {
	Status string `json:"status" enum:"success"`
	Data   T      `json:"data"`
}
