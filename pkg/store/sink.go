package store

import (
	"context"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	"penstock/pkg/sink/direct"
	"penstock/pkg/sink/kafka"
	"penstock/pkg/sink/mqtt"
)

// CheckSink finds the faults in a spec's sink that only a broker's library can see, and names their property.
func CheckSink(spec kind.Spec) (property string, err error) {
	if _, named := spec.(*kind.Connection); !named {
		property = "sink."
	}
	switch s := kind.SinkOf(spec); {
	case !s.HasBroker():
		return "", nil
	case s.Kafka != nil:
		return property + "kafka", kafka.Check(*s.Kafka)
	case isOwn(s):
		_, err = mqtt.Topic(*s.MQTT)
		return property + "mqtt", err
	default:
		return property + "mqtt", mqtt.Check(*s.MQTT)
	}
}

// Probe tries the brokers and registries of a sink that names some.
func Probe(ctx context.Context, spec *kind.Sink) []sink.Finding {
	if spec.MQTT != nil {
		return mqtt.Probe(ctx, *spec.MQTT)
	}
	return append(kafka.Probe(ctx, *spec.Kafka), ProbeRegistries(ctx, spec)...)
}

// ProbeRegistries tries the schema registries of a sink, if it has any.
func ProbeRegistries(ctx context.Context, spec *kind.Sink) (findings []sink.Finding) {
	registries, err := OpenRegistries(spec)
	if err != nil {
		return append(findings, sink.Finding{Subject: "schema registry", Err: err})
	}
	defer registries.Close()
	for i, subject := range []string{"schema registry", "schema registry (failover)"}[:len(registries)] {
		findings = append(findings, sink.Finding{Subject: subject, Err: registries[sink.Primary+sink.Cluster(i)].Probe(ctx), Note: "it answers, and takes the login"})
	}
	return findings
}

// OpenSink takes a sink that names a broker.
func OpenSink(spec *kind.Sink, log *slog.Logger) (sink.Sink, error) {
	if spec.Kafka != nil {
		return kafka.New(*spec.Kafka, log)
	}
	return mqtt.New(*spec.MQTT, log)
}

// Topic gives the topic of a sink that names a broker, as it is written.
func Topic(spec *kind.Sink) string {
	if spec.Kafka != nil {
		return spec.Kafka.Topic
	}
	return spec.MQTT.Topic
}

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
