//go:build cgo

package kafka_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/kafka"
)

var cluster service.SharedKafka

func TestMain(m *testing.M) {
	defer cluster.Close()
	m.Run()
}

func open(tb testing.TB, cfg kind.Kafka, secrets ...string) sink.Sink {
	tb.Helper()
	return sinktest.Open(tb, kafka.New, cfg, secrets...)
}

func values(records []service.Record) []string {
	var all []string
	for _, r := range records {
		all = append(all, string(r.Value))
	}
	return all
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func startMock(tb testing.TB, topic string) *ck.MockCluster {
	mock, err := ck.NewMockCluster(1)
	must(tb, err)
	tb.Cleanup(mock.Close)
	must(tb, mock.CreateTopic(topic, 1, 1))
	return mock
}

func broker(t *testing.T, address, topic string) sinktest.Broker {
	return sinktest.Broker{
		Topic: topic,
		Open: func(timeout time.Duration) sink.Sink {
			cfg := config(address, topic)
			cfg.Timeout = timeout
			return open(t, cfg)
		},
		Received: func() []string { return values(service.Consume(t, address, topic)) },
	}
}

func TestContractWithMock(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Broker {
		mock := startMock(t, "plant")
		b := broker(t, mock.BootstrapServers(), "plant")
		b.Stop, b.Start = func() { must(t, mock.SetBrokerDown(1)) }, func() { must(t, mock.SetBrokerUp(1)) }
		return b
	})
}

func TestContractWithKafka(t *testing.T) {
	sinktest.Run(t, func(t *testing.T) sinktest.Broker {
		k := cluster.Get(t)
		topic := k.NewTopic(1)
		b := broker(t, k.Address, topic)
		b.Stop, b.Start, b.Idempotent = k.Kill, k.Start, true
		return b
	})
}

func TestHoldsWhileDenied(t *testing.T) {
	k := cluster.Get(t)
	topic := k.NewTopic(1)
	sinktest.HoldsWhileDenied(t, broker(t, k.Address, topic), func() { k.DenyWrites(topic) }, func() { k.AllowWrites(topic) })
}

// The broker takes the messages, but its answer does not come.
func TestCloseInterruptsAnUnansweredSend(t *testing.T) {
	t.Parallel()
	mock := startMock(t, "plant")
	s := open(t, config(mock.BootstrapServers(), "plant"))
	sinktest.Deliver(t, s, sinktest.Numbered(0, 10))
	must(t, mock.SetRoundtripDuration(1, 10*time.Minute))
	result := make(chan sink.Result, 1)
	go func() { result <- s.Send(t.Context(), sinktest.Numbered(10, 100)) }()
	sinktest.Eventually(t, "the sink to report trouble", func() bool { return s.Trouble() != nil })

	start := time.Now()
	must(t, s.Close())
	if took := time.Since(start); took > 5*time.Second {
		t.Errorf("Close took %v", took)
	}
	if r := <-result; r.Settled != 0 || !errors.Is(r.Err, sink.ErrClosed) {
		t.Errorf("got %+v, want nothing settled", r)
	}
}

