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
	pollMillis = 100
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
	last   *partition
	paused bool
	// No record is taken after a fault, since the client may have stepped over some.
	failed bool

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
		r.failed = true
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
	if len(r.batch) == 0 {
		r.consumer.Fetch(pollMillis, r.add)
	}
	for event := r.consumer.Poll(0); event != nil; event = r.consumer.Poll(0) {
		switch e := event.(type) {
		case ck.Error:
			r.handleError(e)
		case *ck.Message: // the next reader diverts the partition anew
			r.check(fmt.Errorf("partition %d has left the input's queue", e.TopicPartition.Partition))
			return
		}
	}
	if len(r.batch) > 0 {
		r.batch = r.taker.hand(r.batch, pauseDelay)
	}
	r.pause(len(r.batch) > 0)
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

func (r *reader) add(f *sinkkafka.Fetched) {
	if r.failed {
		return
	} else if f.Err != nil && f.Err.Code() != ck.ErrPartitionEOF {
		r.handleError(*f.Err)
		return
	}
	if r.last == nil || r.last.id != f.Partition {
		if r.last = r.owned[f.Partition]; r.last == nil {
			return
		}
	}
	if f.Err != nil {
		r.batch = append(r.batch, record{Message: input.Message{Offset: f.Offset - 1}, from: r.last, passed: true})
		return
	}
	r.batch = append(r.batch, record{from: r.last})
	m := &r.batch[len(r.batch)-1].Message
	m.Topic, m.Key, m.Payload, m.Headers = r.taker.spec.Topic, f.Key, f.Value, f.Headers
	m.Partition, m.Offset, m.Placed, m.Time = f.Partition, f.Offset, true, f.Millis*int64(time.Millisecond)
	if f.Millis < 0 || f.Millis >= math.MaxInt64/int64(time.Millisecond) {
		m.Time = time.Now().UnixNano()
	}
	if r.cluster == sink.Failover {
		m.Headers = append(m.Headers, sink.Header{Key: failoverHeader})
	}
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
		r.check(errMisplaced)
	default:
		r.check(err)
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
