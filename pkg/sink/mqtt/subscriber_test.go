package mqtt_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
	"penstock/pkg/sink/mqtt"
)

// contentType is an MQTT 5 property.
const contentType = "\x03\x00\x04text"

// listener is one connection of a subscriber.
type listener struct {
	t          *testing.T
	ctx        context.Context
	grants     chan []mqtt.Grant
	resumed    bool
	deliveries chan mqtt.Delivery
	// last are acknowledged only as the connection closes.
	last  []mqtt.Delivery
	ended chan error
	stop  func()
}

func (l *listener) Subscribed(grants []mqtt.Grant, resumed bool) error {
	l.resumed = resumed
	l.grants <- grants
	return nil
}

func (l *listener) Message(d mqtt.Delivery) error {
	select {
	case l.deliveries <- d:
		return nil
	case <-l.ctx.Done():
		return l.ctx.Err()
	}
}

func (l *listener) Drain() {
	for _, d := range l.last {
		d.Ack()
	}
}

func listen(t *testing.T, s mqtt.Subscription) *listener {
	subscriber, err := mqtt.NewSubscriber(s)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	l := &listener{t: t, ctx: ctx, grants: make(chan []mqtt.Grant, 10), deliveries: make(chan mqtt.Delivery), ended: make(chan error, 1)}
	done := make(chan struct{})
	l.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		l.ended <- subscriber.Receive(ctx, l)
	}()
	t.Cleanup(l.stop)
	return l
}

func await[T any](l *listener, c <-chan T) (v T) {
	l.t.Helper()
	select {
	case v = <-c:
	case err := <-l.ended:
		l.t.Fatalf("the connection ended: %v", err)
	case <-time.After(sinktest.Patience):
		l.t.Fatal("nothing came")
	}
	return v
}

func (l *listener) expect(payloads ...string) (all []mqtt.Delivery) {
	l.t.Helper()
	for _, want := range payloads {
		if all = append(all, await(l, l.deliveries)); string(all[len(all)-1].Payload) != want {
			l.t.Fatalf("got %.20q, want %.20q", all[len(all)-1].Payload, want)
		}
	}
	return all
}

func publish(t *testing.T, s sink.Sink, topic string, payloads ...string) {
	t.Helper()
	var messages []sink.Message
	for _, payload := range payloads {
		messages = append(messages, sink.Message{Topic: topic, Payload: []byte(payload), Properties: []byte(contentType)})
	}
	if err := s.Send(t.Context(), sink.Batch{Messages: messages}).Err; err != nil {
		t.Fatal(err)
	}
}

func TestSubscriber(t *testing.T) {
	t.Parallel()
	broker := service.StartMosquitto(t)
	for _, version := range versions {
		setUp := func(t *testing.T, qos int) (string, mqtt.Subscription, sink.Sink) {
			t.Parallel()
			cfg := config(broker.URL, "5")
			cfg.QoS = qos
			return t.Name(), mqtt.Subscription{
				MQTTConnection: config(broker.URL, version).MQTTConnection, ClientID: t.Name(), Expiry: time.Hour,
				Filters: []mqtt.Filter{{Topic: t.Name() + "/#", QoS: qos}},
			}, open(t, cfg)
		}
		for qos := 1; qos <= 2; qos++ {
			t.Run(fmt.Sprintf("%s/only what was not acknowledged at qos %d comes again", version, qos), func(t *testing.T) {
				topic, s, out := setUp(t, qos)
				l := listen(t, s)
				if grants := await(l, l.grants); !slices.Equal(grants, []mqtt.Grant{{QoS: qos}}) || l.resumed {
					t.Fatalf("got %v, resumed: %t", grants, l.resumed)
				}
				publish(t, out, topic, "1", "2", "3", "4")
				got := l.expect("1", "2", "3")
				if got[0].Topic != topic || version == "5" && string(got[0].Properties) != contentType {
					t.Errorf("got %+v", got[0])
				}
				got[0].Ack()
				l.last = got[1:2]
				l.stop()
				got[2].Ack()
				publish(t, out, topic, "5")
				listen(t, s).expect("3", "4", "5")
			})
		}
		t.Run(version+"/a stale filter is dropped", func(t *testing.T) {
			topic, s, out := setUp(t, 1)
			l := listen(t, s)
			await(l, l.grants)
			l.stop()
			s.Stale, s.Filters = []string{s.Filters[0].Topic}, []mqtt.Filter{{Topic: topic + "/new", QoS: 1}}
			l = listen(t, s)
			if await(l, l.grants); !l.resumed {
				t.Error("the session was not resumed")
			}
			publish(t, out, topic+"/old", "old")
			publish(t, out, topic+"/new", "new")
			l.expect("new")
		})
		t.Run(version+"/a payload that is too large is cut, and the next is whole", func(t *testing.T) {
			topic, s, out := setUp(t, 1)
			l := listen(t, s)
			await(l, l.grants)
			largest := strings.Repeat("x", mqtt.MaxDelivery)
			publish(t, out, topic, largest+largest[:1<<20], largest)
			if got := l.expect(largest[:4096], largest); got[0].Size != mqtt.MaxDelivery+1<<20 {
				t.Errorf("the size is %d", got[0].Size)
			}
		})
		t.Run(version+"/a handler that waits keeps the connection", func(t *testing.T) {
			topic, s, out := setUp(t, 1)
			s.KeepAlive = time.Second
			l := listen(t, s)
			await(l, l.grants)
			publish(t, out, topic, "1")
			select {
			case err := <-l.ended:
				t.Fatal(err)
			case <-time.After(3 * s.KeepAlive):
			}
			publish(t, out, topic, "2")
			l.expect("1", "2")
		})
	}
}
