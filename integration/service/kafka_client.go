//go:build cgo

package service

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// requestTimeout, in milliseconds, bounds one request among those that waitFor repeats.
const requestTimeout = 2000

// Record is what a consumer read from Kafka.
type Record struct {
	Partition  int
	Key, Value []byte
	Headers    map[string]string
}

// NewTopic is CreateTopic with a fresh name, which it returns.
func (k *Kafka) NewTopic(partitions int, settings ...string) string {
	k.tb.Helper()
	name := "topic-" + rand.Text()[:10]
	k.CreateTopic(name, partitions, settings...)
	return name
}

// CreateTopic creates a topic and waits until it serves. Settings have the form
// "max.message.bytes=1000".
func (k *Kafka) CreateTopic(name string, partitions int, settings ...string) {
	k.tb.Helper()
	spec := ck.TopicSpecification{Topic: name, NumPartitions: partitions, ReplicationFactor: 1, Config: map[string]string{}}
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "=")
		spec.Config[key] = value
	}
	k.administer(func(ctx context.Context, admin *ck.AdminClient) {
		results, err := admin.CreateTopics(ctx, []ck.TopicSpecification{spec})
		must(k.tb, err)
		must(k.tb, failure(results[0].Error))
	})
	c := consumer(k.tb, k.Address)
	defer c.Close()
	waitFor(k.tb, "topic "+name, func() error {
		ends, err := endOffsets(c, name)
		if err == nil && len(ends) != partitions {
			return errors.New("it is not known yet")
		}
		return err
	})
}

// Partitions counts the topic's partitions, of which a missing topic has none.
func (k *Kafka) Partitions(topic string) int {
	k.tb.Helper()
	c := consumer(k.tb, k.Address)
	defer c.Close()
	cluster, err := c.GetMetadata(nil, true, int(patience.Milliseconds()))
	must(k.tb, err)
	return len(cluster.Topics[topic].Partitions)
}

// DenyWrites refuses all writes to the topic until AllowWrites. Reads go on.
func (k *Kafka) DenyWrites(topic string) {
	k.tb.Helper()
	// A topic with any rule is closed by default, so the rest must be allowed.
	allow := aclRule(topic, ck.ACLOperationAll, ck.ACLPermissionTypeAllow)
	k.administer(func(ctx context.Context, admin *ck.AdminClient) {
		results, err := admin.CreateACLs(ctx, ck.ACLBindings{allow, denial(topic)})
		must(k.tb, err)
		must(k.tb, errors.Join(failure(results[0].Error), failure(results[1].Error)))
		k.awaitRules(ctx, admin, denial(topic), 1)
	})
}

// AllowWrites undoes DenyWrites.
func (k *Kafka) AllowWrites(topic string) {
	k.tb.Helper()
	k.administer(func(ctx context.Context, admin *ck.AdminClient) {
		results, err := admin.DeleteACLs(ctx, ck.ACLBindingFilters{denial(topic)})
		must(k.tb, err)
		must(k.tb, failure(results[0].Error))
		k.awaitRules(ctx, admin, denial(topic), 0)
	})
}

func denial(topic string) ck.ACLBinding {
	return aclRule(topic, ck.ACLOperationWrite, ck.ACLPermissionTypeDeny)
}

func aclRule(topic string, op ck.ACLOperation, permission ck.ACLPermissionType) ck.ACLBinding {
	return ck.ACLBinding{
		Type: ck.ResourceTopic, Name: topic, ResourcePatternType: ck.ResourcePatternTypeLiteral,
		Principal: "User:*", Host: "*", Operation: op, PermissionType: permission,
	}
}

// awaitRules waits for the broker to learn what the controller has accepted.
func (k *Kafka) awaitRules(ctx context.Context, admin *ck.AdminClient, like ck.ACLBinding, want int) {
	waitFor(k.tb, "the access rule", func() error {
		found, err := admin.DescribeACLs(ctx, like)
		if err == nil && len(found.ACLBindings) != want {
			return errors.New("it is not in force yet")
		}
		return err
	})
}

