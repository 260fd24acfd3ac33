//go:build cgo

package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink/internal/driver"
)

const (
	maxWindow      = 16384   // unconfirmed messages
	maxWindowBytes = 4 << 20 // and their size
	recordOverhead = 16      // about what Kafka adds to a record or a header

	pollInterval = 50 * time.Millisecond  // between looks at the client's errors
	grace        = 500 * time.Millisecond // for answers that are under way at a failure
	recountDelay = 5 * time.Minute        // until new partitions are used, as in the Java client
)

// producer is a driver.Conn. It never outlives a failure, since librdkafka
// would remember a refused topic and could still hold messages.
type producer struct {
	client *client
	cfg    cluster
	// gapless holds under that guarantee, and in a transaction, which a failure aborts. Otherwise
	// each message must carry its index, which costs a fifth of the time.
	gapless  bool
	manifest manifest

	// window bounds the bytes in flight. It is shared with the sink's other
	// producers, and shrinks if the broker takes less than the client sends.
	window *atomic.Int64
	// topics holds those that are known to exist.
	topics  map[string]partitions
	counted time.Time // when their partitions were last forgotten
	// limits holds topics' largest record batches, and heard when the cluster last answered.
	limits map[string]int
	heard  time.Time

	flying      int // unconfirmed messages
	flyingBytes int64
	record      ck.Message // reused, since Produce copies it
	recordTopic string
}

func newProducer(to cluster, window *atomic.Int64, log *slog.Logger) (*producer, error) {
	c, err := newClient(to, log)
	if err != nil {
		return nil, err
	}
	return &producer{
		client: c, cfg: to, window: window,
		gapless:  to.props["enable.gapless.guarantee"] == "true" || to.props["transactional.id"] != "",
		manifest: manifest{}, topics: map[string]partitions{}, limits: map[string]int{},
	}, nil
}

func (p *producer) Close() { p.client.close() }

func (p *producer) Send(ctx context.Context, job *driver.Job) error {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	err := p.pipeline(ctx, job, poll.C)
	if err != nil {
		p.abandon(job, poll.C)
		return err
	}
	p.heard = time.Now()
	return nil
}

func (p *producer) pipeline(ctx context.Context, job *driver.Job, poll <-chan time.Time) error {
	// land waits until at most n messages, of at most the given size, are in flight.
	land := func(n int, bytes int64) error {
		for p.flying > 0 && (p.flying > n || p.flyingBytes > bytes) {
			if err := p.await(ctx, job, poll); err != nil {
				return err
			}
		}
		return nil
	}
	if time.Since(p.counted) > recountDelay {
		clear(p.topics)
		p.counted = time.Now()
	}
	invalid := map[string]error{} // topics that the cluster will not have
	for i := job.Next(0); i < len(job.Messages); i = job.Next(i + 1) {
		topic := job.TopicOf(i)
		if topic == "" {
			return cmp.Or(land(0, 0), driver.ErrNoTopic)
		}
		key := job.KeyOf(i)
		proven := p.topics[topic].proven(key)
		if !proven {
			if err := land(0, 0); err != nil {
				return err
			}
			err := invalid[topic]
			if err == nil {
				err = p.meet(ctx, job, topic)
			}
			if errors.As(err, new(invalidTopic)) {
				invalid[topic] = err
				job.Reject(i, err.Error())
				continue
			} else if err != nil {
				return err
			}
		}
		size := p.size(job, i)
		if err := land(maxWindow-1, p.window.Load()-size); err != nil {
			return err
		}
		err := p.produce(job, i, topic)
		for is(err, ck.ErrQueueFull) { // the queue is set small
			// Room comes back a moment after the reports, so this may wait for
			// a poll with nothing in flight.
			if err := p.await(ctx, job, poll); err != nil {
				return err
			}
			err = p.produce(job, i, topic)
		}
		switch {
		case is(err, ck.ErrMsgSizeTooLarge):
			job.Reject(i, fmt.Sprintf("too large: %d bytes exceed the producer's message.max.bytes (message_max_bytes)", size))
			continue
		case err != nil:
			// An earlier message's report, if there is one, tells the cause better.
			return cmp.Or(land(0, 0), p.explain(topic, err))
		}
		p.flying++
		p.flyingBytes += size
		if !proven {
			if err := land(0, 0); err != nil {
				return err
			}
			p.topics[topic].prove(key)
		}
	}
	return land(0, 0)
}

func (p *producer) produce(job *driver.Job, i int, topic string) error {
	m, r := &job.Messages[i], &p.record
	p.recordTopic = topic
	*r = ck.Message{
		TopicPartition: ck.TopicPartition{Topic: &p.recordTopic, Partition: p.cfg.partitionOf(topic)},
		Key:            job.KeyOf(i), Value: m.Payload, Headers: r.Headers[:0],
	}
	if r.TopicPartition.Partition == ck.PartitionAny {
		r.TopicPartition.Partition = int32(p.topics[topic].of(r.Key))
	}
	if !p.gapless {
		r.Opaque = i
	}
	if r.Value == nil && topic != p.cfg.positions {
		r.Value = []byte{} // nil would be a tombstone, which deletes the key's history
	}
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, ck.Header(h))
	}
	err := p.client.Produce(r, nil)
	if err == nil && p.gapless {
		p.manifest.add(r.TopicPartition, i)
	}
	return err
}

