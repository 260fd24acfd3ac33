package mqtt

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	packets3 "github.com/eclipse/paho.mqtt.golang/packets"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/reach"
)

// MaxDelivery is the largest payload that a subscriber takes whole.
const MaxDelivery = 8 << 20

// Subscription is what a subscriber asks of a broker.
type Subscription struct {
	kind.MQTTConnection
	// ClientID names the session, and is random if empty.
	ClientID string
	// Expiry is how long the broker keeps the session, and queues for it, with no connection. With 0 it keeps none.
	Expiry time.Duration
	// Filters are subscribed to on every connection, and Stale ones then unsubscribed from.
	Filters []Filter
	Stale   []string

	// The rest needs MQTT 5. Window is the most messages that may await their Ack.
	Window uint16
	// AlwaysRetained asks for retained messages even where the session has the filter already.
	AlwaysRetained bool
	// RetainAsPublished sets Retained on every message that its publisher had retained.
	RetainAsPublished bool
	// NoLocal leaves out what a client with this id published.
	NoLocal bool
}

// Filter is a topic filter, with the highest quality of service to deliver at.
type Filter struct {
	Topic string
	QoS   int
}

// Unshared gives the filter that topics match: that of a shared subscription lacks $share and the group.
func (f Filter) Unshared() string {
	if rest, shared := strings.CutPrefix(f.Topic, "$share/"); shared {
		_, rest, _ = strings.Cut(rest, "/")
		return rest
	}
	return f.Topic
}

// Grant is a broker's answer to a Filter.
type Grant struct {
	QoS     int
	Refusal error
}

// Delivery is a message from a broker. Its memory is the handler's to keep.
type Delivery struct {
	Topic   string
	Payload []byte
	// Size is the payload's length as sent. If it exceeds MaxDelivery, Payload has only the start.
	Size int
	QoS  byte
	// Retained says that the broker had the message before the subscription.
	Retained bool
	// Repeated marks a retained message that a resumed session got for subscribing again, as it does under
	// MQTT 3.1.1 and with AlwaysRetained. The session has had it before, unless its filter is new.
	Repeated bool
	// Properties are as in a sink.Message.
	Properties []byte
	// Ack is nil at QoS 0. Call it once the message is durable, in the order of delivery, from any goroutine.
	// It never blocks, and does nothing after its connection has ended: the broker then sends the message again.
	Ack func()
}

// Handler takes what comes on one connection. Its methods are called one at a time, and an error ends the connection.
type Handler interface {
	// Subscribed has the answer to each filter, and whether the broker had kept the session. Messages may come before it.
	// Refused filters are asked for again at each keep-alive, and it is called again with the answers.
	Subscribed(grants []Grant, resumed bool) error
	// Message may block for as long as it likes, which holds the broker back and keeps the connection.
	Message(Delivery) error
	// Drain comes after the last message, and waits for the Acks that are still to come. Those are sent before the connection closes.
	Drain()
}

// Subscriber connects to one broker. It serves one goroutine.
type Subscriber struct {
	// Subscription may be changed between connections, but for its connection, id and expiry.
	Subscription
	dialer dialer
}

// NewSubscriber does not connect.
func NewSubscriber(s Subscription) (*Subscriber, error) {
	cfg := kind.MQTT{MQTTConnection: s.MQTTConnection, ClientID: cmp.Or(s.ClientID, randomID()), CleanSession: s.Expiry == 0}
	if err := Check(cfg); err != nil {
		return nil, err
	}
	broker, _ := parseEndpoint(cfg.Broker) // Check has parsed it
	return &Subscriber{s, dialer{cfg: cfg, broker: broker, log: slog.New(slog.DiscardHandler)}}, nil
}

// Receive makes one connection, and gives the reason why it ended.
func (s *Subscriber) Receive(ctx context.Context, h Handler) error {
	attempt, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	in, err := negotiate(attempt, &s.dialer, s.connect3, s.connect5)
	if err != nil {
		return fmt.Errorf("connecting to %s: %w", s.dialer.broker.address, err)
	}
	return in.run(ctx, s.Subscription, h)
}

