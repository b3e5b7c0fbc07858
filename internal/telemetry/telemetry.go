// Package telemetry measures a server for Prometheus, and traces its requests for OpenTelemetry.
// Neither is given anything that a user wrote: only operations, statuses and ids.
package telemetry

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/mayfly-vm/mayfly/api"
)

// Telemetry is one server's.
type Telemetry struct {
	registry  *prometheus.Registry
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	verdicts  *prometheus.CounterVec
	tracer    trace.Tracer
}

// New returns the telemetry of a server whose state source knows.
func New(source Source, traces trace.TracerProvider) *Telemetry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), gauges{source})
	with := promauto.With(registry)
	return &Telemetry{
		registry: registry, tracer: traces.Tracer("mayfly"),
		requests: with.NewCounterVec(prometheus.CounterOpts{Name: "mayfly_requests_total", Help: "API requests that have been answered."}, []string{"operation", "status"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "mayfly_request_duration_seconds", Help: "Time to the end of the answer, for requests that succeeded.", Buckets: prometheus.ExponentialBuckets(0.001, 2.5, 14),
		}, []string{"operation"}),
		verdicts: with.NewCounterVec(prometheus.CounterOpts{Name: "mayfly_verdicts_total", Help: "Programs that the judge has scored."}, []string{"outcome"}),
	}
}

// Metrics serves them in Prometheus's formats.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
}

// Verdict counts one.
func (t *Telemetry) Verdict(outcome api.Outcome) { t.verdicts.WithLabelValues(string(outcome)).Inc() }

// Request is one that is being answered.
type Request struct {
	t         *Telemetry
	operation string
	began     time.Time
	span      trace.Span
}

// Begin starts a request's span, beneath its traceparent header's if it has one.
func (t *Telemetry) Begin(r *http.Request, operation, route string) (context.Context, Request) {
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx, span := t.tracer.Start(ctx, r.Method+" "+route, trace.WithSpanKind(trace.SpanKindServer))
	span.SetAttributes(attribute.String("http.request.method", r.Method), attribute.String("http.route", route), attribute.String("mayfly.operation", operation))
	return ctx, Request{t, operation, time.Now(), span}
}

// End records how it was answered.
func (r Request) End(status int, account, requestID string) {
	if r.t.requests.WithLabelValues(r.operation, strconv.Itoa(status)).Inc(); status < http.StatusBadRequest {
		r.t.durations.WithLabelValues(r.operation).Observe(time.Since(r.began).Seconds())
	}
	r.span.SetAttributes(attribute.Int("http.response.status_code", status), attribute.String("mayfly.account", account), attribute.String("mayfly.request_id", requestID))
	if status >= http.StatusInternalServerError {
		r.span.SetStatus(codes.Error, "")
	}
	r.span.End()
}
