package topic

import (
	"context"
	"errors"
	"slices"

	"github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Accept stores what a buffer or publisher sends, and returns once it is synced. It leaves out what would come back to the store.
func (t *Tenant) Accept(ctx context.Context, store *model.Object, req *nodev1.PublishRequest) (_ *nodev1.PublishResponse, err error) {
	e, answer, messages := t.current.Load(), &nodev1.PublishResponse{Refusals: map[uint32]string{}}, make([]topiclog.Message, 0, len(req.Messages))
	var circle error
	for i, p := range req.Messages {
		m := topiclog.Message{Topic: p.Topic, Payload: p.Payload, QoS: byte(min(req.Qos, 2)), Retain: req.Retain}
		if m.Properties, err = userProperties(p.Headers); err == nil {
			err = t.admissible(&m)
		}
		if err != nil {
			return nil, model.Invalid("%v", err)
		} else if i == 0 || p.Topic != req.Messages[i-1].Topic {
			circle = e.circles.check(e.tree, store, p.Topic)
		}
		if circle != nil {
			answer.Refusals[uint32(i)] = circle.Error()
		} else {
			messages = append(messages, m)
		}
	}
	if len(messages) == 0 {
		return answer, nil
	}
	return answer, t.publish(ctx, messages)
}

func userProperties(headers []string) ([]byte, error) {
	if len(headers) == 0 {
		return nil, nil
	} else if len(headers)%2 != 0 {
		return nil, errors.New("headers must be pairs")
	}
	var properties packets.Properties
	for pair := range slices.Chunk(headers, 2) {
		properties.User = append(properties.User, packets.User{Key: pair[0], Value: pair[1]})
	}
	return packet.PassedOn(&properties)
}

func (t *Tenant) publish(ctx context.Context, messages []topiclog.Message) error {
	receipt, err := t.log.Publish(ctx, messages)
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}
