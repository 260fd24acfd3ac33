package topic

import (
	"context"

	"penstock/pkg/broker/filter"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
)

// forward copies messages to another topic of the broker. The copies and the position are one commit, so a crash repeats nothing.
func (r *route) forward(ctx context.Context) error {
	for {
		messages, err := r.consumer.Next(ctx)
		if err != nil {
			return err
		}
		copies := make([]topiclog.Message, 0, len(messages))
		for i := range messages {
			m := &messages[i]
			target := kind.Target(r.target, m.Topic)
			if target == m.Topic {
				continue
			} else if refusal := filter.CheckName(target); refusal == nil {
				copies = append(copies, topiclog.Message{
					Topic: target, Payload: m.Output(), QoS: m.QoS, Retain: m.Retain, Expires: m.Expires, Properties: m.Properties, Origin: m.Origin,
				})
			} else if err := r.setAside(m, refusal); err != nil {
				return err
			}
		}
		if _, err := r.tenant.log.Publish(ctx, copies, r.consumer.Through(messages[len(messages)-1].ID)); err != nil {
			return err
		}
		r.watch(nil)
	}
}
