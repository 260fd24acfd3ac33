package store

import (
	"context"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	"penstock/pkg/sink/direct"
)

func isOwn(spec *kind.Sink) bool {
	_, own := spec.OwnBroker()
	return own
}

// ProbeFrom is Probe for the sink of the store with that id, which may name a Broker of this system.
func ProbeFrom(ctx context.Context, router *push.Router, id uint64, spec *kind.Sink) []sink.Finding {
	if isOwn(spec) {
		return direct.Probe(ctx, id, spec, router)
	}
	return Probe(ctx, spec)
}

// OpenSinkFrom is OpenSink for one that may name a Broker of this system.
func OpenSinkFrom(router *push.Router, id uint64, spec *kind.Sink, log *slog.Logger) (sink.Sink, error) {
	if isOwn(spec) {
		return direct.New(id, spec, router, log)
	}
	return OpenSink(spec, log)
}
