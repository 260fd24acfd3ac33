//go:build cgo

package kafka_test

import (
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
)

// BenchmarkSend compares the sink with a bare idempotent producer that also
// waits for each batch, on the mock cluster.
func BenchmarkSend(b *testing.B) {
	topic := "plant"
	address := startMock(b, topic).BootstrapServers()
	sizes := []int{1, 500, 65536}

	b.Run("sink", func(b *testing.B) {
		s := open(b, config(address, topic))
		sinktest.Bench(b, func(b *testing.B, batch sink.Batch) { sinktest.Deliver(b, s, batch) }, sizes...)
	})
	b.Run("bare", func(b *testing.B) {
		p, err := ck.NewProducer(&ck.ConfigMap{
			"bootstrap.servers": address, "enable.idempotence": true,
			"go.delivery.report.fields": "none", "go.events.channel.size": 65536, "go.produce.channel.size": 0,
		})
		must(b, err)
		defer p.Close()
		sinktest.Bench(b, func(b *testing.B, batch sink.Batch) {
			record := ck.Message{TopicPartition: ck.TopicPartition{Topic: &topic, Partition: ck.PartitionAny}, Key: batch.Key}
			for _, m := range batch.Messages {
				record.Value = m.Payload
				if err := p.Produce(&record, nil); err != nil {
					b.Fatal(err)
				}
			}
			for range batch.Messages {
				if err := (<-p.Events()).(*ck.Message).TopicPartition.Error; err != nil {
					b.Fatal(err)
				}
			}
		}, sizes...)
	})
}
