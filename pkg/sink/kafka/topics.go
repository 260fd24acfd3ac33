//go:build cgo

package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/template"
)

const (
	batchOverhead = 128 // more than a record batch and its one record add to key, value and headers
	// quietSpell is how long without an answer makes MaxPayload ask again, and so notice an outage.
	quietSpell = 10 * time.Second
)

// invalidTopic is the error for a name that no topic can have.
type invalidTopic struct{ error }

// ask is persist for a job, which it keeps informed.
func (p *producer) ask(ctx context.Context, job *driver.Job, request func(context.Context) error) error {
	return persist(ctx, func() error { return p.fault(job) }, request)
}

// meet makes sure that the topic exists, and counts its partitions.
func (p *producer) meet(ctx context.Context, job *driver.Job, topic string) error {
	if p.topics[topic] != nil {
		return nil
	}
	if err := template.KafkaTopic.Check(topic); err != nil { // the client panics on a long name
		return invalidTopic{err}
	}
	spec, creates := p.cfg.creation(topic)
	created := false
	return p.ask(ctx, job, func(ctx context.Context) error {
		answer, err := p.client.metadata(ctx, &topic)
		if err != nil {
			return err
		}
		count, err := len(answer.Topics[topic].Partitions), failure(answer.Topics[topic].Error)
		if is(err, ck.ErrUnknownTopicOrPart) && creates {
			if err = nil; !created {
				err = p.client.create(ctx, spec)
				created = err == nil
			}
		}
		switch {
		case is(err, ck.ErrTopicException):
			return invalidTopic{fmt.Errorf("invalid topic %q: the cluster refuses the name, as when another differs only in . and _", topic)}
		case errors.As(err, new(topicFault)):
			return err
		case err != nil:
			return p.explain(topic, err)
		case count == 0:
			return errNotYet
		case p.cfg.partitionOf(topic) != ck.PartitionAny:
			count = 1
		}
		p.topics[topic] = make(partitions, count)
		return nil
	})
}

// creation says whether a missing topic is created, and how.
func (c cluster) creation(topic string) (spec ck.TopicSpecification, wanted bool) {
	spec = ck.TopicSpecification{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}
	if t := c.TopicCreation; t.Enabled {
		spec.NumPartitions, spec.ReplicationFactor = int(t.Partitions), int(t.ReplicationFactor)
	}
	if topic != c.positions {
		return spec, c.TopicCreation.Enabled
	}
	// Compaction leaves the newest segment alone, and a start reads all of it.
	spec.NumPartitions, spec.Config = 1, map[string]string{"cleanup.policy": "compact", "segment.bytes": strconv.Itoa(16 << 20)}
	return spec, true
}

func (c *client) create(ctx context.Context, spec ck.TopicSpecification, options ...ck.CreateTopicsAdminOption) error {
	results, err := c.admin.CreateTopics(ctx, []ck.TopicSpecification{spec}, options...)
	if err == nil {
		err = failure(results[0].Error)
	}
	switch {
	case err == nil || is(err, ck.ErrTopicAlreadyExists):
		return nil
	case unanswered(err):
		return err
	}
	return topicFault{fmt.Errorf("topic %s does not exist, and cannot be created: %w", spec.Topic, err)}
}

// setting returns one of a topic's settings, or "" if the cluster will not tell.
func (p *producer) setting(ctx context.Context, job *driver.Job, topic, name string) (value string, err error) {
	tries := 0
	err = p.ask(ctx, job, func(ctx context.Context) error {
		if tries++; tries > 3 { // some servers name no controller, for which the request waits
			_, err := p.client.metadata(ctx, &topic)
			return err
		}
		results, err := p.client.admin.DescribeConfigs(ctx, []ck.ConfigResource{{Type: ck.ResourceTopic, Name: topic}})
		if err == nil {
			value = results[0].Config[name].Value
		} else if unanswered(err) {
			return err
		}
		return nil
	})
	return value, err
}

// limit returns the size of the largest record batch that both client and topic take.
func (p *producer) limit(ctx context.Context, job *driver.Job, topic string) (int, error) {
	text, err := p.setting(ctx, job, topic, "max.message.bytes")
	if limit, _ := strconv.Atoi(text); limit > 0 {
		return min(limit, p.cfg.messageMax()), nil
	}
	return p.cfg.messageMax(), err
}

func (p *producer) MaxPayload(ctx context.Context, job *driver.Job) (int, error) {
	if time.Since(p.heard) > quietSpell {
		clear(p.limits)
	}
	topic := job.TopicOf(0)
	limit, known := p.limits[topic]
	if !known {
		err := p.meet(ctx, job, topic)
		if errors.As(err, new(invalidTopic)) { // for Send to reject
			limit, err = p.cfg.messageMax(), nil
		} else if err == nil {
			limit, err = p.limit(ctx, job, topic)
			p.limits[topic], p.heard = limit, time.Now()
		}
		if err != nil {
			return 0, err
		}
	}
	return limit - batchOverhead - int(p.size(job, 0)) + len(job.Messages[0].Payload), nil
}
