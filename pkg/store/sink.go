package store

import (
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/kafka"
	"penstock/pkg/sink/mqtt"
)

// CheckSink finds the faults that only a broker's library can see, and names their property.
func CheckSink(spec *kind.Sink) (property string, err error) {
	switch {
	case spec == nil:
	case spec.Kafka != nil:
		return "sink.kafka", kafka.Check(*spec.Kafka)
	case spec.MQTT != nil:
		return "sink.mqtt", mqtt.Check(*spec.MQTT)
	}
	return "", nil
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