func TestRecordFields(t *testing.T) {
	k := cluster.Get(t)
	topic, other := k.NewTopic(3), k.NewTopic(3)
	batch := sink.Batch{Key: []byte("source"), Messages: []sink.Message{
		{Payload: []byte("a"), Key: []byte("own"), Headers: []sink.Header{{Key: "unit", Value: []byte("bar")}}},
		{},
		{Payload: []byte("c"), Topic: other},
	}}
	cfg := config(k.Address, topic)
	cfg.Partition, cfg.Compression = 2, "zstd"
	sinktest.Deliver(t, open(t, cfg), batch)
	cfg.Key = "configured"
	sinktest.Deliver(t, open(t, cfg), sink.Batch{Key: batch.Key, Messages: batch.Messages[2:]})

	want := []service.Record{
		{Partition: 2, Key: []byte("own"), Value: []byte("a"), Headers: map[string]string{"unit": "bar"}},
		{Partition: 2, Key: []byte("source"), Value: []byte{}}, // not a tombstone
		{Partition: 2, Key: []byte("source"), Value: []byte("c")},
		{Partition: 2, Key: []byte("configured"), Value: []byte("c")},
	}
	if got := append(k.Consume(topic), k.Consume(other)...); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// The topic's limit is below the client's, so only the broker can say what is
// too large. It refuses a whole record batch for one message, and on a partition
// that is new to the producer it would take the next batch regardless.
func TestTopicLimitKeepsEachKeyInOrder(t *testing.T) {
	const keys, each = 8, 10
	k := cluster.Get(t)
	topic := k.NewTopic(4, "max.message.bytes=20000")
	batch, large := sinktest.Numbered(0, keys*each), []int{each + 1, 2*each + 1, 3 * each, keys*each - 1}
	for i := range batch.Messages {
		batch.Messages[i].Key = fmt.Append(nil, i/each)
	}
	for _, i := range large {
		batch.Messages[i].Payload = bytes.Repeat([]byte("x"), 30_000)
	}
	cfg := config(k.Address, topic)
	cfg.Properties = map[string]string{"batch.num.messages": "2", "linger.ms": "20"} // many batches in flight
	s := open(t, cfg)
	sinktest.Deliver(t, s, batch, large...)
	must(t, s.Trouble())

	got := k.Consume(topic)
	slices.SortStableFunc(got, func(a, b service.Record) int { return bytes.Compare(a.Key, b.Key) })
	sinktest.Equal(t, values(got), sinktest.Payloads(batch, large...))
}

func TestRefusedTopicEndsThePrefix(t *testing.T) {
	k := cluster.Get(t)
	topic, denied := k.NewTopic(1), k.NewTopic(1)
	k.DenyWrites(denied)
	batch := sinktest.Numbered(0, 100)
	batch.Messages[40].Topic = denied
	batch.Messages[60].Topic = "not valid"
	r := open(t, config(k.Address, topic)).Send(t.Context(), batch)
	if r.Settled != 40 || len(r.Rejected) != 0 {
		t.Errorf("got %+v, want 40 settled", r)
	}
	sinktest.Mentions(t, r.Err, denied+": permission denied")
	sinktest.Equal(t, values(k.Consume(topic)), sinktest.Payloads(batch)[:40])
}

func TestMendableFaultsHoldTheData(t *testing.T) {
	k := cluster.Get(t)
	topic := k.NewTopic(1)
	for cause, edit := range map[string]func(*kind.Kafka){
		"names no topic":        func(c *kind.Kafka) { c.Topic = "" },
		"has no partition 5":    func(c *kind.Kafka) { c.Partition = 5 },
		"absent does not exist": func(c *kind.Kafka) { c.Topic, c.TopicCreation.Enabled = "absent", false },
		"cannot be created":     func(c *kind.Kafka) { c.Topic, c.TopicCreation.ReplicationFactor = "absent", 3 },
	} {
		t.Run(cause, func(t *testing.T) {
			cfg := config(k.Address, topic)
			edit(&cfg)
			_ = sinktest.Refused(t, open(t, cfg), sinktest.Numbered(0, 10), cause)
		})
	}
}

func TestBatchBeyondTheWindow(t *testing.T) {
	for _, queue := range []string{"100000", "100"} { // the sink's window fills first, then the client's queue
		address := startMock(t, "plant").BootstrapServers()
		cfg, batch := config(address, "plant"), sinktest.Numbered(0, 40_000)
		cfg.Properties = map[string]string{"queue.buffering.max.messages": queue}
		sinktest.Deliver(t, open(t, cfg), batch)
		sinktest.Equal(t, values(service.Consume(t, address, "plant")), sinktest.Payloads(batch))
	}
}

func TestCheckAsksLibrdkafka(t *testing.T) {
	for cause, edit := range map[string]func(*kind.Kafka){
		"no.such.property": func(c *kind.Kafka) { c.Properties = map[string]string{"no.such.property": "1"} },
		"batch.size":       func(c *kind.Kafka) { c.Properties = map[string]string{"batch.size": "large"} },
		"max.in.flight":    func(c *kind.Kafka) { c.Properties = map[string]string{"max.in.flight": "6"} },
		"ssl.cipher.suites": func(c *kind.Kafka) {
			c.SecurityProtocol, c.Properties = "ssl", map[string]string{"ssl.cipher.suites": "none-such"}
		},
		"client certificate": func(c *kind.Kafka) {
			c.SecurityProtocol, c.TLS = "ssl", &kind.TLS{Cert: service.NewCertificate(t).Cert, Key: "hush-hush"}
		},
	} {
		cfg := config("127.0.0.1:9092", "plant")
		edit(&cfg)
		err := kafka.Check(cfg)
		sinktest.Mentions(t, err, cause)
		sinktest.Conceals(t, err.Error(), "hush-hush")
	}
}

func TestCheckTakesTheReferencesProperties(t *testing.T) {
	cfg := sound()
	cfg.SecurityProtocol, cfg.Properties = "ssl", map[string]string{}
	for pair := range strings.FieldsSeq(`
		ssl.cipher.suites=HIGH ssl.curves.list=P-256 ssl.sigalgs.list=ECDSA+SHA256 builtin.features=gzip,ssl,zstd
		message.copy.max.bytes=1000 receive.message.max.bytes=2000000 metadata.request.timeout.ms=1000
		metadata.max.age.ms=1000 topic.blacklist=old.* topic.metadata.refresh.interval.ms=1000
		topic.metadata.refresh.fast.interval.ms=100 topic.metadata.refresh.sparse=true socket.send.buffer.bytes=0
		socket.receive.buffer.bytes=0 socket.nagle.disable=false socket.max.fails=1 broker.address.ttl=1000
		reconnect.backoff.ms=100 reconnect.backoff.max.ms=2000 retry.backoff.ms=100 api.version.request=true
		api.version.request.timeout.ms=1000 api.version.fallback.ms=0 broker.version.fallback=0.10.2.1
		queue.buffering.backpressure.threshold=1 compression.level=3 transaction.timeout.ms=60000`) {
		name, value, _ := strings.Cut(pair, "=")
		cfg.Properties[name] = value
	}
	must(t, kafka.Check(cfg))
}
