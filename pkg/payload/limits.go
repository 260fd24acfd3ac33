package payload

import (
	"cmp"
	"context"
	"time"

	"penstock/pkg/sink"
)

// limitsLast is how long a topic's size limit is trusted.
const limitsLast = 30 * time.Second

// Broker is the part of a sink that knows what a message may carry.
type Broker interface {
	Target(context.Context, sink.Message) (sink.Target, error)
}

// Limits are the largest payloads that the topics of the cluster in use take, with no key.
type Limits struct {
	cluster sink.Cluster
	byTopic map[string]int
	since   time.Time
}

// Cluster is the one that was in use at the last Aim with an item.
func (l *Limits) Cluster() sink.Cluster { return cmp.Or(l.cluster, sink.Primary) }

// Aim learns which cluster is in use, and sets the items' size limits. It waits for a broker that is known to be down.
func (l *Limits) Aim(ctx context.Context, broker Broker, items []*Item) error {
	topic, limit, asked := "", 0, false
	for _, item := range items {
		if item == nil {
			continue
		}
		if !asked || item.Topic != topic {
			var known bool
			if limit, known = l.byTopic[item.Topic]; !known || !asked {
				target, err := broker.Target(ctx, sink.Message{Topic: item.Topic, Key: []byte{}})
				if err != nil {
					return err
				}
				if limit = target.MaxPayload; target.Cluster != l.cluster || !asked && time.Since(l.since) > limitsLast {
					if *l = (Limits{target.Cluster, map[string]int{}, time.Now()}); asked {
						return l.Aim(ctx, broker, items)
					}
				}
				l.byTopic[item.Topic] = limit
			}
			topic, asked = item.Topic, true
		}
		item.MaxSize = max(1, limit-len(item.Key))
	}
	return nil
}
