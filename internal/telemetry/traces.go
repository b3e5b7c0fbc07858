package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/mayfly-vm/mayfly/internal/version"
)

const (
	exportTimeout = 10 * time.Second
	// lastExportTimeout keeps a collector that is down from holding up a restart.
	lastExportTimeout = 3 * time.Second
)

// Traces returns a provider that sends to the OTLP/HTTP collector at endpoint, or else at the one
// that OpenTelemetry's environment variables name. With neither, it records nothing.
func Traces(ctx context.Context, endpoint string, log *slog.Logger) (_ trace.TracerProvider, stop func(), _ error) {
	target := os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
	if base := cmp.Or(endpoint, os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")); endpoint != "" || (target == "" && base != "") {
		target = strings.TrimSuffix(strings.TrimSuffix(base, "/"), "/v1/traces") + "/v1/traces"
	}
	if target == "" {
		return noop.NewTracerProvider(), func() {}, nil
	}
	if u, err := url.Parse(target); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return nil, nil, errors.New("--otlp-endpoint, or OTEL_EXPORTER_OTLP_ENDPOINT, must be a collector's URL for OTLP over HTTP, such as http://localhost:4318")
	}
	header, err := parseHeaders(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS"), os.Getenv("OTEL_EXPORTER_OTLP_HEADERS")))
	if err != nil {
		return nil, nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("cannot send traces", "error", err) }))
	exporter, err := otlptrace.New(ctx, collector{target, header})
	if err != nil {
		return nil, nil, err
	}
	service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "mayfly"), attribute.String("service.version", version.Version)), resource.WithFromEnv())
	if err != nil {
		return nil, nil, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	return provider, func() {
		ctx, cancel := context.WithTimeout(context.Background(), lastExportTimeout)
		defer cancel()
		_ = provider.Shutdown(ctx) // a failure has gone to the error handler
	}, nil
}

// parseHeaders reads name=value pairs, between commas, whose values are URL-encoded.
func parseHeaders(text string) (http.Header, error) {
	header := http.Header{"Content-Type": {"application/x-protobuf"}}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		name, encoded, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if name = strings.TrimSpace(name); !found || name == "" || err != nil {
			return nil, errors.New("OTEL_EXPORTER_OTLP_HEADERS must be name=value pairs, with commas between them and the values URL-encoded")
		}
		header.Set(name, value)
	}
	return header, nil
}

// collector posts spans. OpenTelemetry's own HTTP client would link all of gRPC into every command.
type collector struct {
	url    string
	header http.Header
}

func (collector) Start(context.Context) error { return nil }
func (collector) Stop(context.Context) error  { return nil }

func (c collector) UploadTraces(ctx context.Context, spans []*tracepb.ResourceSpans) error {
	body, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: spans}) // which an export request is defined to match
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, exportTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = c.header.Clone()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, _ = io.CopyN(io.Discard, response.Body, 1<<16); response.StatusCode/100 != 2 {
		return fmt.Errorf("the collector said %s", response.Status)
	}
	return nil
}
