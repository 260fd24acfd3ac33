//go:build cgo

package kafka

import (
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
)

func TestPredictsTheClientsPartition(t *testing.T) {
	const count, path = 7, "/System/Core/Größe/pump1/flow"
	mock, err := ck.NewMockCluster(1)
	if err != nil {
		t.Fatal(err)
	}
	defer mock.Close()
	if err := mock.CreateTopic("plant", count, 1); err != nil {
		t.Fatal(err)
	}
	batch := sink.Batch{Messages: make([]sink.Message, 1)} // the first has no key
	for n := range len(path) {
		batch.Messages = append(batch.Messages, sink.Message{Key: []byte(path[:n])})
	}
	cfg := kind.Kafka{Topic: "plant", Partition: -1, KafkaConnection: kind.KafkaConnection{
		KafkaCluster: kind.KafkaCluster{BootstrapServers: mock.BootstrapServers()}, Timeout: time.Minute,
	}}
	sinktest.Deliver(t, sinktest.Open(t, New, cfg), batch)

	records := service.Consume(t, cfg.BootstrapServers, cfg.Topic)
	if len(records) != len(batch.Messages) {
		t.Fatalf("got %d records, want %d", len(records), len(batch.Messages))
	}
	for _, r := range records {
		if got := make(partitions, count).of(r.Key); got != r.Partition {
			t.Errorf("predicted partition %d for %q, which went to %d", got, r.Key, r.Partition)
		}
	}
}