func (p *producer) size(job *driver.Job, i int) int64 {
	m := &job.Messages[i]
	n := recordOverhead + len(job.KeyOf(i)) + len(m.Payload)
	for _, h := range m.Headers {
		n += recordOverhead + len(h.Key) + len(h.Value)
	}
	return int64(n)
}

// await handles the next delivery report, or looks for a fault if none comes.
func (p *producer) await(ctx context.Context, job *driver.Job, poll <-chan time.Time) error {
	if len(p.client.reports) > 0 && ctx.Err() == nil { // much cheaper than the select
		return p.report(job, <-p.client.reports)
	}
	select {
	case event := <-p.client.reports:
		return p.report(job, event)
	case <-poll:
		return p.fault(job)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *producer) report(job *driver.Job, event ck.Event) error {
	flying, bytes := p.flying, p.flyingBytes
	i, err := p.landed(job, event)
	switch {
	case err == nil:
		return nil
	case is(err, ck.ErrPurgeQueue) && p.flying > 0:
		// A failure stopped the client, which now refuses new messages. The
		// report with the cause is still to come.
		return nil
	case !tooLarge(err):
		return p.explain(job.TopicOf(i), err)
	case flying == 1:
		job.Reject(i, fmt.Sprintf("too large: %d bytes exceed the topic's max.message.bytes", bytes))
	default:
		// The broker refuses a record batch as a whole. Halve the window until
		// the batches fit, or the message at fault travels alone.
		p.window.Store(min(bytes, p.window.Load()) / 2)
	}
	return driver.Transient(err)
}

// landed takes a reported message out of flight, and confirms it if it arrived.
func (p *producer) landed(job *driver.Job, event ck.Event) (int, error) {
	m := event.(*ck.Message)
	i, named := m.Opaque.(int)
	err := m.TopicPartition.Error
	if !named {
		i, err = p.manifest.take(m.TopicPartition)
	}
	p.flying--
	p.flyingBytes -= p.size(job, i)
	if err != nil {
		return i, err
	}
	job.Confirm(i)
	if last := p.client.lastError.Load(); last != nil && !last.IsFatal() {
		p.client.lastError.CompareAndSwap(last, nil)
	}
	return i, nil
}

// fault publishes the client's last error, and returns it if waiting is futile.
func (p *producer) fault(job *driver.Job) error {
	last := p.client.lastError.Load()
	switch {
	case last == nil || len(p.client.reports) > 0:
		return nil
	case last.Code() == ck.ErrGaplessGuarantee:
		return nil // the report of the failed message follows, with the cause
	case last.IsFatal():
		return *last
	case len(p.manifest) == 0 && len(p.topics) == 0 && (last.Code() == ck.ErrAuthentication || last.Code() == ck.ErrSsl):
		// A restarting broker can cause these too, so a producer that has
		// worked waits: replacing it could repeat messages.
		return *last
	}
	job.Waiting(*last)
	return nil
}

// abandon withdraws what is queued, and collects the answers to what was sent
// so that a resend repeats as little as possible.
func (p *producer) abandon(job *driver.Job, poll <-chan time.Time) {
	// Purge fails only on a closed client. It is repeated because a retry puts
	// messages back in the queue.
	purge := func() { _ = p.client.Purge(ck.PurgeQueue | ck.PurgeNonBlocking) }
	purge()
	for deadline := time.After(grace); p.flying > 0; {
		select {
		case event := <-p.client.reports:
			_, _ = p.landed(job, event) // the first failure is the cause; these follow from it
		case <-poll:
			purge()
		case <-deadline:
			return
		}
	}
}

// topicFault is a failure that concerns one topic, and is no reason to fail over.
type topicFault struct{ error }

func (t topicFault) Unwrap() error { return t.error }

// explain turns a message's failure into what its operator needs to know.
func (p *producer) explain(topic string, err error) error {
	if is(err, ck.ErrFatal, ck.ErrPurgeQueue) {
		err = cmp.Or(p.client.GetFatalError(), err)
	}
	return explainTopic(topic, p.cfg.Partition, err)
}

func explainTopic(topic string, partition int32, err error) error {
	switch {
	case is(err, ck.ErrTopicAuthorizationFailed, ck.ErrClusterAuthorizationFailed):
		return topicFault{fmt.Errorf("topic %s: permission denied: %w", topic, err)}
	case is(err, ck.ErrUnknownPartition):
		return topicFault{fmt.Errorf("topic %s has no partition %d: %w", topic, partition, err)}
	case is(err, ck.ErrUnknownTopicOrPart, ck.ErrUnknownTopic):
		return topicFault{fmt.Errorf("topic %s does not exist: %w", topic, err)}
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}

func tooLarge(err error) bool { return is(err, ck.ErrMsgSizeTooLarge, ck.ErrRecordListTooLarge) }
