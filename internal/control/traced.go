//go:build linux

package control

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
)

// traced gives a request that is being traced a span for each slow thing that a host does for it.
type traced struct{ Host }

// span records no arguments and no messages, since they may have secrets.
func span(ctx context.Context, name string, ref host.Ref) (end func(*error)) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return func(*error) {}
	}
	_, s := parent.TracerProvider().Tracer("mayfly").Start(ctx, name)
	if ref.ID != "" {
		s.SetAttributes(attribute.String("mayfly.sandbox", ref.ID))
	}
	return func(err *error) {
		if *err != nil {
			s.SetStatus(codes.Error, string(cmp.Or(api.ReasonOf(*err), api.ReasonInternal)))
		}
		s.End()
	}
}

func (h traced) Prepare(ctx context.Context, template host.Template, wait time.Duration) (err error) {
	defer span(ctx, "host prepare", host.Ref{})(&err)
	return h.Host.Prepare(ctx, template, wait)
}

func (h traced) Start(ctx context.Context, ref host.Ref, spec host.Spec) (_ host.Started, err error) {
	defer span(ctx, "host start", ref)(&err)
	return h.Host.Start(ctx, ref, spec)
}

func (h traced) Stop(ctx context.Context, ref host.Ref, fate string) (_ host.Logs, err error) {
	defer span(ctx, "host stop", ref)(&err)
	return h.Host.Stop(ctx, ref, fate)
}

func (h traced) Pause(ctx context.Context, ref host.Ref, fate string) (_ host.Paused, err error) {
	defer span(ctx, "host pause", ref)(&err)
	return h.Host.Pause(ctx, ref, fate)
}

func (h traced) Save(ctx context.Context, ref host.Ref, name string, diskOnly bool) (err error) {
	defer span(ctx, "host save", ref)(&err)
	return h.Host.Save(ctx, ref, name, diskOnly)
}

func (h traced) Call(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams) (_ protocol.Reply, err error) {
	defer span(ctx, "guest "+string(request.Op), ref)(&err)
	return h.Host.Call(ctx, ref, request, streams)
}

func (h traced) CallTimed(ctx context.Context, ref host.Ref, request protocol.Request, streams protocol.Streams, limit host.Limit) (_ protocol.Reply, _ host.Spent, err error) {
	defer span(ctx, "guest "+string(request.Op), ref)(&err)
	return h.Host.CallTimed(ctx, ref, request, streams, limit)
}
