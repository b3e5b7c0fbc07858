//go:build linux

package e2e

import (
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/console"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

// collector takes traces as an OTLP collector does.
type collector struct {
	mu    sync.Mutex
	raw   []byte
	spans []*tracepb.Span
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var data tracepb.TracesData
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path != "/v1/traces" || r.Header.Get("Content-Type") != "application/x-protobuf" || proto.Unmarshal(body, &data) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.raw = append(c.raw, body...)
	for _, resource := range data.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

// storedTexts returns the files of a data directory, but for guests' memory and disks.
func storedTexts(t *testing.T, s *testbed.Server) map[string]string {
	texts := map[string]string{}
	check(t, filepath.WalkDir(s.DataDir(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if top := filepath.Dir(path) == s.DataDir(); top && err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
		if entry.Name() == "assets" {
			return filepath.SkipDir
		}
		if err == nil && info.Mode().IsRegular() && info.Size() < 64<<20 && entry.Name() != "admin.key" {
			text, _ := os.ReadFile(path)
			texts[strings.TrimPrefix(path, s.DataDir())] = string(text)
		}
		return nil
	}))
	return texts
}

func TestSecretsAreInNoRecordLogTraceOrReply(t *testing.T) {
	t.Parallel()
	const secret, oneOff, traceID = "hunter2-9f8e7d6c5b4a", "swordfish-1a2b3c4d", "0af7651916cd43dd8448eb211c80319c"
	ctx, traces := t.Context(), new(collector)
	endpoint := httptest.NewServer(traces)
	defer endpoint.Close()
	s := clientServer(t, "--otlp-endpoint", endpoint.URL, "--metrics-listen", "127.0.0.1:0")
	created := send(t, s, "POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb","envs":{"TOKEN":"`+secret+`"}}`, "traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
	b := box{decode[api.Envelope[api.Sandbox]](t, created.body).Data, t, s}
	equal(t, "in the guest", b.sh("echo $TOKEN"), secret)
	equal(t, "it is stored, sealed", query(t, s, `SELECT length(env_sealed) > 0 FROM sandboxes WHERE id = $1`, b.ID), "1")

	// A careless caller puts it in everything that the timeline records.
	b.ok(api.ExecRequest{Cmd: "echo", Args: []string{"Bearer " + secret, oneOff}, Env: map[string]string{"ONCE": oneOff}})
	b.exec(api.ExecRequest{Cmd: secret})
	process := b.spawn(api.ProcessRequest{Cmd: "true", Env: map[string]string{"ONCE": oneOff}})
	must(s.Client.WaitProcess(ctx, b.ID, process.id, false))(t)
	must(s.Client.Upload(ctx, b.ID, "/root/"+secret, strings.NewReader(secret), client.CreateOptions{}))(t)
	key, token, session := must(s.Client.CreateKey(ctx, "a"))(t), must(s.Client.CreateToken(ctx, b.ID))(t).Token, signIn(t, s)
	fork := b.fork(api.ForkRequest{Envs: map[string]string{"OTHER": oneOff}})[0]

	said := map[string]string{"create": created.body}
	for _, envs := range []string{`{"1":"%s"}`, `{"A=%s":""}`, `{"A":["%s"]}`, `{"A":"%s\u0000"}`, `"%s"`, `{"A":"%s"`} {
		got := send(t, s, "POST", "/v1/sandboxes", `{"shape":"s-1vcpu-1gb","envs":`+fmt.Sprintf(envs, secret)+`}`)
		equal(t, "status", got.status, http.StatusBadRequest)
		said[envs] = got.body
	}
	must(s.Client.CreateDisk(ctx, emptyDisk("data", secret)))(t)
	said["an attach"] = encode(b.attach("/data"))
	for _, keys := range []string{`"%s"`, `{"access_key":"%s"}`, `{"access_key":"a","secret_key":["%s"]}`, `{"access_key":"a","secret_key":"%s "}`, `{"access_key":"wrong","secret_key":"%s"}`} {
		got := send(t, s, "PATCH", "/v1/disks/data", `{"credentials":`+fmt.Sprintf(keys, secret)+`}`)
		equal(t, "status", got.status, http.StatusBadRequest)
		said["credentials "+keys] = got.body
	}
	names := replacer(map[string]string{"disk": "data", "id": b.ID, "sandbox": b.ID, "process_id": process.id, "task": process.id, "account": api.AdminAccount})
	for _, r := range routeTable(t) {
		if r.method == "GET" {
			said[r.String()] = send(t, s, "GET", names.Replace(r.path), "", "Authorization", "Bearer "+s.Key).body
		}
	}
	for _, pattern := range console.Routes() {
		if path, isPage := strings.CutPrefix(names.Replace(pattern), "GET "); isPage {
			said["the console's "+pattern] = browse(t, s, session, "GET", path, "").body
		}
	}
	contains(t, "the timeline", said["GET /v1/sandboxes/{id}/timeline"], `echo 'Bearer ***' ***`, "/root/***")
	contains(t, "Prometheus's", said["GET /metrics"], `mayfly_sandboxes{status="running"} 2`, `mayfly_requests_total{operation="create-sandbox",status="400"} 6`)
	keyless := regexp.MustCompile(`with no key" url=(\S+)`).FindStringSubmatch(s.Log())[1]
	contains(t, "with no key", visit(t, keyless).body, `mayfly_request_duration_seconds_count{operation="fork-sandbox"} 1`)
	equal(t, "the API at that address", visit(t, strings.Replace(keyless, "/metrics", "/v1/sandboxes", 1)).status, http.StatusNotFound)

	b.destroy()
	fork.destroy()
	must(s.Client.Audit(ctx, client.Part{}))(t) // by which all is written
	maps.Copy(said, storedTexts(t, s))
	check(t, s.Stop()) // which sends the last spans
	said["the log"], said["the traces"] = s.Log(), string(traces.raw)
	contains(t, "the database", said["/mayfly.db"]+said["/mayfly.db-wal"], "Bearer ***")
	for where, text := range said {
		for _, one := range []string{secret, oneOff, s.Key, key.Secret, token, session} {
			if strings.Contains(text, one) {
				t.Errorf("%s has %s", where, one)
			}
		}
	}
	var inTrace []string
	for _, span := range traces.spans {
		if hex.EncodeToString(span.TraceId) == traceID {
			inTrace = append(inTrace, span.Name)
		}
	}
	contains(t, "the caller's trace", strings.Join(inTrace, ", "), "POST /v1/sandboxes", "host start")
}
