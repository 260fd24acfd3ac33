//go:build cgo

package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink/internal/driver"
)

// meetPositions makes sure that the positions' topic exists and forgets nothing.
func (p *producer) meetPositions(ctx context.Context, job *driver.Job) error {
	topic := p.cfg.positions
	if err := p.meet(ctx, job, topic); err != nil {
		return err
	}
	policy, err := p.setting(ctx, job, topic, "cleanup.policy")
	if policy != "" && policy != "compact" {
		return fmt.Errorf("topic %s would let positions expire: set its cleanup.policy to compact", topic)
	}
	return err
}

// readPositions returns the last committed value of each key with the prefix.
func (p *producer) readPositions(ctx context.Context, job *driver.Job, prefix []byte) (map[string][]byte, error) {
	start := ck.TopicPartition{Topic: &p.cfg.positions, Offset: ck.OffsetBeginning}
	end, err := p.logEnd(ctx, job, start)
	if err != nil {
		return nil, err
	}
	consumer, err := connect(p.cfg.with("transactional.id", ""), ck.NewConsumer, ck.ConfigMap{
		"isolation.level": "read_committed", "enable.partition.eof": true, "auto.offset.reset": "earliest",
		"group.id": "penstock", "enable.auto.commit": false, // it joins no group, but must name one
		"fetch.wait.max.ms": 50, "fetch.queue.backoff.ms": 10, "queued.max.messages.kbytes": 4096, "log_level": 0,
	})
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	if err := consumer.Assign([]ck.TopicPartition{start}); err != nil {
		return nil, err
	}
	positions := map[string][]byte{}
	for next := ck.Offset(0); next < end; {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		switch event := consumer.Poll(int(pollInterval.Milliseconds())).(type) {
		case *ck.Message:
			if event.TopicPartition.Error != nil {
				return nil, event.TopicPartition.Error
			}
			if key, ours := bytes.CutPrefix(event.Key, prefix); ours && len(event.Value) > 0 {
				positions[string(key)] = event.Value
			} else if ours {
				delete(positions, string(key))
			}
			next = event.TopicPartition.Offset + 1
			job.Alive()
		case ck.PartitionEOF:
			if next = event.Offset; next < end {
				job.Waiting(errors.New("the positions lie behind another writer's open transaction"))
			}
		case ck.Error:
			if is(event, ck.ErrTopicAuthorizationFailed) {
				return nil, fmt.Errorf("permission denied: %w", event)
			} else if !is(event, ck.ErrGroupAuthorizationFailed) {
				job.Waiting(event)
			}
		}
	}
	return positions, nil
}

// logEnd returns the offset after the last record, committed or not. The end
// that a consumer sees could lie before our last position, held back by another
// writer's open transaction.
func (p *producer) logEnd(ctx context.Context, job *driver.Job, of ck.TopicPartition) (end ck.Offset, err error) {
	err = p.ask(ctx, job, func(ctx context.Context) error {
		answer, err := p.client.admin.ListOffsets(ctx, map[ck.TopicPartition]ck.OffsetSpec{of: ck.LatestOffsetSpec},
			ck.SetAdminIsolationLevel(ck.IsolationLevelReadUncommitted))
		if err != nil {
			return err
		}
		for _, info := range answer.ResultInfos {
			end = info.Offset
			if info.Error.Code() == ck.ErrNoError && end >= 0 {
				return nil
			} else if !is(info.Error, ck.ErrNoError, ck.ErrUnknownTopicOrPart, ck.ErrOffsetNotAvailable) { // a new leader's answers
				return info.Error
			}
		}
		return errNotYet
	})
	return end, err
}
