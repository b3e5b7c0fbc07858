package mcp

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// Path is where ServeHTTP answers.
const Path = "/mcp"

const (
	sessionHeader = "Mcp-Session-Id"
	headerTimeout = 30 * time.Second
	idleConnLife  = 2 * time.Minute
)

// ServeHTTP serves streamable HTTP to those who have the token, until ctx ends, and then
// destroys the sandboxes of every session.
func ServeHTTP(ctx context.Context, options Options, listener net.Listener, token string) error {
	s := newServer(options)
	// The handler is stateful, so it declines the protocol versions that have no sessions, and names
	// those that do. Without one, nothing would say whose a sandbox is, or that its client has gone.
	// It also refuses a Host that is not loopback's on a connection that is, against DNS rebinding.
	protocol := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.protocol },
		&sdk.StreamableHTTPOptions{MaxRequestBodyBytes: maxMessageBytes})
	web := &http.Server{Handler: guard(token, s.trackSessions(protocol)), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleConnLife}
	defer web.Close()
	defer s.close()
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func guard(token string, next http.Handler) http.Handler {
	want := sha256.Sum256([]byte(token))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		switch {
		case len(r.Header.Values("Origin")) > 0:
			http.Error(w, "web pages may not use this server; send no Origin header", http.StatusForbidden)
		case r.URL.Path != Path:
			http.Error(w, "MCP is served at "+Path, http.StatusNotFound)
		case !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) != 1:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "send this server's MAYFLY_MCP_TOKEN as `Authorization: Bearer TOKEN`", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// trackSessions ends sessions in the SDK's place. Its DELETE would wait for the commands in
// progress, and its timeout takes a client that only listens for one that has gone.
func (s *server) trackSessions(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(sessionHeader)
		s.mu.Lock()
		own, count := s.sessions[id], len(s.sessions)
		s.mu.Unlock()
		switch {
		case id == "" && count >= maxSessions:
			http.Error(w, fmt.Sprintf("there are already %d sessions; end one with DELETE", maxSessions), http.StatusServiceUnavailable)
		case id == "":
			next.ServeHTTP(w, r)
		case own == nil || own.ctx.Err() != nil:
			http.Error(w, errSessionEnded.Error()+"; start another", http.StatusNotFound)
		case r.Method == http.MethodDelete:
			own.end()
			w.WriteHeader(http.StatusNoContent)
		default:
			own.idle.add(1)
			defer own.idle.add(-1)
			next.ServeHTTP(w, r)
		}
	})
}

// idleTimer fires once it has had no holder for its period.
type idleTimer struct {
	period time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	holders int
}

func newIdleTimer(period time.Duration, fire func()) *idleTimer {
	return &idleTimer{period: period, timer: time.AfterFunc(period, fire)}
}

func (t *idleTimer) add(holders int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holders += holders; t.holders == 0 {
		t.timer.Reset(t.period)
	} else {
		t.timer.Stop()
	}
}

// stop holds it for good.
func (t *idleTimer) stop() { t.add(1) }
