package buffer

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/kafka"
	"penstock/pkg/sink/mqtt"
)

func checkSink(spec *kind.Sink) (property string, err error) {
	switch {
	case spec == nil:
	case spec.Kafka != nil && (hasLogin(spec.Kafka.KafkaCluster) || spec.Kafka.Failover != nil && hasLogin(spec.Kafka.Failover.KafkaCluster)):
		return "sink.kafka", errors.New("bootstrap_servers must not hold a login, which would show in reads and logs: use the sasl section")
	case spec.Kafka != nil:
		return "sink.kafka", kafka.Check(*spec.Kafka)
	case spec.MQTT != nil:
		return "sink.mqtt", mqtt.Check(*spec.MQTT)
	}
	return "", nil
}

func hasLogin(cluster kind.KafkaCluster) bool { return strings.Contains(cluster.BootstrapServers, "@") }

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
	acked, err = h.keeper.Send(ctx, h.sink, defaultTopic(h.spec.Sink), messages, func(i int) (int, bool) { return h.pointOf(i, len(messages)) })
	h.sent, h.sinkDown = h.instance.Reached(), h.sinkDown || err != nil
	return acked, err
}

// pointOf gives the point that message i of a SEND counts as. It is known to stem from that
// point if the script has read only one since it last sent or acknowledged, or one for each message.
func (h *handler) pointOf(i, messages int) (index int, known bool) {
	reached, acked := h.instance.Reached(), h.outcome.Count
	first := max(h.sent, acked)
	read := reached - first
	if read <= 0 {
		return max(0, min(acked, reached-1)), false
	}
	return first + i*read/messages, read == 1 || read == messages
}
