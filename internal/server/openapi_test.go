//go:build linux

package server

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http/httptest"
	"os"
	"testing"

	"go.opentelemetry.io/otel/trace/noop"

	"github.com/mayfly-vm/mayfly/internal/telemetry"
)

var update = flag.Bool("update", false, "rewrite api/openapi.json")

func fetch(path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	New(nil, nil, telemetry.New(nil, noop.NewTracerProvider()), nil).ServeHTTP(answer, httptest.NewRequest("GET", path, nil))
	return answer
}

// The SDKs' types are generated from that file.
func TestTheOpenAPIFileIsTheServers(t *testing.T) {
	const path = "../../api/openapi.json"
	var served bytes.Buffer
	if err := json.Indent(&served, fetch("/openapi.json").Body.Bytes(), "", " "); err != nil {
		t.Fatal(err)
	}
	if served.WriteByte('\n'); *update {
		if err := os.WriteFile(path, served.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if kept, err := os.ReadFile(path); err != nil || !bytes.Equal(kept, served.Bytes()) {
		t.Fatalf("%s is not what the server describes (%v); run make generate-api", path, err)
	}
}
