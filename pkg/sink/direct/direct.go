// Package direct is the sink for a Broker of the same system. It goes by the links, so it needs no port and no login.
package direct

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/mqtt"
	"penstock/pkg/sink/template"
	pb "penstock/proto/penstock/node/v1"
)

const (
	// A request ends with the message that takes it past chunkSize.
	chunkSize = 1 << 20
	// maxMessage keeps a request within what a node takes, whatever the broker would.
	maxMessage = 8 << 20
	// framing is about what a message takes in a request, beside its own bytes.
	framing = 16
)

// New takes a store's id, and its settings, which have an OwnBroker.
func New(store uint64, spec *kind.Sink, router *push.Router, log *slog.Logger) (sink.Sink, error) {
	c := newConn(store, spec, router)
	topic, err := mqtt.Topic(c.cfg)
	if err != nil {
		return nil, err
	}
	return driver.New(driver.Config{
		Name: "broker " + c.path, Topic: topic, MaxConns: 1, Timeout: c.cfg.Timeout, Log: log,
		Dial: func(ctx context.Context) (driver.Conn, error) {
			if _, err := c.publish(ctx, nil); err != nil {
				return nil, driver.Transient(err)
			}
			return c, nil
		},
	}), nil
}

// Probe tells whether the broker runs, and takes a store's messages.
func Probe(ctx context.Context, store uint64, spec *kind.Sink, router *push.Router) []sink.Finding {
	c := newConn(store, spec, router)
	_, err := c.publish(ctx, nil)
	return []sink.Finding{{Subject: "broker " + c.path, Err: err, Note: "it runs, and is reached by the links"}}
}

type conn struct {
	store  uint64
	cfg    kind.MQTT
	path   string
	router *push.Router
}

func newConn(store uint64, spec *kind.Sink, router *push.Router) conn {
	path, _ := spec.OwnBroker()
	return conn{store, *spec.MQTT, path, router}
}

func (conn) Close() {}

func (c conn) broker() (broker, host *model.Object) {
	tree := c.router.Model.Tree()
	if broker = tree.Get(c.path); broker == nil || broker.Kind != kind.BrokerKind {
		return nil, nil
	}
	return broker, tree.Host(broker)
}

// publish gives the reasons for the messages that the broker has refused, by their place.
func (c conn) publish(ctx context.Context, messages []*pb.Publication) (map[uint32]string, error) {
	broker, host := c.broker()
	if broker == nil {
		return nil, errors.New("it is not in the model")
	}
	req := &pb.PublishRequest{Store: c.store, Broker: broker.Path, Qos: uint32(c.cfg.QoS), Retain: c.cfg.Retain, Messages: messages}
	answer, err := pb.NewPublishServiceClient(c.router.Conn(host.ID)).Publish(ctx, req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	return answer.Refusals, nil
}

func (c conn) limit() int {
	if broker, _ := c.broker(); broker != nil {
		return min(int(broker.Spec.(*kind.Broker).MaxPacketSize), maxMessage)
	}
	return maxMessage
}

// overhead is no less than what MQTT puts around the payload.
func overhead(topic string, m *sink.Message) int {
	size := framing + len(topic)
	for _, h := range m.Headers {
		size += framing + len(h.Key) + len(h.Value)
	}
	return size
}

func (c conn) MaxPayload(_ context.Context, job *driver.Job) (int, error) {
	return c.limit() - overhead(job.TopicOf(0), &job.Messages[0]), nil
}

func (c conn) Send(ctx context.Context, job *driver.Job) error {
	for next, limit := job.Next(0), c.limit(); next < len(job.Messages); {
		var chunk []*pb.Publication
		var places []int
		for size := 0; next < len(job.Messages) && size < chunkSize; next = job.Next(next + 1) {
			topic, m := job.TopicOf(next), &job.Messages[next]
			if topic == "" && len(chunk) == 0 {
				return driver.ErrNoTopic
			} else if topic == "" {
				break
			} else if p, err := publication(topic, m, limit); err != nil {
				job.Reject(next, err.Error())
			} else {
				chunk, places, size = append(chunk, p), append(places, next), size+overhead(topic, m)+len(m.Payload)
			}
		}
		refusals, err := c.publish(ctx, chunk)
		if err != nil && c.cfg.QoS > 0 {
			return driver.Transient(err)
		} else if err != nil { // a second try could repeat them
			return err
		}
		for n, i := range places {
			if reason := refusals[uint32(n)]; reason != "" {
				job.Reject(i, reason)
			} else {
				job.Confirm(i)
			}
		}
	}
	return nil
}

func publication(topic string, m *sink.Message, limit int) (*pb.Publication, error) {
	if room := limit - overhead(topic, m); len(m.Payload) > room {
		return nil, fmt.Errorf("too large: the broker's limit leaves %d bytes for a payload of %d", max(0, room), len(m.Payload))
	}
	p := &pb.Publication{Topic: topic, Payload: m.Payload}
	for _, h := range m.Headers {
		if p.Headers = append(p.Headers, h.Key, string(h.Value)); !template.ValidMQTTText(h.Key) || !template.ValidMQTTText(string(h.Value)) {
			return nil, fmt.Errorf("invalid header %.60q: its name and value must be %s", h.Key, template.MQTTTextRule)
		}
	}
	if err := template.MQTTTopic.Check(topic); err != nil {
		return nil, err
	}
	return p, kind.CheckFilter(topic)
}
