//go:build linux

package eqvps

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// These stand in for Mayfly only where a real server cannot be made to fail on cue.

func ask(ctx context.Context, mayfly http.HandlerFunc, method, path, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(ctx, method, prefix+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer the-key")
	Mount(mayfly, slog.New(slog.DiscardHandler)).ServeHTTP(w, r)
	return w
}

func succeed(w http.ResponseWriter, data any) {
	writeJSON(w, http.StatusOK, api.Envelope[any]{Status: "success", Data: data})
}

func fail(w http.ResponseWriter, reason api.Reason) {
	writeJSON(w, reason.HTTPStatus(), api.ErrorEnvelope{Reason: reason, Message: "on cue"})
}

func TestOnlyTheKeyIsPassedOn(t *testing.T) {
	type owner struct{}
	var seen string
	ask(context.WithValue(t.Context(), owner{}, "admin"), func(w http.ResponseWriter, r *http.Request) {
		seen = fmt.Sprint(r.Header.Get(api.KeyHeader), " ", r.Context().Value(owner{}))
		fail(w, api.ReasonUnauthorized)
	}, "GET", "/sandboxes", "")
	if seen != "the-key <nil>" {
		t.Errorf("Mayfly saw %q", seen)
	}
}

func TestATaskThatHasStartedIsNotRetried(t *testing.T) {
	for _, reason := range []api.Reason{api.ReasonBusy, api.ReasonNoCapacity} {
		for _, late := range []bool{false, true} {
			started := false
			w := ask(t.Context(), func(w http.ResponseWriter, r *http.Request) {
				if spawn := r.Method == "POST"; started || (spawn && !late) {
					fail(w, reason)
				} else if started = spawn; r.URL.Path == "/v1/sandboxes/sb-1" {
					succeed(w, api.Sandbox{ID: "sb-1", Status: api.StatusRunning, Labels: map[string]string{idleLabel: "300"}})
				} else {
					succeed(w, struct{}{})
				}
			}, "POST", "/sandboxes/sb_1/exec", `{"command":"true","async":true}`)
			want := map[bool]string{false: fmt.Sprint(reason.HTTPStatus(), " 1"), true: "500 "}[late]
			if got := fmt.Sprint(w.Code, " ", w.Header().Get("Retry-After")); got != want || started != late {
				t.Errorf("%s, started %v: got %s, %s", reason, started, got, w.Body)
			}
		}
	}
}

func TestALongBuildIsAnsweredBeforeThePackageGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		w := ask(t.Context(), func(w http.ResponseWriter, r *http.Request) {
			if r.Method == "GET" {
				fail(w, api.ReasonNotFound)
				return
			}
			time.Sleep(time.Second)
			fail(w, api.ReasonPreparing)
		}, "POST", "/sandboxes", "")
		if got := w.Body.String(); w.Code != 503 || got != `{"error":"capacity","message":"on cue","retry_after":1}`+"\n" || time.Since(began) > time.Minute {
			t.Errorf("%d %s after %v", w.Code, got, time.Since(began))
		}
	})
}

func TestABrokenDownloadIsNoSuccess(t *testing.T) {
	for _, fault := range []any{http.ErrAbortHandler, "a bug"} {
		w := ask(t.Context(), func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "/files") {
				succeed(w, api.Sandbox{ID: "sb-1", Status: api.StatusRunning})
				return
			}
			_, _ = w.Write([]byte("half"))
			panic(fault)
		}, "GET", "/sandboxes/sb_1/files?path=/a", "")
		if w.Code != http.StatusBadGateway {
			t.Errorf("%v: got %d %s", fault, w.Code, w.Body)
		}
	}
}

func TestHangingUpReachesMayfly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var cause error
		ask(ctx, func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
			cause = context.Cause(r.Context())
		}, "GET", "/sandboxes", "")
		if !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("got %v", cause)
		}
	})
}
