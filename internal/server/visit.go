//go:build linux

package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/control"
)

// visit is what is known of a request, for the audit log and the metrics.
type visit struct {
	caller control.Caller
	owner  string
	// denied says that it was forbidden before its handler ran.
	denied bool
	// about, if set, is the account that an operator's request changed; made is the id in its answer.
	about, made, detail string
}

type visitKey struct{}

func visitOf(ctx context.Context) *visit { return ctx.Value(visitKey{}).(*visit) }

// noteAnswer keeps the id of what a request has made.
func (v *visit) noteAnswer(data any) {
	if answer := reflect.ValueOf(data); answer.Kind() == reflect.Struct {
		if id := answer.FieldByName("ID"); id.Kind() == reflect.String {
			v.made = id.String()
		}
	}
}

// noteChange keeps what an operator has changed. It is not for a body that could have a secret.
func noteChange(ctx context.Context, account string, body any, err error) {
	if v := visitOf(ctx); err == nil {
		var text strings.Builder
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(body) // it came as JSON
		v.about, v.detail = account, strings.TrimSpace(text.String())
	}
}

// recorder notes an answer's status.
type recorder struct {
	http.ResponseWriter
	status int
}

func (w *recorder) WriteHeader(status int) {
	w.status = cmp.Or(w.status, status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.status = cmp.Or(w.status, http.StatusSwitchingProtocols)
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func (w *recorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// receive surrounds every operation: it lets in those who may call it, and records how it went.
func (s *server) receive(hc huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(hc)
	op, v := hc.Operation(), new(visit)
	ctx, measured := s.telemetry.Begin(r, op.OperationID, op.Path)
	defer func() { // also when a broken stream panics
		status, requestID := cmp.Or(w.(*recorder).status, http.StatusOK), w.Header().Get(requestIDHeader)
		measured.End(status, v.owner, requestID)
		s.audit(r, op, v, status, requestID)
	}()
	if accessOf(op) != forAnyone {
		var (
			leave func()
			err   error
		)
		ctx, v.caller, leave, err = s.control.Enter(ctx, credentialOf(r, op))
		defer leave()
		if err == nil {
			v.owner, err = s.authorize(ctx, r, op, v.caller)
		}
		if v.denied = api.ReasonOf(err) == api.ReasonForbidden; err != nil {
			s.writeError(ctx, w, r, err)
			return
		}
	}
	next(huma.WithContext(hc, context.WithValue(ctx, visitKey{}, v)))
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// audit leaves out strangers' requests, and refusals that clients repeat: either could fill the log.
func (s *server) audit(r *http.Request, op *huma.Operation, v *visit, status int, requestID string) {
	changes := op.Method != http.MethodGet && !s.unaudited[op.OperationID]
	if v.owner == "" || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || (!changes && !v.denied && v.owner == v.caller.Account) {
		return
	}
	var targets []string
	for _, match := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		targets = append(targets, control.Redact(r.PathValue(match[1])))
	}
	if op.Method == http.MethodPost && v.made != "" && (len(targets) == 0 || v.made != targets[0]) {
		targets = append(targets, v.made)
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	grave := status < http.StatusBadRequest && changes && op.Tags[0] == accountsSection || v.detail != ""
	s.control.Audit(r.Context(), api.AuditEvent{
		Account: cmp.Or(v.about, v.owner), Actor: v.caller.Account, Key: v.caller.KeyID, Action: op.OperationID,
		Target: strings.ToValidUTF8(fmt.Sprintf("%.256s", strings.Join(targets, " ")), "?"), Detail: v.detail, Status: status, Address: address, RequestID: requestID,
	}, grave)
}
