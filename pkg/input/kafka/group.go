//go:build cgo

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
	sinkkafka "penstock/pkg/sink/kafka"
	"penstock/pkg/wake"
)

// start joins the group, or takes the fixed partitions.
func (r *reader) start(ctx context.Context) error {
	var fixed []int32
	for _, id := range r.taker.spec.Partitions {
		fixed = append(fixed, int32(id))
	}
	if len(fixed) > 0 {
		return r.assign(ctx, fixed)
	}
	return r.consumer.Subscribe(r.taker.spec.Topic, func(_ *ck.Consumer, event ck.Event) error {
		r.pause(false) // or a partition would still be paused when it comes back
		var ids []int32
		var leaving []*partition
		switch e := event.(type) {
		case ck.AssignedPartitions:
			for _, at := range e.Partitions {
				ids = append(ids, at.Partition)
			}
			r.check(r.assign(ctx, ids))
		case ck.RevokedPartitions:
			for _, at := range e.Partitions {
				if p := r.owned[at.Partition]; p != nil {
					leaving = append(leaving, p)
				}
			}
			r.release(leaving)
		}
		return nil
	})
}

// assign begins to read partitions. Its first commit puts their new notes in place.
func (r *reader) assign(ctx context.Context, ids []int32) error {
	ctx, cancel := context.WithTimeout(ctx, r.taker.spec.Timeout)
	defer cancel()
	partitions, err := r.place(ctx, ids)
	if err != nil {
		return fmt.Errorf("find the offsets of group %s: %w", r.taker.group, err)
	}
	starts, assign := r.list(ids, 0), r.consumer.Assign
	for i, p := range partitions {
		starts[i].Offset = ck.Offset(p.synced.Load())
		r.consumer.Divert(r.taker.spec.Topic, p.id)
	}
	if r.consumer.GetRebalanceProtocol() == "COOPERATIVE" {
		assign = r.consumer.IncrementalAssign
	}
	if err := assign(starts); err != nil {
		return err
	}
	r.mu.Lock()
	for _, p := range partitions {
		r.owned[p.id] = p
	}
	r.mu.Unlock()
	r.taker.gauges.add(partitions)
	r.commit(partitions)
	r.joined.Store(true)
	r.report(nil)
	return nil
}

// place finds where to go on in each partition, and reports those whose offset is out of range.
func (r *reader) place(ctx context.Context, ids []int32) (partitions []*partition, err error) {
	t := r.taker
	committed, err := r.ask(ctx, r.consumer.Committed, ids, 0)
	starts, startErr := r.ask(ctx, r.consumer.OffsetsForTimes, ids, ck.OffsetBeginning)
	ends, endErr := r.ask(ctx, r.consumer.OffsetsForTimes, ids, ck.OffsetEnd)
	if err := cmp.Or(err, startErr, endErr); err != nil {
		return nil, err
	}
	var replays map[int32]ck.TopicPartition
	replay := ""
	if from, _ := t.spec.Replay(); !from.IsZero() { // the model has parsed it
		replay = from.Format(time.RFC3339Nano)
		if replays, err = r.ask(ctx, r.consumer.OffsetsForTimes, ids, ck.Offset(from.UnixMilli())); err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		at := place{start: int64(starts[id].Offset), end: int64(ends[id].Offset), offset: max(int64(committed[id].Offset), unknown)}
		if metadata := committed[id].Metadata; metadata != nil && at.offset != unknown {
			note := parseNote(*metadata)
			at.offset, at.replayed = max(at.offset, int64(t.router.Ingest.Reached(note.track))), note.replayed
		}
		if at.replayed == "" {
			at.replayed = r.recallReplay(id)
		}
		at, warning, missed := at.settle(t.spec.Start == kind.StartLatest, replay, int64(replays[id].Offset))
		if warning != "" {
			warning = fmt.Sprintf("%s: partition %d: %s", r.name, id, warning)
			t.gauges.missed.Add(uint64(missed))
			t.feed.Log.Warn(warning)
			t.feed.Warn("range", "")
			t.feed.Warn(fmt.Sprint("range ", r.cluster, id), warning)
		}
		partitions = append(partitions, newPartition(id, at, func() { wake.Signal(r.progress) }))
	}
	return partitions, nil
}

// ask puts a question about partitions until it has all the answers.
func (r *reader) ask(
	ctx context.Context, question func([]ck.TopicPartition, int) ([]ck.TopicPartition, error), ids []int32, offset ck.Offset,
) (map[int32]ck.TopicPartition, error) {
	answers := map[int32]ck.TopicPartition{}
	if len(ids) == 0 {
		return answers, nil
	}
	return answers, sinkkafka.Persist(ctx, r.patience(), func(timeout int) error {
		list, err := question(r.list(ids, offset), timeout)
		for _, answer := range list {
			answers[answer.Partition], err = answer, cmp.Or(err, answer.Error)
		}
		return err
	})
}

// release gives partitions up, after committing as much of what was read as gets synced in time.
func (r *reader) release(partitions []*partition) {
	if len(partitions) == 0 {
		return
	}
	for _, p := range partitions {
		p.leaving.Store(true)
	}
	drained, deadline := make(chan struct{}), time.Now().Add(drainPatience)
	r.batch = r.taker.hand(append(r.batch, record{drained: func() { close(drained) }}), drainPatience)
	select {
	case <-drained:
	case <-time.After(time.Until(deadline)):
	}
	r.mu.Lock()
	for _, p := range partitions {
		p.gone.Store(true)
		delete(r.owned, p.id)
	}
	r.mu.Unlock()
	if r.last = nil; !r.consumer.AssignmentLost() {
		r.commit(partitions)
	}
}

// keepCommitting runs beside the polling, so records that are synced during one commit share the next.
func (r *reader) keepCommitting(ctx context.Context) {
	spec := r.taker.spec
	for tick := time.Tick(spec.CommitInterval); ; {
		least := int64(spec.CommitEvery)
		select {
		case <-ctx.Done():
			return
		case <-r.progress:
		case <-tick:
			least = 0
		}
		partitions := r.partitions()
		for _, p := range partitions {
			least -= p.synced.Load() - p.committed.Load()
		}
		if least <= 0 {
			r.commit(partitions)
		}
	}
}

// commit may fail with no harm but repeats, and is tried again with the next.
func (r *reader) commit(partitions []*partition) {
	r.committing.Lock()
	defer r.committing.Unlock()
	var offsets []ck.TopicPartition
	var due []*partition
	for _, p := range partitions {
		if synced := p.synced.Load(); synced != p.committed.Load() {
			at := ck.TopicPartition{Topic: &r.taker.spec.Topic, Partition: p.id, Offset: ck.Offset(synced), Metadata: new(p.note.String())}
			offsets, due = append(offsets, at), append(due, p)
		}
	}
	if len(due) == 0 {
		return
	}
	answers, err := r.consumer.CommitOffsets(offsets)
	for _, answer := range answers {
		err = cmp.Or(err, answer.Error)
	}
	subject := fmt.Sprint("commit ", r.cluster)
	if err != nil {
		r.taker.feed.Warn(subject, fmt.Sprintf("%s: the last commit for group %s failed, so records may be read again: %v", r.name, r.taker.group, err))
		return
	}
	r.taker.feed.Warn(subject, "")
	for i, p := range due {
		p.committed.Store(int64(offsets[i].Offset))
	}
	if err := r.rememberReplays(due); err != nil {
		r.taker.feed.Warn(subject, "the replay is not noted on this host, so a reset of the group's offsets would repeat it: "+err.Error())
	}
}
