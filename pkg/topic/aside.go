package topic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"penstock/pkg/aside"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// The headers of a message that a forward or subscription has set aside, in this order.
const (
	routeHeader      = "penstock-route"
	retainHeader     = "penstock-retain"
	propertiesHeader = "penstock-properties"
)

// setAside syncs a message that the route can never pass on. Past the topic's limit it fails, and so the route waits.
func (r *route) setAside(m *topiclog.Message, reason error) error {
	in := aside.Inbound{
		Point: vqt.Point{Time: m.Time},
		Message: &sink.Message{Topic: m.Topic, Payload: m.Output(), Headers: []sink.Header{
			{Key: routeHeader, Value: []byte(r.key())}, {Key: retainHeader, Value: strconv.AppendBool(nil, m.Retain)}, {Key: propertiesHeader, Value: m.Properties},
		}},
	}
	if !r.inbound {
		in.Origin = fmt.Sprintf("message %d, %s", m.ID, r.name)
	} else if errors.Is(reason, errCut) {
		in.Message.Headers[0].Value = nil
	}
	_, err := r.tenant.stage.env().Shelf.Keep(r.head.ID, r.spec().MaxSetAside, []*nodev1.ShelfEntry{in.Entry(r.head.Path, reason)})
	return err
}

// Desk implements aside.Store.
func (t *Topic) Desk(*model.Object) (*aside.Desk, error) {
	if t.stage.catchUp(); !t.shown().tenant.Running() {
		return nil, errNoBroker
	}
	return &t.desk, nil
}

func forwarded(in aside.Inbound) bool {
	return in.Message != nil && len(in.Message.Headers) == 3 && in.Message.Headers[0].Key == routeHeader
}

// retake gives each message to the route that set it aside, with its present settings.
func (t *Topic) retake(ctx context.Context, all []aside.Inbound) ([]error, error) {
	v := t.shown()
	var undecoded []error
	if inbound := slices.DeleteFunc(slices.Clone(all), forwarded); len(inbound) > 0 {
		desk, err := t.input.Desk(v.object)
		if err == nil {
			undecoded, err = desk.Retake(ctx, inbound)
		}
		if err != nil {
			return nil, err
		}
	}
	refusals := make([]error, len(all))
	var halt error // stands for all later sends, which would each wait for it
	for i, in := range all {
		switch {
		case !forwarded(in):
			refusals[i], undecoded = undecoded[0], undecoded[1:]
		case halt != nil:
			refusals[i] = halt
		default:
			if refusals[i], halt = v.resend(ctx, in.Message); halt != nil {
				refusals[i] = halt
			}
		}
	}
	return refusals, nil
}

func (v view) resend(ctx context.Context, m *sink.Message) (refusal, failure error) {
	i := slices.IndexFunc(v.routes, func(r *route) bool {
		return r.key() == string(m.Headers[0].Value) || r.class+r.identity == string(m.Headers[0].Value)
	})
	if len(m.Headers[0].Value) == 0 {
		return errCut, nil
	} else if i < 0 {
		return errors.New("the topic no longer has that forward or subscription"), nil
	}
	r, retain, properties := v.routes[i], string(m.Headers[1].Value) == "true", m.Headers[2].Value
	if r.connection == nil || r.inbound {
		again := topiclog.Message{Topic: kind.Target(r.target, m.Topic), Payload: m.Payload, QoS: 1, Retain: retain, Properties: properties}
		if r.inbound {
			again.Topic, again.Origin, refusal = m.Topic, r.originOf(m.Topic), r.wanted(m.Topic)
		}
		if refusal = cmp.Or(refusal, v.tenant.admissible(&again)); refusal != nil {
			return refusal, nil
		}
		return nil, v.tenant.publish(ctx, []topiclog.Message{again})
	} else if r.held != "" {
		return errors.New(r.held), nil
	}
	out, release, err := v.tenant.outlets.take(r.connection, r.qos)
	if err != nil {
		return nil, err
	}
	defer release()
	o := r.outbound(m.Topic)
	result := out.Send(ctx, sink.Batch{Messages: []sink.Message{{Topic: o.to, Payload: m.Payload, Retain: retain, Properties: properties, Headers: o.headers}}})
	if len(result.Rejected) > 0 {
		return errors.New(result.Rejected[0].Reason), nil
	}
	return nil, result.Err
}
