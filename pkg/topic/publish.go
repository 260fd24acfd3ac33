package topic

import (
	"context"
	"slices"

	"github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Accept stores what a buffer or publisher sends, and returns once it is synced.
func (t *Tenant) Accept(ctx context.Context, req *nodev1.PublishRequest) (err error) {
	messages := make([]topiclog.Message, len(req.Messages))
	for i, p := range req.Messages {
		m := &messages[i]
		*m = topiclog.Message{Topic: p.Topic, Payload: p.Payload, QoS: byte(min(req.Qos, 2)), Retain: req.Retain}
		if len(p.Headers)%2 != 0 {
			return model.Invalid("headers must be pairs")
		} else if len(p.Headers) > 0 {
			var properties packets.Properties
			for pair := range slices.Chunk(p.Headers, 2) {
				properties.User = append(properties.User, packets.User{Key: pair[0], Value: pair[1]})
			}
			if m.Properties, err = packet.PassedOn(&properties); err != nil {
				return model.Invalid("%v", err)
			}
		}
		if err := t.admissible(m); err != nil {
			return model.Invalid("%v", err)
		}
	}
	if len(messages) == 0 {
		return nil
	}
	return t.publish(ctx, messages)
}

func (t *Tenant) publish(ctx context.Context, messages []topiclog.Message) error {
	receipt, err := t.log.Publish(ctx, messages)
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}