func (s *Subscriber) open(ctx context.Context, greet func(*inbound) error) (*inbound, error) {
	socket, err := s.dialer.open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, socket.abort)()
	in := &inbound{socket: socket, in: bufio.NewReader(socket), keepAlive: s.KeepAlive, woken: make(chan struct{}, 1)}
	if err := greet(in); err != nil {
		socket.abort()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return in, nil
}

func (s *Subscriber) connect5(ctx context.Context, wait time.Duration) (*inbound, error) {
	// No maximum packet size is stated, since a broker drops larger messages and tells nobody.
	terms := &packets.Properties{SessionExpiryInterval: new(uint32(min(math.Ceil(s.Expiry.Seconds()), math.MaxUint32)))}
	if s.Window > 0 {
		terms.ReceiveMaximum = &s.Window
	}
	return s.open(ctx, func(in *inbound) error {
		ack, err := s.dialer.greet5(in.socket, in.in, terms, wait)
		if err != nil {
			return err
		}
		if seconds := ack.Properties.ServerKeepAlive; seconds != nil && *seconds > 0 {
			in.keepAlive = time.Duration(*seconds) * time.Second
		}
		in.v5, in.resumed = true, ack.SessionPresent
		return nil
	})
}

func (s *Subscriber) connect3(ctx context.Context) (*inbound, error) {
	cfg := s.dialer.cfg
	connect := &packets3.ConnectPacket{
		FixedHeader: packets3.FixedHeader{MessageType: packets3.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4,
		CleanSession: cfg.CleanSession, ClientIdentifier: cfg.ClientID, Keepalive: uint16(cfg.KeepAlive / time.Second),
		UsernameFlag: cfg.Username != "", Username: cfg.Username, PasswordFlag: cfg.Password != "", Password: []byte(cfg.Password),
	}
	return s.open(ctx, func(in *inbound) error {
		_ = connect.Write(in.socket) // the read fails as well
		p, err := in.readPacket()
		switch {
		case err != nil:
			return err
		case p.typ != packets.CONNACK || len(p.body) != 2:
			return errMalformed
		case p.body[1] == packets3.ErrRefusedServerUnavailable:
			return packets3.ErrorRefusedServerUnavailable
		case p.body[1] != packets3.Accepted:
			return fmt.Errorf("%w: %w", errLogin, cmp.Or(packets3.ConnErrors[p.body[1]], errMalformed))
		}
		in.resumed = p.body[0]&1 != 0
		return nil
	})
}

// ProbeSubscription connects and subscribes in a session of its own, so that it takes no message from a running subscriber.
func ProbeSubscription(ctx context.Context, s Subscription) []sink.Finding {
	findings := probe(ctx, kind.MQTT{MQTTConnection: s.MQTTConnection, CleanSession: true}, "", "")
	if findings[0].Err != nil {
		return findings
	}
	trial := Subscription{MQTTConnection: s.MQTTConnection, Window: 1}
	for _, f := range s.Filters {
		trial.Filters = append(trial.Filters, Filter{f.Unshared(), f.QoS})
	}
	ctx, cancel := context.WithTimeout(ctx, reach.Patience)
	defer cancel()
	subscriber, _ := NewSubscriber(trial) // probe has checked it
	h := &trialHandler{done: cancel}
	if err := subscriber.Receive(ctx, h); h.grants == nil {
		return append(findings, sink.Finding{Subject: "subscriptions", Err: fmt.Errorf("the broker did not answer: %w", err)})
	}
	for i, g := range h.grants {
		findings = append(findings, sink.Finding{Subject: s.Filters[i].Topic, Err: g.Refusal, Note: fmt.Sprintf("subscribed at qos %d", g.QoS)})
	}
	return findings
}

type trialHandler struct {
	grants []Grant
	done   func()
}

func (h *trialHandler) Subscribed(grants []Grant, _ bool) error {
	h.grants = grants
	h.done()
	return nil
}

func (*trialHandler) Message(Delivery) error { return nil }

func (*trialHandler) Drain() {}
