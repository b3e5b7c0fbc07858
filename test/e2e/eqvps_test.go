//go:build linux

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/dirs"
	"github.com/mayfly-vm/mayfly/internal/eqvps"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

func TestEQVPSPackage(t *testing.T) {
	t.Parallel()
	s, python := clientServer(t), tool("python/bin/python")
	equal(t, "the harness", runClient(t, s, "test/sdk/eqvps", python, "-B", "harness.py"), "passed: [0, 3]\n")
	t.Log(runClient(t, s, "test/sdk/eqvps", python, "-B", "-m", "pytest", "-q", "-rs", "--disable-plugin-autoload", "-p", "no:cacheprovider"))
	leftNothing(t, s)
}

// Not even on the local socket, where Mayfly's own routes need none.
func TestEQVPSNeedsAKey(t *testing.T) {
	local := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return fsutil.DialUnix(ctx, dirs.Socket(srv.DataDir()))
	}}}
	defer local.CloseIdleConnections()
	b := newBox(t)
	for _, route := range eqvps.Routes() {
		url := srv.URL + strings.NewReplacer("{id}", b.ID, "{task}", "none").Replace(route.Pattern)
		for _, by := range []*http.Client{http.DefaultClient, local} {
			for _, authorization := range []string{"", "Bearer", "Bearer \u00a0", "Bearer wrong", "Basic " + srv.Key} {
				request, err := http.NewRequestWithContext(t.Context(), route.Method, url, nil)
				check(t, err)
				request.Header.Set("Authorization", authorization)
				response, err := by.Do(request)
				check(t, err)
				check(t, response.Body.Close())
				want, what := http.StatusUnauthorized, fmt.Sprintf("%s %s with %.12q", route.Method, route.Pattern, authorization)
				if route.Pattern == "/eqvps/sandboxes/tariffs" {
					want = http.StatusOK
				}
				equal(t, what, response.StatusCode, want)
				contains(t, what, response.Header.Get("X-Request-Id")+response.Header.Get("X-Content-Type-Options"), "req_", "nosniff")
			}
		}
	}

	// What the package never sends.
	at := "/eqvps/sandboxes/" + b.ID
	for _, c := range []struct{ method, path, body, want string }{
		{"POST", at + "/exec", `{"command":`, `422 {"error":"validation_error"`},
		{"POST", at + "/exec", `["true"]`, "the body has the wrong type"},
		{"POST", at + "/exec", `{"command":"true"} {}`, "goes on after"},
		{"POST", at + "/exec", `{"command":"true","background":true}`, `unknown field \"background\"`},
		{"POST", at + "/exec", `{"command":"true","argv":["true"]}`, "either command"},
		{"POST", at + "/run", `null`, "code is missing"},
		{"PUT", at + "/files", `{"path":"/a"}`, "either content"},
		{"PUT", at + "/files", `{"path":"/a","content_base64":"!"}`, "standard base64"},
		{"PUT", at + "/files", `{"path":"/a","content":"é"}`, `200 {"path":"/a","size":2}`},
		{"GET", at + "/tasks/none?stdout_offset=-1", "", "stdout_offset must be"},
		{"PUT", "/eqvps/sandboxes/budget", "{}", `404 {"error":"route_not_found"`},
	} {
		got := send(t, srv, c.method, c.path, c.body, "Authorization", "bearer "+srv.Key)
		contains(t, c.path+" "+c.body, fmt.Sprint(got.status, " ", got.body), c.want)
	}
}

