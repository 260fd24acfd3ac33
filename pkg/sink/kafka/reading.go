package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"penstock/pkg/kind"
	"penstock/pkg/sink/template"
)

// readersOf checks an input, and gives the consumer's settings for each of its clusters.
func readersOf(in *kind.KafkaInput, group string) ([]cluster, error) {
	if err := template.KafkaTopic.Check(in.Topic); err != nil {
		return nil, fmt.Errorf("topic: %w", err)
	} else if strings.Contains(group, "\x00") {
		return nil, fmt.Errorf("group: %q holds a zero byte", group)
	}
	clusters, err := clustersOf(*in.Sink().Kafka)
	for i := 0; i < len(clusters) && err == nil; i++ {
		clusters[i].props, err = consumerProps(clusters[i].props, in, group)
	}
	return clusters, err
}

// consumerProps makes a consumer's properties from the producer's, so that both get in the same way.
func consumerProps(producer map[string]string, in *kind.KafkaInput, group string) (map[string]string, error) {
	props := map[string]string{
		"group.id": group, "isolation.level": in.IsolationLevel,
		// The input commits what is journaled, and itself finds where to go on.
		"enable.auto.commit": "false", "enable.auto.offset.store": "false", "auto.offset.reset": "error",
		"enable.partition.eof": "true", // which steps over the markers of transactions

		// The user may change the rest. The defaults would fetch 64 MB ahead, and idle for a second once they have.
		"queued.max.messages.kbytes": "4096", "queued.min.messages": "5000", "fetch.queue.backoff.ms": "2",
		// A fetch is unpacked at once, to some fifty times its size. A broker still sends a larger record batch whole.
		"max.partition.fetch.bytes": "262144", "fetch.max.bytes": "1048576",
		"topic.metadata.refresh.interval.ms": "10000", // until a new topic or partition is read
	}
	for _, name := range slices.Sorted(maps.Keys(in.Properties)) {
		if why := consumerRefusal(canonical(name)); why != "" {
			return nil, fmt.Errorf("properties: %s is refused: %s", name, why)
		}
	}
	maps.Copy(props, producer)
	props["allow.auto.create.topics"] = "false"
	for _, name := range []string{"enable.idempotence", "enable.gapless.guarantee", "message.timeout.ms", "partitioner", "linger.ms", "compression.codec", "message.max.bytes"} {
		delete(props, name)
	}
	for _, given := range slices.Sorted(maps.Keys(in.ConsumerProperties)) {
		name, value := canonical(given), in.ConsumerProperties[given]
		if why := cmp.Or(consumerRefusal(name), refusal(name, value)); why != "" && name != "client.id" {
			return nil, fmt.Errorf("consumer_properties: %s is refused: %s", given, why)
		}
		props[name] = value
	}
	if props["group.protocol"] != "consumer" { // under which the broker sets these
		// A killed member keeps its partitions for this long, 45 s by default.
		props["session.timeout.ms"] = cmp.Or(props["session.timeout.ms"], "10000")
		props["heartbeat.interval.ms"] = cmp.Or(props["heartbeat.interval.ms"], "1000")
	}
	return props, nil
}

// consumerRefusal says why an input does not take a pass-through property that a sink would, or gives "".
func consumerRefusal(name string) string {
	switch strings.TrimPrefix(name, "topic.") {
	case "enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store", "auto.commit.interval.ms", "offset.store.method":
		return "only what is journaled may be committed; set commit_every and commit_interval instead"
	case "auto.offset.reset":
		return "it would skip records unnoticed; set start instead"
	case "group.id":
		return "set group instead"
	case "isolation.level":
		return "set isolation_level instead"
	case "enable.partition.eof":
		return "the input needs it to know its lag"
	}
	return ""
}