// Consume returns all that the topic holds now, partition by partition, as a
// read_committed consumer sees it. A topic that does not exist holds nothing.
func (k *Kafka) Consume(topic string) []Record {
	k.tb.Helper()
	return Consume(k.tb, k.Address, topic)
}

// Consume is Kafka.Consume for any cluster, such as librdkafka's mock.
func Consume(tb testing.TB, address, topic string) []Record {
	tb.Helper()
	c := consumer(tb, address)
	defer c.Close()
	var ends []int64
	waitFor(tb, "the end of topic "+topic, func() (err error) {
		ends, err = endOffsets(c, topic)
		return err
	})
	var unread []ck.TopicPartition
	left := map[int32]bool{}
	for p, end := range ends {
		if end > 0 {
			unread = append(unread, ck.TopicPartition{Topic: &topic, Partition: int32(p), Offset: 0})
			left[int32(p)] = true
		}
	}
	must(tb, c.Assign(unread))

	var records []Record
	for len(left) > 0 {
		switch event := c.Poll(int(patience.Milliseconds())).(type) {
		case *ck.Message:
			if at := event.TopicPartition; int64(at.Offset) < ends[at.Partition] {
				records = append(records, newRecord(event))
			} else {
				delete(left, at.Partition)
			}
		case ck.PartitionEOF: // a transaction's marker can be the last record
			delete(left, event.Partition)
		default:
			tb.Fatalf("reading topic %s: got %v", topic, event)
		}
	}
	slices.SortStableFunc(records, func(a, b Record) int { return a.Partition - b.Partition })
	return records
}

func newRecord(m *ck.Message) Record {
	r := Record{Partition: int(m.TopicPartition.Partition), Key: m.Key, Value: m.Value}
	if len(m.Headers) > 0 {
		r.Headers = map[string]string{}
	}
	for _, h := range m.Headers {
		r.Headers[h.Key] = string(h.Value)
	}
	return r
}

// endOffsets returns the offset after each partition's last record.
func endOffsets(c *ck.Consumer, topic string) ([]int64, error) {
	cluster, err := c.GetMetadata(nil, true, requestTimeout)
	if err != nil {
		return nil, err
	}
	ends := make([]int64, len(cluster.Topics[topic].Partitions))
	for p := range ends {
		if _, ends[p], err = c.QueryWatermarkOffsets(topic, int32(p), requestTimeout); err != nil {
			return nil, fmt.Errorf("partition %d: %w", p, err)
		}
	}
	return ends, nil
}

// serving succeeds once the broker answers.
func (k *Kafka) serving() error {
	if err := errors.Join(listening(k.Address), listening(k.SecureAddress), listening(k.TLSAddress), listening(k.RelayedAddress)); err != nil {
		return err
	}
	c := consumer(k.tb, k.Address)
	defer c.Close()
	cluster, err := c.GetMetadata(nil, true, requestTimeout)
	if err == nil && len(cluster.Brokers) == 0 {
		return errors.New("the broker has not registered")
	}
	return err
}

func consumer(tb testing.TB, address string) *ck.Consumer {
	c, err := ck.NewConsumer(&ck.ConfigMap{
		"bootstrap.servers": address, "log_level": 0,
		"group.id": "unused", "enable.auto.commit": false, "auto.offset.reset": "earliest",
		"enable.partition.eof": true, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10,
	})
	must(tb, err)
	return c
}

func (k *Kafka) administer(do func(context.Context, *ck.AdminClient)) {
	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": k.Address, "log_level": 0})
	must(k.tb, err)
	defer admin.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience+time.Second)
	defer cancel()
	do(ctx, admin)
}

// failure turns the client's "no error" value into nil.
func failure(err ck.Error) error {
	if err.Code() == ck.ErrNoError {
		return nil
	}
	return err
}
