//go:build linux

// Package e2e tests the mayfly binary from outside, with real VMs. It runs as root
// in a network namespace whose only route leads to test hosts of its own.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const small = "s-1vcpu-256mb"

var (
	// srv serves every test that does not need a server of its own.
	srv      *testbed.Server
	internet *testbed.Internet
	// full is set by `make test-full`; otherwise the slow suites run a slice.
	full = os.Getenv("MAYFLY_TEST_FULL") != ""

	// onCluster is set by `make test-cluster`.
	onCluster = os.Getenv("MAYFLY_TEST_CLUSTER") != ""

	skipped sync.Map // the reason, by test
)

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	if err := testbed.Isolate(); err != nil {
		return err
	}
	if err := takeSlice(); err != nil {
		return err
	}
	if internet, err = testbed.StartInternet(); err != nil {
		return err
	}
	internet.Handle(testbed.EmptyBucketHost, http.HandlerFunc(testbed.EmptyBucket))
	defer func() {
		if startedBackends != nil {
			err = errors.Join(err, startedBackends.Close())
		}
	}()
	if onCluster {
		return runOnCluster(m)
	}
	if srv, err = testbed.NewServer(nil); err != nil {
		return err
	}
	// Close fails if any process, cgroup, mount or file is left, or if the server
	// had a data race.
	defer func() { err = errors.Join(err, srv.Close()) }()
	if err := srv.Start(testbed.NetworkFlags...); err != nil {
		return err
	}
	return runTests(m, srv.Log)
}

// runOnCluster has a replica stand in for the one machine. A second does half of the background work.
func runOnCluster(m *testing.M) (err error) {
	b, err := backends()
	if err != nil {
		return err
	}
	c, err := testbed.NewCluster(b, nil, "--host-range-bits", "24", "--dns-upstream", testbed.ResolverAddress)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	if srv, err = c.AddReplica(); err != nil {
		return err
	}
	h, err := c.NewHostHere("only", nil, "--dns-upstream", testbed.ResolverAddress)
	if err := errors.Join(err, errorOf(c.AddReplica())); err != nil {
		return err
	}
	if err := errors.Join(h.Start(), srv.AwaitReady()); err != nil {
		return err
	}
	return runTests(m, c.Logs)
}

func runTests(m *testing.M, log func() string) error {
	status := m.Run()
	for name, why := range skipped.Range {
		fmt.Printf("SKIPPED %s: %v\n", name, why)
	}
	if status != 0 {
		return fmt.Errorf("tests failed; the server's log:\n%s", log())
	}
	return nil
}

// times is how often to repeat something: in a slice, and in the whole suite.
func times(slice, whole int) int {
	if full {
		return whole
	}
	return slice
}

// skip is repeated at the end of the run.
func skip(t *testing.T, why error) {
	t.Helper()
	skipped.Store(t.Name(), why)
	t.Skip(why)
}

// dataFile skips, loudly, only where no data sets were provided at all.
func dataFile(t *testing.T, name string) string {
	t.Helper()
	path, err := testbed.DataFile(name)
	if err != nil && os.Getenv("MAYFLY_TEST_DATA") == "" {
		skip(t, err)
	}
	check(t, err)
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must returns what a call gave, unless that failed.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T { t.Helper(); check(t, err); return value }
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s: %.1000q lacks %q", what, got, want)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	check(t, testbed.Await(func() error {
		if !holds() {
			return errors.New("still waiting for " + what)
		}
		return nil
	}))
}

// refused returns the server's error, which must have the given reason.
func refused(t *testing.T, err error, reason api.Reason) api.Error {
	t.Helper()
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Reason != reason {
		t.Fatalf("got %v (%s), want a refusal with reason %s", err, api.ReasonOf(err), reason)
	}
	return *refusal
}

// ownServer starts a server for one test, which must leave nothing behind.
func ownServer(t *testing.T, flags ...string) *testbed.Server {
	t.Helper()
	s := idleServer(t)
	check(t, s.Start(flags...))
	return s
}

func idleServer(t *testing.T) *testbed.Server {
	t.Helper()
	if onCluster {
		t.Skip("it has a machine of its own, so the cluster makes no difference to it")
	}
	s, err := testbed.NewServer(srv)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// box is a sandbox that is destroyed when its test ends.
type box struct {
	api.Sandbox
	t      *testing.T
	server *testbed.Server
}

func newBox(t *testing.T) box { t.Helper(); return createOn(t, srv, api.CreateRequest{}) }

func createOn(t *testing.T, s *testbed.Server, request api.CreateRequest) box {
	t.Helper()
	sb, err := s.Client.Create(t.Context(), request)
	check(t, err)
	return box{t: t, server: s}.adopt(sb)
}

// adopt makes a box of another sandbox of the same test and server.
func (b box) adopt(sb api.Sandbox) box {
	if b.Sandbox = sb; b.server == srv { // any other is closed with its test
		b.t.Cleanup(func() {
			_, err := srv.Client.Destroy(context.Background(), sb.ID)
			check(b.t, err)
		})
	}
	return b
}

func script(text string) api.ExecRequest {
	return api.ExecRequest{Cmd: "bash", Args: []string{"-c", text}}
}

func (b box) exec(request api.ExecRequest) api.ExecResult {
	b.t.Helper()
	response, err := b.server.Client.Exec(b.t.Context(), b.ID, request)
	check(b.t, err)
	return response.Result
}

// sh returns the trimmed output of a script that must succeed.
func (b box) sh(text string) string {
	b.t.Helper()
	return b.ok(script(text))
}

func (b box) ok(request api.ExecRequest) string {
	b.t.Helper()
	result := b.exec(request)
	if result.ExitCode != 0 {
		b.t.Fatalf("%s %s: %+v", request.Cmd, request.Args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

func (b box) refresh() api.Sandbox {
	b.t.Helper()
	sb, err := b.server.Client.Get(b.t.Context(), b.ID)
	check(b.t, err)
	return sb
}

func (b box) path(rest string) string { return "/v1/sandboxes/" + b.ID + rest }

// answer is a whole HTTP response.
type answer struct {
	status int
	header http.Header
	body   string
}

// send makes a request as curl would. headers are names and values in turn.
func send(t *testing.T, s *testbed.Server, method, path, body string, headers ...string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	check(t, err)
	return exchange(t, request, append([]string{api.KeyHeader, s.Key, "Content-Type", "application/json"}, headers...))
}

// exchange follows no redirect.
func exchange(t *testing.T, request *http.Request, headers []string) answer {
	t.Helper()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return answer{response.StatusCode, response.Header, string(text)}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.500q", err, text)
	}
	return value
}

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		values = append(values, decode[T](t, line))
	}
	return values
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// watched is a buffer that can be read while it is written.
type watched struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (w *watched) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.buf.Write(p)
}

func (w *watched) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.buf.String()
}

func (w *watched) await(t *testing.T, text string) {
	t.Helper()
	eventually(t, "the output "+text, func() bool { return strings.Contains(w.String(), text) })
}

// running is a streamed command.
type running struct {
	out    watched
	cancel context.CancelFunc
	done   chan struct{}
	exit   api.Exit
	err    error
}

func (b box) start(request api.ExecRequest) *running {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.t.Context())
	command, err := b.server.Client.Start(ctx, b.ID, request)
	check(b.t, err)
	r := &running{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(r.done)
		r.exit, r.err = command.Wait(&r.out, io.Discard)
	}()
	return r
}
