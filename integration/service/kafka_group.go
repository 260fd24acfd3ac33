//go:build cgo

package service

import (
	"context"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Producer writes to one topic, as another program would.
type Producer struct {
	kafka    *Kafka
	producer *ck.Producer
	topic    string
}

// NewProducer makes one that lasts until the test ends. With a transactional id, it sends only between Begin and End.
func (k *Kafka) NewProducer(topic, transactionalID string) *Producer {
	k.tb.Helper()
	conf := ck.ConfigMap{
		"bootstrap.servers": k.Address, "log_level": 0, "enable.idempotence": true, "message.max.bytes": 20_000_000,
		"go.produce.channel.size": 0, "go.events.channel.size": 1000,
	}
	if transactionalID != "" {
		conf["transactional.id"] = transactionalID
	}
	producer, err := ck.NewProducer(&conf)
	must(k.tb, err)
	k.tb.Cleanup(producer.Close)
	if transactionalID != "" {
		must(k.tb, producer.InitTransactions(k.tb.Context()))
	}
	return &Producer{k, producer, topic}
}

// Send is SendAt for now.
func (p *Producer) Send(records ...Record) {
	p.kafka.tb.Helper()
	p.SendAt(time.Now(), records...)
}

// SendAt gives records a timestamp, and waits until all are confirmed.
func (p *Producer) SendAt(at time.Time, records ...Record) {
	p.kafka.tb.Helper()
	reports := make(chan ck.Event, len(records))
	for _, r := range records {
		m := &ck.Message{TopicPartition: ck.TopicPartition{Topic: &p.topic, Partition: int32(r.Partition)}, Key: r.Key, Value: r.Value, Timestamp: at}
		for key, value := range r.Headers {
			m.Headers = append(m.Headers, ck.Header{Key: key, Value: []byte(value)})
		}
		must(p.kafka.tb, p.producer.Produce(m, reports))
	}
	for range records {
		must(p.kafka.tb, (<-reports).(*ck.Message).TopicPartition.Error)
	}
}

// Begin opens a transaction.
func (p *Producer) Begin() {
	p.kafka.tb.Helper()
	must(p.kafka.tb, p.producer.BeginTransaction())
}

// End commits or aborts it.
func (p *Producer) End(commit bool) {
	p.kafka.tb.Helper()
	end := p.producer.AbortTransaction
	if commit {
		end = p.producer.CommitTransaction
	}
	must(p.kafka.tb, end(p.kafka.tb.Context()))
}

// Committed gives the sum of a group's offsets.
func (k *Kafka) Committed(group string) (sum int64) {
	k.tb.Helper()
	k.administer(func(ctx context.Context, admin *ck.AdminClient) {
		answer, err := admin.ListConsumerGroupOffsets(ctx, []ck.ConsumerGroupTopicPartitions{{Group: group}})
		must(k.tb, err)
		for _, at := range answer.ConsumerGroupsTopicPartitions[0].Partitions {
			sum += max(0, int64(at.Offset))
		}
	})
	return sum
}

// SetOffset moves the offset of a group that has no members, in a topic's first partition.
func (k *Kafka) SetOffset(group, topic string, offset int64) {
	k.tb.Helper()
	k.administer(func(ctx context.Context, admin *ck.AdminClient) {
		waitFor(k.tb, "the group to be empty", func() error {
			at := []ck.TopicPartition{{Topic: &topic, Offset: ck.Offset(offset)}}
			answer, err := admin.AlterConsumerGroupOffsets(ctx, []ck.ConsumerGroupTopicPartitions{{Group: group, Partitions: at}})
			if err != nil {
				return err
			}
			return answer.ConsumerGroupsTopicPartitions[0].Partitions[0].Error
		})
	})
}

// DeleteRecords does to a topic's first partition what retention would.
func (k *Kafka) DeleteRecords(topic string, before int64) {
	k.tb.Helper()
	k.administer(func(ctx context.Context, admin *ck.AdminClient) {
		answer, err := admin.DeleteRecords(ctx, []ck.TopicPartition{{Topic: &topic, Offset: ck.Offset(before)}})
		must(k.tb, err)
		must(k.tb, answer.DeleteRecordsResults[0].TopicPartition.Error)
	})
}
