//go:build cgo

package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/certs"
	"penstock/pkg/sink/internal/reach"
)

// Probe tries each cluster and the topic, unless that has placeholders, and
// explains a failure. It sends no data and creates nothing.
func Probe(ctx context.Context, cfg kind.Kafka) []sink.Finding {
	return probeAll(ctx, cfg, inspectOwnTopic)
}

// inspector looks further, once a cluster has answered. Its note may be empty.
type inspector func(context.Context, *client, cluster) (note string, err error)

func inspectOwnTopic(ctx context.Context, c *client, to cluster) (string, error) {
	if topic, _, _ := templates(to.Kafka); to.Topic != "" && topic.Fixed() {
		return c.inspect(ctx, to, topic.Expand("", ""))
	}
	return "", nil
}

func probeAll(ctx context.Context, cfg kind.Kafka, inspect inspector) []sink.Finding {
	clusters, err := usable(cfg)
	if err != nil {
		return []sink.Finding{{Subject: "kafka", Err: err}}
	}
	findings := each(clusters, func(c cluster) sink.Finding { return probe(ctx, c, inspect) })
	if cfg.Failover != nil {
		findings[1].Subject += " (failover)"
	}
	return findings
}

// each calls f on all the inputs at once.
func each[In, Out any](inputs []In, f func(In) Out) []Out {
	outputs := make([]Out, len(inputs))
	var calls sync.WaitGroup
	for i, input := range inputs {
		calls.Go(func() { outputs[i] = f(input) })
	}
	calls.Wait()
	return outputs
}

func probe(ctx context.Context, to cluster, inspect inspector) sink.Finding {
	notes, err := visit(ctx, to, inspect)
	if err != nil {
		return sink.Finding{Subject: to.name(), Err: cmp.Or(ctx.Err(), err)}
	}
	return sink.Finding{Subject: to.name(), Note: strings.Join(notes, "; ")}
}

func visit(ctx context.Context, to cluster, inspect inspector) (notes []string, err error) {
	// An idempotent client would ask for a producer id.
	c, err := newClient(to.with("allow.auto.create.topics", "false").with("enable.idempotence", "").with("enable.gapless.guarantee", ""),
		slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer c.close()
	brokers, err := c.brokers(ctx)
	if err != nil {
		return nil, explainSilence(ctx, to, err)
	}
	unreachable := slices.DeleteFunc(each(brokers, func(b ck.BrokerMetadata) error {
		return reach.Dial(ctx, net.JoinHostPort(b.Host, strconv.Itoa(b.Port)))
	}), func(err error) bool { return err == nil })
	if len(unreachable) == len(brokers) {
		return nil, misdirected(unreachable[0])
	}
	notes = []string{fmt.Sprintf("connected, and reached %d of %d brokers", len(brokers)-len(unreachable), len(brokers))}
	for _, err := range unreachable {
		notes = append(notes, err.Error())
	}
	note, err := inspect(ctx, c, to)
	if note != "" {
		notes = append(notes, note)
	}
	return notes, err
}

// brokers lists at least one, or gives the client's reason why it cannot.
func (c *client) brokers(ctx context.Context) (brokers []ck.BrokerMetadata, err error) {
	ctx, cancel := context.WithTimeout(ctx, reach.Patience)
	defer cancel()
	err = persist(ctx, func() error {
		if last := c.lastError.Load(); last != nil && (c.allDown.Load() || is(*last, ck.ErrAuthentication)) {
			return *last
		}
		return nil
	}, func(ctx context.Context) error {
		answer, err := c.metadata(ctx, nil)
		if err != nil {
			return err
		}
		if brokers = answer.Brokers; len(brokers) == 0 {
			return errNotYet
		}
		return nil
	})
	if last := c.lastError.Load(); err != nil && last != nil {
		err = *last
	}
	return brokers, err
}

// learnedBroker matches an error about a broker that the cluster has named. The
// client leaves its bootstrap servers as soon as it knows one.
var learnedBroker = regexp.MustCompile(`^(?:\w+://)?(\S+:\d+)/\d+: `)

func misdirected(fault error) error {
	return fmt.Errorf("the cluster answers, but gives addresses (advertised.listeners) that fail from here: %w", fault)
}

// explainSilence looks below the Kafka protocol, since librdkafka reports most
// faults there alike.
func explainSilence(ctx context.Context, to cluster, err error) error {
	if is(err, ck.ErrAuthentication) {
		return fmt.Errorf("login refused; check the sasl section: %w", err)
	}
	var conf *tls.Config
	if to.UsesTLS() {
		var confErr error
		if conf, confErr = certs.Config(to.TLS); confErr != nil { // such as a folder of CAs, which librdkafka takes
			return err
		}
	}
	faults := each(servers(to.KafkaCluster), func(address string) error {
		if _, rest, found := strings.Cut(address, "://"); found {
			address = rest
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			address = net.JoinHostPort(strings.Trim(address, "[]"), "9092")
		}
		return reach.Diagnose(ctx, address, conf)
	})
	if !slices.Contains(faults, nil) {
		return errors.Join(faults...)
	}
	if broker := learnedBroker.FindStringSubmatch(err.Error()); broker != nil {
		if fault := reach.Diagnose(ctx, broker[1], conf); fault != nil {
			return misdirected(fault)
		}
	}
	switch {
	case is(err, ck.ErrSsl):
		return fmt.Errorf("TLS failed: %w", err)
	case to.SASL == nil:
		return fmt.Errorf("the server takes the connection but gives no answer, so it wants a SASL login or is not Kafka: %w", err)
	}
	return fmt.Errorf("the server takes the connection but does not answer as Kafka: %w", err)
}

// inspect finds out whether the sink could write to the topic.
func (c *client) inspect(ctx context.Context, to cluster, topic string) (note string, err error) {
	ctx, cancel := context.WithTimeout(ctx, reach.Patience)
	defer cancel()
	answer, err := c.metadata(ctx, &topic)
	if err != nil {
		return "", explainTopic(topic, to.Partition, err)
	}
	count := len(answer.Topics[topic].Partitions)
	spec, creates := to.creation(topic)
	switch err := failure(answer.Topics[topic].Error); {
	case is(err, ck.ErrUnknownTopicOrPart) && creates:
		return "topic " + topic + " will be created", c.create(ctx, spec, ck.SetAdminValidateOnly(true))
	case err != nil:
		return "", explainTopic(topic, to.Partition, err)
	case int(to.Partition) >= count:
		return "", fmt.Errorf("topic %s has no partition %d", topic, to.Partition)
	}
	note = fmt.Sprintf("topic %s has %d partitions", topic, count)
	switch rights := c.rights(ctx, topic); {
	case len(rights) == 0:
		return note + ", and the right to write shows only on the first message", nil
	case !slices.Contains(rights, ck.ACLOperationWrite):
		return "", fmt.Errorf("topic %s: permission denied: this login may not write to it", topic)
	}
	return note, nil
}

// rights lists what the login may do with the topic, or nothing if the cluster does not tell.
func (c *client) rights(ctx context.Context, topic string) []ck.ACLOperation {
	ctx, cancel := context.WithTimeout(ctx, reach.Patience/2)
	defer cancel()
	answer, err := c.admin.DescribeTopics(ctx, ck.NewTopicCollectionOfTopicNames([]string{topic}),
		ck.SetAdminOptionIncludeAuthorizedOperations(true))
	if err != nil {
		return nil
	}
	return answer.TopicDescriptions[0].AuthorizedOperations
}