func TestEQVPSTasksOutlastTheServer(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-max", "0")
	ask := func(method, path, body string) map[string]any {
		got := send(t, s, method, "/eqvps/sandboxes"+path, body, "Authorization", "Bearer "+s.Key)
		equal(t, got.body, got.status, http.StatusOK)
		return decode[map[string]any](t, got.body)
	}
	id := ask("POST", "", `{"idle_timeout":600}`)["id"].(string)
	b := box{api.Sandbox{ID: strings.Replace(id, "_", "-", 1)}, t, s}
	started := ask("POST", "/"+id+"/exec", `{"async":true,"argv":["sh","-c","mkfifo /go; echo é; cat /go"]}`)
	task := fmt.Sprintf("/%s/tasks/%s", id, started["task_id"])
	eventually(t, "its first line", func() bool { return ask("GET", task, "")["stdout"] == "é\n" })

	s.Kill()
	check(t, s.Start("--pool-max", "0"))
	equal(t, "the idle limit while it runs", b.refresh().DestroyAfterIdleSeconds, 0)
	b.sh("echo two >/go")
	var last map[string]any
	eventually(t, "its end", func() bool {
		last = ask("GET", task+"?stdout_offset=3", "")
		return last["done"] == true
	})
	equal(t, "the rest", fmt.Sprintf("%v %q %v", last["state"], last["stdout"], last["stdout_next_offset"]), `done "two\n" 7`)
	equal(t, "the idle limit after it", b.refresh().DestroyAfterIdleSeconds, 600)
	ask("DELETE", "/"+id, "")
	leftNothing(t, s)
}

// The EQVPS suite sees such a timeout run out.
func TestTimeoutSeconds(t *testing.T) {
	for _, bad := range []api.CreateRequest{
		{TimeoutSeconds: -1}, {TimeoutSeconds: api.MaxTimeoutSeconds + 1}, {TimeoutSeconds: 600, Lifetime: api.Lifetime{TimeoutMinutes: 10}},
	} {
		_, err := srv.Client.Create(t.Context(), bad)
		contains(t, "refusal", refused(t, err, api.ReasonInvalid).Message, "timeout_seconds")
	}
	b := createOn(t, srv, api.CreateRequest{TimeoutSeconds: api.MaxTimeoutSeconds - 1, Lifetime: api.Lifetime{SigtermBeforeExpiry: true}})
	equal(t, "its life", b.ExpiresAt.Sub(b.CreatedAt.Time), 720*time.Hour-time.Second)
	edited, err := srv.Client.Edit(t.Context(), b.ID, api.EditRequest{Labels: map[string]string{"a": "b"}})
	check(t, err)
	equal(t, "after an edit of something else", *edited.ExpiresAt, *b.ExpiresAt)

	b.pause()
	fork := func(minutes *int) box { return b.fork(api.ForkRequest{StartPaused: true, TimeoutMinutes: minutes})[0] }
	heir, timed, lasting := fork(nil), fork(new(5)), fork(new(0))
	equal(t, "a fork's expiry", *heir.ExpiresAt, *b.ExpiresAt)
	equal(t, "its warning", heir.SigtermBeforeExpiry, true)
	equal(t, "that of one with minutes", timed.ExpiresAt.Sub(timed.CreatedAt.Time), 5*time.Minute)
	equal(t, "that of one with none", lasting.ExpiresAt, nil)
	edited, err = srv.Client.Edit(t.Context(), timed.ID, api.EditRequest{TimeoutSeconds: 7 * 86400})
	check(t, err)
	equal(t, "an edit in seconds", fmt.Sprint(time.Until(edited.ExpiresAt.Time).Round(time.Hour), edited.TimeoutMinutes), "168h0m0s 0")
	brief := b.fork(api.ForkRequest{StartPaused: true, TimeoutSeconds: 7200})[0]
	equal(t, "a fork in seconds", time.Until(brief.ExpiresAt.Time).Round(time.Hour), 2*time.Hour)
	_, err = srv.Client.Edit(t.Context(), b.ID, api.EditRequest{TimeoutSeconds: -1})
	refused(t, err, api.ReasonInvalid)
	edited, err = srv.Client.Edit(t.Context(), b.ID, api.EditRequest{DisableTimeout: true})
	check(t, err)
	equal(t, "once disabled", edited.ExpiresAt, nil)
}
