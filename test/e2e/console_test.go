//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/console"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// browse makes one request of the console, as a browser that has a session would.
func browse(t *testing.T, s *testbed.Server, session, method, path, form string, headers ...string) answer {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, s.URL+console.Path+path, strings.NewReader(form)))(t)
	return exchange(t, request, append([]string{"Cookie", "mayfly_session=" + session, "Content-Type", "application/x-www-form-urlencoded"}, headers...))
}

// signIn returns a session for the server's key.
func signIn(t *testing.T, s *testbed.Server) string {
	t.Helper()
	return must(http.ParseSetCookie(browse(t, s, "", "POST", "sign-in", "key="+s.Key).header.Get("Set-Cookie")))(t).Value
}

// markup would show itself if a page took it for HTML, in text or in an attribute.
const markup = `"'><img src=x onerror=alert(1) class=injected><b class=injected>`

// With MAYFLY_TEST_PICTURES set to a directory, it leaves a picture of each page there.
func TestTheConsoleInChromium(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), clientServer(t)
	configure(t, s, api.SettingsEdit{Billing: new(true)})
	_, empty := newAccount(t, s, api.AccountRequest{ID: "bob"})
	_, ann := newAccount(t, s, api.AccountRequest{ID: "ann", Quotas: api.Quotas{api.QuotaSandboxes: 10}})
	b := createOn(t, ann, api.CreateRequest{Name: "first", Labels: map[string]string{"=cmd|": "a", "note": markup}, Egress: []string{"a.test"}})
	b.exec(api.ExecRequest{Cmd: "echo", Args: []string{markup}})
	b.exec(script("exit 3"))
	must(ann.Client.Upload(ctx, b.ID, "/root/"+markup, strings.NewReader("a"), client.CreateOptions{}))(t)
	build(t, ann, api.TemplateRequest{Name: "broken", Dockerfile: "FROM a.test/none:1\nRUN echo " + markup})
	must(s.Client.TopUp(ctx, "ann", api.TopUp{Amount: api.Credit, Note: "=" + markup}))(t)
	runSDK(t, s, "console.mjs", "ANN_KEY="+ann.Key, "BOB_KEY="+empty.Key, "MARKUP="+markup, "PICTURES="+os.Getenv("MAYFLY_TEST_PICTURES"))
	equal(t, "what the buttons did", history(t, s, b.ID), "creating,running,pausing,paused,resuming,running,destroying,destroyed")
}

func TestTheConsoleRefusesOtherSites(t *testing.T) {
	t.Parallel()
	_, ann := newAccount(t, srv, api.AccountRequest{ID: "ann"})
	session := signIn(t, ann)
	for _, pattern := range append(console.Routes(), "POST sign-in", "POST sign-out") {
		path, changes := strings.CutPrefix(pattern, "POST ")
		if !changes {
			continue
		}
		for _, headers := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://a.test"}, {"Origin", "null"}} {
			got := browse(t, srv, session, "POST", strings.NewReplacer("{", "", "}", "").Replace(path), "name=a&key="+ann.Key, headers...)
			equal(t, fmt.Sprint(pattern, headers), got.status, http.StatusForbidden)
		}
	}
	equal(t, "keys", len(must(ann.Client.Keys(t.Context()))(t)), 1)
	equal(t, "the API with the cookie", send(t, srv, "GET", "/v1/account", "", api.KeyHeader, "", "Cookie", "mayfly_session="+session).status, http.StatusUnauthorized)
	for _, next := range []string{"//a.test/console/", "http://a.test/console/", "/console/../v1/keys", `/\a.test/../console/`, "///a.test/../console/", "//x//y//a.test/../../console/"} {
		to := browse(t, srv, "", "POST", "sign-in", "key="+ann.Key+"&next="+next).header.Get("Location")
		equal(t, "where "+next+" leads", to, console.Path)
	}
}
