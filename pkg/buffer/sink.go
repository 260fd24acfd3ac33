package buffer

import (
	"cmp"
	"context"
	"log/slog"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/kafka"
	"penstock/pkg/sink/mqtt"
	api "penstock/proto/penstock/v1"
)

func checkSink(spec *kind.Sink) (property string, err error) {
	switch {
	case spec == nil:
	case spec.Kafka != nil:
		return "sink.kafka", kafka.Check(*spec.Kafka)
	case spec.MQTT != nil:
		return "sink.mqtt", mqtt.Check(*spec.MQTT)
	}
	return "", nil
}

// openSink gives nil if the settings name no broker.
func openSink(spec *kind.Sink, log *slog.Logger) (sink.Sink, error) {
	switch {
	case spec == nil:
	case spec.Kafka != nil:
		return kafka.New(*spec.Kafka, log)
	case spec.MQTT != nil:
		return mqtt.New(*spec.MQTT, log)
	}
	return nil, nil
}

func defaultTopic(spec *kind.Sink) string {
	if spec.Kafka != nil {
		return spec.Kafka.Topic
	}
	return spec.MQTT.Topic
}

// Send implements script.Sink. A message that the broker can never take counts once it is on the shelf.
func (h *handler) Send(ctx context.Context, messages []sink.Message) (acked int, err error) {
	result := h.sink.Send(ctx, sink.Batch{Messages: messages, Key: []byte(h.sourcePath())})
	var entries []*api.Aside
	for _, rejection := range result.Rejected {
		m, entry := messages[rejection.Index], h.newAside(0, rejection.Reason)
		entry.Topic, entry.Key, entry.Payload = brief(cmp.Or(m.Topic, defaultTopic(h.spec.Sink))), m.Key, m.Payload
		for _, header := range m.Headers {
			entry.Headers = append(entry.Headers, &api.Header{Key: brief(header.Key), Value: header.Value})
		}
		entries = append(entries, entry)
	}
	if err := h.shelve(entries); err != nil {
		return result.Rejected[0].Index, err
	}
	return result.Settled, result.Err
}
