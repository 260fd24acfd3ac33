//go:build cgo

package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/input"
	"penstock/pkg/sink"
	sinkkafka "penstock/pkg/sink/kafka"
)

const (
	batchRecords = 1024
	batchSize    = 512 << 10
	pollMillis   = 100
	// pauseDelay is how long the taker may be busy before fetching is paused, which throws away what was fetched ahead.
	pauseDelay = 500 * time.Millisecond
	// closePatience covers draining, the last commit and leaving the group.
	closePatience = drainPatience + 3*time.Second
)

// errMisplaced ends a reader, so that the next finds its place again.
var errMisplaced = errors.New("an offset is out of range")

// reader is one consumer, from its start to its first fault that librdkafka does not mend by itself.
type reader struct {
	taker    *taker
	consumer *sinkkafka.Consumer
	cluster  sink.Cluster
	name     string
	report   func(fault error)
	fail     context.CancelCauseFunc

	// The polling goroutine's, which alone changes owned.
	batch  []record
	size   int
	last   *partition
	paused bool

	mu    sync.Mutex
	owned map[int32]*partition
	// committing keeps commits in order.
	committing sync.Mutex
	progress   chan struct{}

	// The topic has been found, and the group joined.
	found, joined atomic.Bool
	// trouble is the client's latest error since the cluster last answered.
	trouble atomic.Pointer[ck.Error]
}

// read gives a cluster's records to the taker until ctx ends or there is a fault.
func read(ctx context.Context, t *taker, cluster sink.Cluster, report func(fault error)) error {
	consumer, err := sinkkafka.NewConsumer(t.spec, cluster, t.group, t.feed.Log)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r := &reader{
		taker: t, consumer: consumer, cluster: cluster, name: "kafka " + t.spec.BootstrapServers,
		fail: fail, owned: map[int32]*partition{}, progress: make(chan struct{}, 1),
	}
	if cluster == sink.Failover {
		r.name = "kafka " + t.spec.Failover.BootstrapServers
	}
	r.report = func(fault error) {
		if ctx.Err() == nil {
			report(r.explain(fault))
		}
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		r.run(ctx)
	}()
	<-ctx.Done()
	select {
	case <-closed:
	case <-time.After(closePatience):
		// Nothing interrupts a commit to a coordinator that is away, so the consumer is left to close when that times out.
		for _, p := range r.partitions() {
			p.gone.Store(true)
		}
	}
	if err := context.Cause(ctx); !errors.Is(err, errMisplaced) {
		return r.explain(err)
	}
	return nil
}

func (r *reader) explain(fault error) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r.name, fault)
}

func (r *reader) run(ctx context.Context) {
	var helpers sync.WaitGroup
	helpers.Go(func() { r.watch(ctx) })
	helpers.Go(func() { r.keepCommitting(ctx) })
	for started := false; ctx.Err() == nil; r.poll() {
		if !started && r.found.Load() {
			started = true
			r.check(r.start(ctx))
		}
	}
	r.release(r.partitions())
	helpers.Wait()
	r.consumer.Close()
}

func (r *reader) check(err error) {
	if err != nil {
		r.fail(err)
	}
}

func (r *reader) partitions() []*partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.owned))
}

// poll gathers what has arrived, and hands it on. While the taker is held up, it goes on polling with fetching paused, to stay in the group.
func (r *reader) poll() {
	timeout := pollMillis
	if len(r.batch) > 0 {
		timeout = 0
	}
	for r.handle(r.consumer.Poll(timeout)) && len(r.batch) < batchRecords && r.size < batchSize {
		timeout = 0
	}
	if len(r.batch) > 0 {
		r.hand(pauseDelay)
	}
	r.pause(len(r.batch) > 0)
}

func (r *reader) hand(patience time.Duration) {
	if r.batch = r.taker.hand(r.batch, patience); len(r.batch) == 0 {
		r.size = 0
	}
}

func (r *reader) pause(paused bool) {
	if r.paused == paused {
		return
	}
	set := r.consumer.Resume
	if r.paused = paused; paused {
		set = r.consumer.Pause
	}
	r.check(set(r.list(idsOf(r.partitions()), 0)))
}

// handle reports whether the event was a record.
func (r *reader) handle(event ck.Event) bool {
	switch e := event.(type) {
	case *ck.Message:
		if err := e.TopicPartition.Error; err != nil {
			r.fail(err)
			return false
		}
		r.add(e)
		return true
	case ck.PartitionEOF:
		if p := r.owned[e.Partition]; p != nil {
			r.batch = append(r.batch, record{Message: input.Message{Offset: int64(e.Offset) - 1}, from: p, passed: true})
		}
	case ck.Error:
		r.handleError(e)
	}
	return false
}

func (r *reader) add(m *ck.Message) {
	at := m.TopicPartition
	if r.last == nil || r.last.id != at.Partition {
		if r.last = r.owned[at.Partition]; r.last == nil {
			return
		}
	}
	message := input.Message{Topic: r.taker.spec.Topic, Key: m.Key, Payload: m.Value, Partition: at.Partition, Offset: int64(at.Offset), Placed: true}
	if ms := m.Timestamp.UnixMilli(); ms >= 0 && ms < math.MaxInt64/int64(time.Millisecond) {
		message.Time = m.Timestamp.UnixNano()
	} else {
		message.Time = time.Now().UnixNano()
	}
	for _, h := range m.Headers {
		message.Headers, r.size = append(message.Headers, sink.Header(h)), r.size+len(h.Key)+len(h.Value)
	}
	if r.cluster == sink.Failover {
		message.Headers = append(message.Headers, sink.Header{Key: failoverHeader})
	}
	r.batch, r.size = append(r.batch, record{Message: message, from: r.last}), r.size+len(m.Key)+len(m.Value)
}

func (r *reader) handleError(err ck.Error) {
	switch err.Code() {
	case ck.ErrAllBrokersDown: // an earlier error tells why
		r.trouble.CompareAndSwap(nil, &err)
	case ck.ErrTransport, ck.ErrResolve, ck.ErrSsl, ck.ErrAuthentication, ck.ErrTimedOut, ck.ErrMaxPollExceeded:
		r.trouble.Store(&err)
	case ck.ErrAutoOffsetReset, ck.ErrLogTruncation:
		r.taker.feed.Log.Warn("an offset is out of range", "error", err)
		r.taker.feed.Warn("range", "an offset was out of range: "+err.Error())
		r.fail(errMisplaced)
	default:
		r.fail(err)
	}
}

// list gives partitions of the topic, all with one offset.
func (r *reader) list(ids []int32, offset ck.Offset) []ck.TopicPartition {
	list := make([]ck.TopicPartition, len(ids))
	for i, id := range ids {
		list[i] = ck.TopicPartition{Topic: &r.taker.spec.Topic, Partition: id, Offset: offset}
	}
	return list
}

func idsOf(partitions []*partition) (ids []int32) {
	for _, p := range partitions {
		ids = append(ids, p.id)
	}
	return ids
}
