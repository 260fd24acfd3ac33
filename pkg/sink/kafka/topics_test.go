//go:build cgo

package kafka_test

import (
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
)

func TestCreatesTopicsFromTemplates(t *testing.T) {
	k, prefix := cluster.Get(t), rand.Text()
	cfg := config(k.Address, prefix+".{source}")
	cfg.Key, cfg.TopicCreation.Partitions, cfg.TopicCreation.ReplicationFactor = "{source_name}", 10, 1
	s, batch := open(t, cfg), sinktest.Numbered(0, 3)
	batch.Key = []byte("/Line #3/testkey")
	topic := prefix + ".Line_x20_x233.testkey"
	batch.Messages[1].Topic = prefix + "_Line_x20_x233_testkey" // Kafka takes it for the same name
	sinktest.Mentions(t, errors.New(sinktest.Deliver(t, s, batch, 1)[0].Reason), "differs only in . and _")

	got := k.Consume(topic)
	sinktest.Equal(t, values(got), sinktest.Payloads(batch, 1))
	if r := got[0]; k.Partitions(topic) != 10 || string(r.Key) != "testkey" || r.Partition != 8 {
		t.Errorf("got %+v in one of %d partitions, want it where Java puts it", r, k.Partitions(topic))
	}
}

func TestTargetKnowsTheTopicsLimit(t *testing.T) {
	k := cluster.Get(t)
	m := sink.Message{Topic: k.NewTopic(1, "max.message.bytes=20000"), Key: []byte("key")}
	cfg := config(k.Address, "")
	cfg.Compression = "gzip" // which makes random bytes longer
	s := open(t, cfg)
	target, err := s.Target(t.Context(), m)
	if err != nil || target.MaxPayload < 19_800 {
		t.Fatalf("got %+v, %v", target, err)
	}
	m.Payload = make([]byte, target.MaxPayload)
	rand.Read(m.Payload)
	sinktest.Deliver(t, s, sink.Batch{Messages: []sink.Message{m, m, m}})
}

func TestTuning(t *testing.T) {
	k := cluster.Get(t)
	for acks, codec := range map[string]string{"all": "lz4", "leader": "snappy", "none": "gzip"} {
		cfg, batch := config(k.Address, k.NewTopic(1)), sinktest.Numbered(0, 1000)
		cfg.KafkaTuning = kind.KafkaTuning{
			Acks: acks, Compression: codec, Linger: time.Millisecond, BatchNumMessages: 100, BatchSize: 4096, MaxInFlight: 1,
			MessageMaxBytes: 5000, QueueBufferingMaxMessages: 500, QueueBufferingMaxSize: 8192,
			RequestTimeout: time.Minute, SocketConnectionTimeout: time.Minute, SocketTimeout: time.Minute,
		}
		batch.Messages[500].Payload = make([]byte, 6000)
		sinktest.Deliver(t, open(t, cfg), batch, 500)
		sinktest.Eventually(t, "the records", func() bool { return len(k.Consume(cfg.Topic)) >= 999 })
		sinktest.Equal(t, values(k.Consume(cfg.Topic)), sinktest.Payloads(batch, 500))
	}
}

func TestFailoverAndReturn(t *testing.T) {
	k := cluster.Get(t)
	topic := k.NewTopic(1)
	second := startMock(t, topic).BootstrapServers()
	cfg := loggedIn(k, topic, password("SCRAM-SHA-256", service.Password))
	cfg.Timeout = 10 * time.Second
	cfg.Failover = &kind.KafkaFailover{KafkaCluster: kind.KafkaCluster{BootstrapServers: second}, ReturnToOnline: 100 * time.Millisecond}
	s := open(t, cfg)
	madeFor := func(c sink.Cluster, first, end int) sink.Batch {
		b := sinktest.Numbered(first, end)
		b.Cluster = c
		return b
	}
	sinktest.Deliver(t, s, madeFor(sink.Primary, 0, 100))

	k.Kill()
	if r := s.Send(t.Context(), madeFor(sink.Primary, 100, 200)); r.Settled != 0 || !errors.Is(r.Err, sink.ErrClusterChanged) {
		t.Fatalf("got %+v", r)
	}
	sinktest.Deliver(t, s, madeFor(sink.Failover, 100, 200))
	sinktest.Deliver(t, s, madeFor(sink.AnyCluster, 200, 300))
	must(t, s.Trouble())

	k.Start()
	sinktest.Eventually(t, "the return", func() bool {
		target, err := s.Target(t.Context(), sink.Message{Topic: topic})
		return err == nil && target.Cluster == sink.Primary
	})
	sinktest.Deliver(t, s, madeFor(sink.Primary, 300, 400))
	first := values(k.Consume(topic))
	sinktest.Equal(t, append(append(first[:100:100], values(service.Consume(t, second, topic))...), first[100:]...),
		sinktest.Payloads(sinktest.Numbered(0, 400)))
}

func TestFailoverHasItsOwnLogin(t *testing.T) {
	k := cluster.Get(t)
	topic, denied := k.NewTopic(1), k.NewTopic(1)
	cfg := loggedIn(k, topic, password("PLAIN", "wrong-password"))
	cfg.Failover = &kind.KafkaFailover{KafkaCluster: loggedIn(k, topic, password("SCRAM-SHA-512", service.Password)).KafkaCluster}
	s, batch := open(t, cfg), sinktest.Numbered(0, 100)
	sinktest.Deliver(t, s, batch)
	sinktest.Equal(t, values(k.Consume(topic)), sinktest.Payloads(batch))

	k.DenyWrites(denied)
	batch.Messages[0].Topic = denied
	_ = sinktest.Refused(t, s, batch, "permission denied")
	if target, err := s.Target(t.Context(), sink.Message{Topic: topic}); err != nil || target.Cluster != sink.Failover {
		t.Errorf("one topic's fault led to %+v, %v", target, err)
	}
}
