//go:build linux

package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mayfly-vm/mayfly/api"
)

// send makes a request as a client would, but for the headers given, which are names and values in turn.
func (l mcpListener) send(method, body string, headers ...string) answer {
	l.t.Helper()
	request, err := http.NewRequestWithContext(l.t.Context(), method, l.url, strings.NewReader(body))
	check(l.t, err)
	headers = append([]string{"Authorization", "Bearer " + mcpToken, "Content-Type", "application/json", "Accept", "application/json, text/event-stream"}, headers...)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	check(l.t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // a refusal may be followed by a reset
	return answer{response.StatusCode, response.Header, string(text)}
}

func TestMCPGuardsItsPort(t *testing.T) {
	t.Parallel()
	for says, c := range map[string]*cli{
		"MAYFLY_MCP_TOKEN":    newCLI(t, "mcp", "--listen", "0").env("MAYFLY_MCP_TOKEN=short"),
		"a secret of its own": newCLI(t, "mcp", "--listen", "0").env("MAYFLY_MCP_TOKEN=" + srv.Key),
		"--egress @none":      newCLI(t, "mcp", "--lock-egress"),
		"any registry":        newCLI(t, "mcp", "--lock-egress", "--egress", "@none", "--allow-rootfs", "*"),
	} {
		c.run().failed(t, 1, says)
	}

	l := listenMCP(t, "--session-timeout", "3s")
	contains(t, "its address", l.url, "http://127.0.0.1:")
	const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	for header, want := range map[[2]string]int{
		{"Host", "localhost"}:                        http.StatusOK,
		{"Authorization", ""}:                        http.StatusUnauthorized,
		{"Authorization", "Bearer " + srv.Key}:       http.StatusUnauthorized,
		{"Authorization", "Bearer " + mcpToken[:16]}: http.StatusUnauthorized,
		{"Origin", "http://a.test"}:                  http.StatusForbidden,
		{"Origin", "null"}:                           http.StatusForbidden,
		{"Host", "a.test"}:                           http.StatusForbidden,
		{"Mcp-Session-Id", "guess"}:                  http.StatusNotFound,
	} {
		equal(t, header[0]+": "+header[1], l.send(http.MethodPost, hello, header[:]...).status, want)
	}
	equal(t, "a large body", l.send(http.MethodPost, strings.Repeat(" ", 16<<20)+hello).status, http.StatusRequestEntityTooLarge)
	sessionless := l.send(http.MethodPost, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"create_sandbox","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}`,
		"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", "create_sandbox")
	equal(t, "a create with no session", sessionless.status, http.StatusBadRequest)
	contains(t, "its answer", sessionless.body, `"supported":["2025-11-25"`)

	// A client that has vanished, and one that is only quiet, and has been for longer.
	quiet := l.session(false)
	b := l.session(true).create(nil)
	eventually(t, "the session's end", func() bool { return b.direct().refresh().Status == api.StatusDestroyed })
	quiet.call("list_sandboxes", nil)
}

func TestMCPKeepsToTheUsersChoices(t *testing.T) {
	t.Parallel()
	m := overStdio(newCLI(t, "mcp", "--egress", "a.test", "--lock-egress", "--max-sandboxes", "2", "--allow-rootfs", "mine"), "2025-06-18")
	open := []string{api.EgressAll}
	m.refuses("create_sandbox", toolArgs{"egress": open}, "fixed")
	m.refuses("create_sandbox", toolArgs{"egress": []string{}}, "fixed")
	for _, rootfs := range []string{"b.test/secret:1", "anothers-template", "./saved.tar", "*"} {
		m.refuses("create_sandbox", toolArgs{"rootfs": rootfs}, "--allow-rootfs")
	}
	equal(t, "an allowed name reaches the server", strings.Contains(m.refuses("create_sandbox", toolArgs{"rootfs": "mine"}, "mine"), "--allow-rootfs"), false)

	b := m.create(nil)
	_, err := m.try(t.Context(), "set_egress", b.with("egress", open))
	contains(t, "set_egress", errors.Join(err, io.EOF).Error(), "unknown tool")
	m.refuses("fork_sandbox", b.with("egress", open), "egress")
	m.refuses("fork_sandbox", b.with("count", 2), "may have 2")

	// Of calls that race for the last place, one gets it.
	results := make(chan string)
	for range 4 {
		go func() {
			if result, err := m.try(t.Context(), "fork_sandbox", b.with()); err != nil {
				results <- err.Error()
			} else {
				results <- toolText(result)
			}
		}()
	}
	all := <-results + <-results + <-results + <-results
	equal(t, "refusals in "+all, strings.Count(all, "destroy_sandbox"), 3)
	child := mcpBox{m, decode[map[string][]toolArgs](t, m.text("list_sandboxes", nil))["sandboxes"][0]["sandbox_id"].(string)}
	for _, each := range []mcpBox{b, child} {
		contains(t, "the rules", m.text("get_egress", each.with()), `{"egress":["a.test"],"locked":true`)
	}

	// One that has died gives up its place.
	_, err = srv.Client.Destroy(t.Context(), child.id)
	check(t, err)
	m.refuses("run_command", child.with("command", "true"), "destroyed", "create another")
	m.refuses("create_sandbox", toolArgs{"shape": "huge"}, "unknown shape")

	check(t, m.server.Process.Signal(os.Interrupt))
	_ = m.server.Process.Signal(syscall.SIGTERM) // unless it has already gone
	equal(t, "the server's end", m.server.wait(), outcome{})
	b.isDestroyed()
}

func TestMCPCleansUpACreateInFlight(t *testing.T) {
	t.Parallel()
	// Between the two is a proxy that holds back the answer to each create.
	made, release := make(chan string), make(chan struct{})
	target, err := url.Parse(srv.URL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Request.URL.Path != "/v1/sandboxes" {
			return nil
		}
		body, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		select {
		case made <- string(body):
			select {
			case <-release:
			case <-t.Context().Done():
			}
		case <-t.Context().Done():
		}
		return err
	}
	between := httptest.NewServer(proxy)
	t.Cleanup(between.Close)
	m := overStdio(newCLI(t, "mcp").env("MAYFLY_URL="+between.URL), "")
	begin := func(ctx context.Context) mcpBox {
		go func() { _, _ = m.try(ctx, "create_sandbox", nil) }()
		return mcpBox{m, decode[api.Envelope[api.Sandbox]](t, <-made).Data.ID}
	}
	const toNotice = time.Second // and for it not to exit

	if full {
		ctx, cancel := context.WithCancel(t.Context())
		cancelled := begin(ctx)
		cancel()
		time.Sleep(toNotice)
		release <- struct{}{}
		eventually(t, "the end of a cancelled create", func() bool { return cancelled.direct().refresh().Status == api.StatusDestroyed })
	}
	b := begin(t.Context())
	check(t, m.stdin.Close())
	time.Sleep(toNotice)
	close(release)
	equal(t, "the server's end", m.server.wait(), outcome{})
	b.isDestroyed()
}

func TestMCPStartsTheLocalDaemon(t *testing.T) {
	t.Parallel()
	s := idleServer(t)
	stop := func() string { return newCLI(t, "stop").local(s).run().ok(t) }
	defer stop()
	m := overStdio(newCLI(t, "mcp").local(s), "")
	defer func() { check(t, m.stdin.Close()); m.server.wait().ok(t) }()
	m.tools()
	contains(t, "after only a list of tools", stop(), "no daemon")
	for range times(1, 2) { // as after an idle exit
		m.refuses("create_sandbox", toolArgs{"shape": "huge"}, "unknown shape")
		equal(t, "no daemon was started", strings.Contains(stop(), "no daemon"), false)
	}
	if !full {
		return
	}
	m.refuses("create_sandbox", toolArgs{"shape": "s-2vcpu-2gb", "timeout_seconds": 1}, "booting", "same call again")
	contains(t, "progress", m.progress.String(), "first use: booting base")
	b := m.create(toolArgs{"shape": "s-2vcpu-2gb", "timeout_seconds": 600})
	contains(t, "a stop", stop(), "left running: 1")
	equal(t, "after it", b.run("nproc").Stdout, "2\n")
}

func TestMCPLeases(t *testing.T) {
	t.Parallel()
	m := overStdio(newCLI(t, "mcp"), "")
	b := m.create(nil).direct()
	first := b.adopt(b.refresh()).ExpiresAt
	if full { // it takes a minute
		eventually(t, "a renewal", func() bool { return b.refresh().ExpiresAt.After(first.Time) })
	}
	check(t, m.server.Process.Kill())
	m.server.wait()
	equal(t, "it expires by itself", time.Until(b.refresh().ExpiresAt.Time) <= 10*time.Minute, true)
}
