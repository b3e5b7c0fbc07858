//go:build linux

package e2e

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mayfly-vm/mayfly/api"
)

const mcpToken = "a-token-for-the-tests"

// toolArgs are a tool's arguments.
type toolArgs = map[string]any

// mcpClient is the official client, in a session with `mayfly mcp`.
type mcpClient struct {
	*mcp.ClientSession
	t        *testing.T
	server   *cli
	stdin    io.Closer // on stdio
	called   sync.Map  // the tools that have succeeded
	progress watched
}

func (m *mcpClient) connect(transport mcp.Transport, version string) *mcpClient {
	m.t.Helper()
	var err error
	m.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "e2e"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			_, _ = io.WriteString(&m.progress, r.Params.Message+"\n")
		},
	}).Connect(m.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		m.t.Fatalf("%v; the server said: %s", err, m.server.stderr.String())
	}
	m.t.Cleanup(func() { _ = m.Close() })
	return m
}

// startMCP has the end of a test stop the server gently, and fail unless it then exits as it should.
func startMCP(c *cli) *cli {
	c.Cancel = func() error { return c.Process.Signal(syscall.SIGTERM) }
	c.t.Cleanup(func() {
		if c.Process != nil && c.ProcessState == nil {
			c.wait().ok(c.t)
		}
	})
	return c.start()
}

// overStdio speaks the newest protocol if version is empty. The client fails on any line that is not the protocol's.
func overStdio(c *cli, version string) *mcpClient {
	c.t.Helper()
	stdin, toServer := pipe(c.t)
	fromServer, stdout := pipe(c.t)
	c.Stdin, c.Stdout = stdin, stdout
	m := &mcpClient{t: c.t, server: startMCP(c), stdin: toServer}
	check(c.t, stdout.Close())
	return m.connect(&mcp.IOTransport{Reader: fromServer, Writer: toServer}, version)
}

// mcpListener is `mayfly mcp --listen`.
type mcpListener struct {
	*cli
	url string
}

func listenMCP(t *testing.T, flags ...string) mcpListener {
	t.Helper()
	c := startMCP(newCLI(t, append([]string{"mcp", "--listen", "0"}, flags...)...).env("MAYFLY_MCP_TOKEN=" + mcpToken))
	c.stderr.await(t, "/mcp\n")
	return mcpListener{c, regexp.MustCompile(`http://\S+`).FindString(c.stderr.String())}
}

type withMCPToken struct{}

func (withMCPToken) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+mcpToken)
	return http.DefaultTransport.RoundTrip(r)
}

// session keeps a stream open, as most clients do, unless it is silent.
func (l mcpListener) session(silent bool) *mcpClient {
	l.t.Helper()
	return (&mcpClient{t: l.t, server: l.cli}).connect(&mcp.StreamableClientTransport{
		Endpoint: l.url, HTTPClient: &http.Client{Transport: withMCPToken{}}, DisableStandaloneSSE: silent, MaxRetries: -1,
	}, "")
}

func (m *mcpClient) try(ctx context.Context, name string, args toolArgs) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParams{Name: name, Arguments: args}
	params.SetProgressToken(name)
	return m.CallTool(ctx, params)
}

func toolText(result *mcp.CallToolResult) string {
	var texts []string
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "|")
}

// call returns the result of a tool that must succeed.
func (m *mcpClient) call(name string, args toolArgs) *mcp.CallToolResult {
	m.t.Helper()
	result, err := m.try(m.t.Context(), name, args)
	if check(m.t, err); result.IsError {
		m.t.Fatalf("%s: %s", name, toolText(result))
	}
	if result.StructuredContent != nil {
		equal(m.t, name+" as text", encode(decode[any](m.t, toolText(result))), encode(result.StructuredContent))
	}
	m.called.Store(name, true)
	return result
}

func (m *mcpClient) text(name string, args toolArgs) string {
	m.t.Helper()
	return toolText(m.call(name, args))
}

// refuses wants an error that the model is shown, and not one of the protocol.
func (m *mcpClient) refuses(name string, args toolArgs, says ...string) string {
	m.t.Helper()
	result, err := m.try(m.t.Context(), name, args)
	check(m.t, err)
	equal(m.t, name+" is an error", result.IsError, true)
	contains(m.t, name, toolText(result), says...)
	return toolText(result)
}

// mcpBox is a sandbox of a session's.
type mcpBox struct {
	*mcpClient
	id string
}

func (m *mcpClient) create(args toolArgs) mcpBox {
	m.t.Helper()
	return mcpBox{m, decode[toolArgs](m.t, m.text("create_sandbox", args))["sandbox_id"].(string)}
}

func (b mcpBox) fork() mcpBox {
	b.t.Helper()
	return mcpBox{b.mcpClient, decode[map[string][]string](b.t, b.text("fork_sandbox", b.with()))["sandbox_ids"][0]}
}

// with makes arguments for this sandbox, from names and values in turn.
func (b mcpBox) with(pairs ...any) toolArgs {
	args := toolArgs{"sandbox_id": b.id}
	for i := 0; i < len(pairs); i += 2 {
		args[pairs[i].(string)] = pairs[i+1]
	}
	return args
}

type mcpOutcome struct {
	Stdout, Stderr, Note string
	Running              bool
	Omitted              int    `json:"omitted_bytes"`
	ProcessID            string `json:"process_id"`
}

func (b mcpBox) run(command string, pairs ...any) mcpOutcome {
	b.t.Helper()
	return decode[mcpOutcome](b.t, b.text("run_command", b.with(append(pairs, "command", command)...)))
}

// direct reaches the sandbox through the API.
func (b mcpBox) direct() box { return box{Sandbox: api.Sandbox{ID: b.id}, t: b.t, server: srv} }

// busy returns once a command is in progress that will not end by itself.
func (b mcpBox) busy(ctx context.Context) {
	b.t.Helper()
	go func() {
		_, _ = b.try(ctx, "run_command", b.with("command", "echo $$ >/tmp/busy; exec sleep 999", "timeout_seconds", 999))
	}()
	b.direct().sh("until [ -s /tmp/busy ]; do sleep 0.1; done")
}

func (b mcpBox) isDestroyed() {
	b.t.Helper()
	equal(b.t, "the sandbox's status", b.direct().refresh().Status, api.StatusDestroyed)
}
