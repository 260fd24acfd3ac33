package topic

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"net"
	"slices"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
)

// grace is how long a send that is getting on may outlast its route, so that a clean stop repeats nothing.
const grace = 3 * time.Second

// via is the user property that marks a forwarded message with the topic that it left.
const via = "penstock-via"

// mark stands for one topic of this broker, among those of all systems.
func (t *Tenant) mark(topic string) []byte { return []byte(digest(t.identity + topic)) }

// originOf is the Origin of what the route's connection gave on a topic. No client's id has a zero byte.
func (r *route) originOf(topic string) string {
	return "\x00" + digest(net.JoinHostPort(addressOf(r.connection))+" "+topic)
}

// export forwards to another broker, and acknowledges what that has confirmed.
func (r *route) export(ctx context.Context) error {
	out, release, err := r.tenant.outlets.take(r.connection, r.qos)
	if err != nil {
		return err
	}
	defer release()
	sending, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() {
		if out.Trouble() != nil {
			abort()
		}
		time.AfterFunc(grace, abort)
	})()
	if r.show().Queued == 0 {
		r.watch(nil)
	}
	for {
		messages, err := r.consumer.Next(ctx)
		if err != nil {
			return err
		}
		settled, err := r.send(sending, out, messages)
		if settled > 0 {
			err = cmp.Or(r.consumer.Ack(messages[settled-1].ID).Wait(context.WithoutCancel(ctx)), err)
		}
		if err != nil {
			return err
		}
	}
}

// send gives how many of the messages are confirmed, set aside or left out, and why not all.
func (r *route) send(ctx context.Context, out sink.Sink, messages []topiclog.Message) (settled int, err error) {
	var batch sink.Batch
	var places []int // of the batch's messages
	var o outbound
	now := r.tenant.log.Now().UnixNano()
	for i := range messages {
		m := &messages[i]
		if m.Topic != o.from {
			o = r.outbound(m.Topic)
		}
		switch {
		case m.Origin == o.origin, m.Expires != 0 && m.Expires <= now:
		case bytes.Contains(m.Properties, o.headers[0].Value):
			r.looped.Add(1)
		default:
			places = append(places, i)
			batch.Messages = append(batch.Messages, sink.Message{Topic: o.to, Payload: m.Output(), Retain: m.Retain, Properties: propertiesOf(m, now), Headers: o.headers})
		}
	}
	if r.show().Error == "" { // a failure shows until something gets through
		r.watch(out.Trouble)
	}
	result := out.Send(ctx, batch)
	if result.Settled > 0 || result.Err == nil {
		r.watch(nil)
	}
	for _, rejection := range result.Rejected {
		if err := r.setAside(&messages[places[rejection.Index]], errors.New(rejection.Reason)); err != nil {
			return places[rejection.Index], err
		}
	}
	return append(places, len(messages))[result.Settled], result.Err
}

// outbound is what a route's messages of one topic share.
type outbound struct {
	from, to string
	// origin is that of a message that has come from where it would go.
	origin  string
	headers []sink.Header
}

func (r *route) outbound(topic string) outbound {
	to := kind.Target(r.target, topic)
	return outbound{topic, to, r.originOf(to), []sink.Header{{Key: via, Value: r.tenant.mark(topic)}}}
}

// propertiesOf adds the time that a message has left.
func propertiesOf(m *topiclog.Message, now int64) []byte {
	if m.Expires == 0 {
		return m.Properties
	}
	seconds := min((m.Expires-now-1)/int64(time.Second)+1, math.MaxUint32)
	return binary.BigEndian.AppendUint32(append(slices.Clip(m.Properties), packets.PropMessageExpiry), uint32(seconds))
}
