package topic

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"google.golang.org/protobuf/encoding/protowire"

	"penstock/pkg/broker/filter"
	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/journal"
	"penstock/pkg/kind"
	"penstock/pkg/sink/mqtt"
	"penstock/pkg/wake"
)

const (
	// sessionExpiry is how long the other broker is asked to queue for this one.
	sessionExpiry = 28 * 24 * time.Hour
	// window bounds the messages that wait for a sync.
	window    = 1024
	roomDelay = 200 * time.Millisecond
)

var (
	errRetired = errors.New("the route is no longer in the model")
	errCut     = fmt.Errorf("it is larger than %s, so only its start is kept", kind.Size(mqtt.MaxDelivery))
)

// subscribe makes one connection to another broker, and acknowledges each of its messages once that is synced here.
func (r *route) subscribe(ctx context.Context) error {
	settings, err := settingsOf(r.connection)
	if err == nil && (r.subscriber == nil || !reflect.DeepEqual(r.subscriber.MQTTConnection, settings)) {
		r.subscriber, err = mqtt.NewSubscriber(r.subscription(settings, sessionExpiry))
	}
	if err != nil {
		return err
	}
	return r.subscriber.Receive(ctx, &intake{route: r, ctx: ctx, pending: make(chan arrival, window)})
}

func (r *route) subscription(settings kind.MQTTConnection, expiry time.Duration) mqtt.Subscription {
	return mqtt.Subscription{
		MQTTConnection: settings, ClientID: "penstock" + digest(r.tenant.identity + r.id)[:15], Expiry: expiry,
		Filters: []mqtt.Filter{{Topic: r.spec().MQTTTopic, QoS: r.qos}}, Window: window, RetainAsPublished: true,
	}
}

// retire tries to end the session on the other broker, which would otherwise queue until that expires.
func (r *route) retire() {
	ctx, cancel := context.WithTimeout(r.tenant.life, grace)
	defer cancel()
	if settings, err := settingsOf(r.connection); err == nil {
		if subscriber, err := mqtt.NewSubscriber(r.subscription(settings, 0)); err == nil {
			_ = subscriber.Receive(ctx, farewell{}) // it ends with an error either way
		}
	}
}

type farewell struct{}

func (farewell) Subscribed([]mqtt.Grant, bool) error { return errRetired }
func (farewell) Message(mqtt.Delivery) error         { return errRetired }
func (farewell) Drain()                              {}

// intake takes one connection's messages into the log.
type intake struct {
	*route
	ctx     context.Context
	pending chan arrival
	start   sync.Once
	acker   sync.WaitGroup
	// The latest topic's.
	name, origin string
	mark         []byte
}

// arrival has no receipt if nothing was written for it.
type arrival struct {
	receipt *topiclog.Receipt
	ack     func()
}

func (in *intake) Subscribed(grants []mqtt.Grant, _ bool) error {
	if refusal := grants[0].Refusal; refusal != nil {
		return fmt.Errorf("the subscription is refused: %w", refusal)
	}
	in.connecting.Store(false)
	in.watch(nil)
	return nil
}

func (in *intake) Message(d mqtt.Delivery) error {
	receipt, err := in.store(d)
	if err == nil && d.Ack != nil {
		in.start.Do(func() { in.acker.Go(in.acknowledge) })
		in.pending <- arrival{receipt, d.Ack}
	}
	return err
}

// acknowledge stops doing so after a failed sync, which also ends the log and with it the route.
func (in *intake) acknowledge() {
	var err error
	for a := range in.pending {
		if err == nil && a.receipt != nil {
			err = a.receipt.Wait(context.WithoutCancel(in.ctx))
		}
		if err == nil {
			a.ack()
		}
	}
}

func (in *intake) Drain() {
	close(in.pending)
	in.acker.Wait()
}

func (in *intake) store(d mqtt.Delivery) (*topiclog.Receipt, error) {
	if d.Topic != in.name {
		in.name, in.origin, in.mark = d.Topic, in.originOf(d.Topic), in.tenant.mark(d.Topic)
	}
	m := []topiclog.Message{{Time: in.tenant.log.Now().UnixNano(), Topic: d.Topic, Payload: d.Payload, QoS: d.QoS, Retain: d.Retained, Origin: in.origin}}
	refusal := readProperties(&m[0], d.Properties)
	if d.Repeated || bytes.Contains(d.Properties, in.mark) { // this topic has it already
		return nil, nil
	} else if d.Size > len(d.Payload) {
		refusal = errCut
	}
	if refusal = cmp.Or(refusal, in.tenant.admissible(&m[0]), in.wanted(d.Topic)); refusal != nil {
		return nil, in.setAside(&m[0], refusal)
	}
	// To wait, rather than hang up, holds the other broker back and loses nothing at QoS 0 that it can still send.
	for held := false; ; held = true {
		receipt, err := in.tenant.log.Publish(in.ctx, m)
		if !errors.Is(err, journal.ErrFull) {
			if held && err == nil {
				in.watch(nil)
			}
			return receipt, err
		}
		in.watch(func() error { return err })
		if !wake.After(in.ctx, roomDelay) {
			return nil, err
		}
	}
}

// readProperties gives a message, which has its Time, those that pass through and its expiry.
func readProperties(m *topiclog.Message, written []byte) (err error) {
	if len(written) == 0 {
		return nil
	}
	var p packets.Properties
	if err := p.Unpack(bytes.NewBuffer(protowire.AppendBytes(nil, written)), packets.PUBLISH); err != nil {
		return fmt.Errorf("its MQTT 5 properties are malformed: %w", err)
	}
	if m.Properties, err = packet.PassedOn(&p); p.MessageExpiry != nil {
		m.Expires = m.Time + int64(*p.MessageExpiry)*int64(time.Second)
	}
	return err
}

func (r *route) wanted(topic string) error {
	if !filter.Match(r.spec().MQTTTopic, topic) {
		return errors.New("its topic is not the one that was subscribed to")
	}
	return nil
}

// admissible refuses a message that no client could have published.
func (t *Tenant) admissible(m *topiclog.Message) error {
	limit := t.current.Load().broker.Spec.(*kind.Broker).MaxPacketSize
	if size := len(m.Topic) + len(m.Properties) + len(m.Payload); kind.Size(size) > limit {
		return fmt.Errorf("too large: %d bytes exceed the broker's max_packet_size, %s", size, limit)
	}
	return filter.CheckName(m.Topic)
}
