//go:build cgo

package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	sinkkafka "penstock/pkg/sink/kafka"
	"penstock/pkg/wake"
)

const (
	watchDelay = time.Second
	// silence is how long a cluster may leave a question unanswered while the client reports errors.
	// Those alone mean little, since one broker of many may be down.
	silence = 3 * time.Second
)

// watch keeps asking the cluster, to know the lag also while fetching is paused, and to notice its loss.
func (r *reader) watch(ctx context.Context) {
	var last error
	for again := true; again; again = wake.After(ctx, watchDelay) {
		err := r.findTopic(ctx)
		if err != nil && !sameCode(err, last) {
			r.report(err)
		}
		if last = err; err != nil {
			continue
		}
		if r.found.Store(true); r.joined.Load() {
			r.report(nil)
		}
		r.measure(ctx)
	}
}

// sameCode keeps an outage from filling the log, since the client's texts hold changing figures.
func sameCode(a, b error) bool {
	first, ok := errors.AsType[ck.Error](a)
	second, _ := errors.AsType[ck.Error](b)
	return ok && first.Code() == second.Code()
}

// patience gives the client's error once a question has waited out the silence.
func (r *reader) patience() func() error {
	asked := time.Now()
	return func() error {
		if trouble := r.trouble.Load(); trouble != nil && time.Since(asked) > silence {
			return *trouble
		}
		return nil
	}
}

func (r *reader) findTopic(ctx context.Context) error {
	spec := r.taker.spec
	ctx, cancel := context.WithTimeout(ctx, spec.Timeout)
	defer cancel()
	var topic ck.TopicMetadata
	err := sinkkafka.Persist(ctx, r.patience(), func(timeout int) error {
		answer, err := r.consumer.GetMetadata(&spec.Topic, false, timeout)
		if err == nil {
			topic = answer.Topics[spec.Topic]
		}
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer for %v", spec.Timeout)
	} else if err != nil {
		return err
	}
	r.trouble.Store(nil)
	switch i := slices.IndexFunc(spec.Partitions, func(id int) bool { return id >= len(topic.Partitions) }); {
	case topic.Error.Code() == ck.ErrUnknownTopicOrPart:
		return fmt.Errorf("topic %s does not exist", spec.Topic)
	case topic.Error.Code() != ck.ErrNoError:
		return fmt.Errorf("topic %s: %w", spec.Topic, topic.Error)
	case i >= 0:
		return fmt.Errorf("topic %s has no partition %d", spec.Topic, spec.Partitions[i])
	}
	return nil
}

// measure finds the partitions' ends.
func (r *reader) measure(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	partitions := r.partitions()
	ends, err := r.ask(ctx, r.consumer.OffsetsForTimes, idsOf(partitions), ck.OffsetEnd)
	for _, p := range partitions {
		if err != nil {
			p.end.Store(unknown)
		} else {
			p.end.Store(int64(ends[p.id].Offset))
		}
	}
}
