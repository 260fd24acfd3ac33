//go:build cgo

package kafka

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/reach"
)

// Consumer is a librdkafka consumer that commits nothing by itself.
type Consumer struct {
	*ck.Consumer
	*queue
	logs *logRelay
}

// NewConsumer makes one for a cluster of an input. It subscribes to nothing yet.
func NewConsumer(in *kind.KafkaInput, which sink.Cluster, group string, log *slog.Logger) (*Consumer, error) {
	clusters, err := readersOf(in, group)
	if err = cmp.Or(err, checkBuild(clusters)); err != nil {
		return nil, err
	}
	return newConsumer(clusters[which-sink.Primary], log)
}

func newConsumer(from cluster, log *slog.Logger) (*Consumer, error) {
	own := ck.ConfigMap{}
	logs := from.relayLogs(own, log)
	handle, err := connect(from, ck.NewConsumer, own)
	if err != nil {
		logs.close()
		return nil, err
	}
	return &Consumer{handle, newQueue(handle), logs}, nil
}

// Close leaves the group. No other call may be in progress.
func (c *Consumer) Close() {
	c.destroy()
	_ = c.Consumer.Close() // fails only the second time
	c.logs.close()
}

// Persist repeats a request in short tries, each with its timeout in milliseconds, until it is answered, ctx ends, or fault gives a reason not to.
func Persist(ctx context.Context, fault func() error, request func(timeout int) error) error {
	return persist(ctx, fault, func(ctx context.Context) error { return request(timeLeft(ctx)) })
}

// CheckInput is Check for an input.
func CheckInput(in *kind.KafkaInput) error {
	clusters, err := readersOf(in, cmp.Or(in.Group, "penstock"))
	if err != nil {
		return err
	}
	c, err := newConsumer(clusters[0].offline(), slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	c.Close()
	return Check(*in.Sink().Kafka)
}

// ProbeInput is Probe for an input that reads. It joins no group and commits nothing.
func ProbeInput(ctx context.Context, in *kind.KafkaInput, group string) []sink.Finding {
	return probeAll(ctx, *in.Sink().Kafka, func(ctx context.Context, c *client, _ cluster) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, reach.Patience)
		defer cancel()
		answer, err := c.metadata(ctx, &in.Topic)
		if err == nil {
			err = failure(answer.Topics[in.Topic].Error)
		}
		if is(err, ck.ErrUnknownTopicOrPart) {
			return "", fmt.Errorf("topic %s does not exist", in.Topic)
		} else if err != nil {
			return "", fmt.Errorf("topic %s: %w", in.Topic, err)
		}
		count := len(answer.Topics[in.Topic].Partitions)
		if i := slices.IndexFunc(in.Partitions, func(p int) bool { return p >= count }); i >= 0 {
			return "", fmt.Errorf("topic %s has no partition %d", in.Topic, in.Partitions[i])
		}
		note, rights := fmt.Sprintf("topic %s has %d partitions", in.Topic, count), c.rights(ctx, in.Topic)
		switch {
		case len(rights) == 0:
		case !slices.Contains(rights, ck.ACLOperationRead):
			return "", fmt.Errorf("topic %s: permission denied: this login may not read it", in.Topic)
		case !in.ReadOnly && !slices.Contains(rights, ck.ACLOperationWrite):
			note += ", and this login may not write to it, so writes would wait"
		}
		members, err := c.members(ctx, group)
		return note + members, err
	})
}

// members describes a group, unless the cluster does not tell.
func (c *client) members(ctx context.Context, group string) (note string, err error) {
	answer, err := c.admin.DescribeConsumerGroups(ctx, []string{group}, ck.SetAdminOptionIncludeAuthorizedOperations(true))
	if err != nil {
		return "; the right to use group " + group + " shows only on joining", nil //nolint:nilerr // not every cluster describes groups
	}
	g := answer.ConsumerGroupDescriptions[0]
	if is(g.Error, ck.ErrGroupAuthorizationFailed) || len(g.AuthorizedOperations) > 0 && !slices.Contains(g.AuthorizedOperations, ck.ACLOperationRead) {
		return "", fmt.Errorf("group %s: permission denied: this login may not use it", group)
	}
	return fmt.Sprintf("; group %s has %d members", group, len(g.Members)), nil
}
