package publisher

import (
	"cmp"
	"context"
	"sort"
	"time"

	"penstock/pkg/flow"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
)

// limitsLast is how long a topic's size limit is trusted.
const limitsLast = 30 * time.Second

// limits are the largest payloads that the topics of the cluster in use take, with no key.
type limits struct {
	cluster sink.Cluster
	byTopic map[string]int
	since   time.Time
}

// aim learns which cluster is in use, and sets the items' size limits. It waits for a broker that is known to be down.
func (h *handler) aim(ctx context.Context, items []*payload.Item) error {
	topic, limit, asked := "", 0, false
	for _, item := range items {
		if item == nil {
			continue
		}
		if !asked || item.Topic != topic {
			var known bool
			if limit, known = h.limits.byTopic[item.Topic]; !known || !asked {
				target, err := h.outlet.Target(ctx, sink.Message{Topic: item.Topic, Key: []byte{}})
				if err != nil {
					return err
				}
				if limit = target.MaxPayload; target.Cluster != h.limits.cluster || !asked && time.Since(h.limits.since) > limitsLast {
					if h.limits = (limits{target.Cluster, map[string]int{}, time.Now()}); asked {
						return h.aim(ctx, items)
					}
				}
				h.limits.byTopic[item.Topic] = limit
			}
			topic, asked = item.Topic, true
		}
		item.MaxSize = max(1, limit-len(item.Key))
	}
	return nil
}

// parcel is the messages for a load's points from from up to to.
type parcel struct {
	*payload.Output
	from, to int
	cluster  sink.Cluster
}

func (p *parcel) batch() sink.Batch { return sink.Batch{Messages: p.Messages, Cluster: p.cluster} }

// pack is encode for as much of a load as can go, in one parcel.
func (h *handler) pack(ctx context.Context, l *load) (*parcel, error) {
	if err := h.aim(ctx, l.items); err != nil {
		return nil, err
	}
	return h.encode(ctx, l, 0, l.points.Len(), &h.outputs[0])
}

// encode sets aside the points that the format cannot hold, before any later one is sent.
// If the shelf is full, the parcel ends before the first of them.
func (h *handler) encode(ctx context.Context, l *load, from, to int, into *payload.Output) (*parcel, error) {
	cluster := cmp.Or(h.limits.cluster, sink.Primary) // if all is filtered, none was asked for
	request := payload.Request{Points: l.points.Slice(from, to), Items: l.items[from:to], Registry: h.outlet.registry(cluster), Into: into}
	out, err := h.format.Encode(ctx, request)
	if err != nil {
		return nil, err
	}
	p := &parcel{out, from, to, cluster}
	if err := h.setAside(l, p, out.Rejected); err != nil {
		if first := out.Rejected[0].Index; first > 0 && !l.whole {
			return h.encode(ctx, l, from, from+first, into)
		}
		return nil, err
	}
	return p, nil
}

func (h *handler) setAside(l *load, p *parcel, rejected []payload.Rejection) error {
	if len(rejected) == 0 {
		return nil
	}
	h.keeper.Begin(l.Delivery, h.Router.Model.Tree())
	for _, r := range rejected {
		if index := p.from + r.Index; index < l.Points.Len() {
			h.keeper.Point(index, r.Reason)
		}
	}
	return h.keeper.Sync()
}

// setAsideMessages keeps the points of messages that the broker can never take, so that a replay can encode them anew.
func (h *handler) setAsideMessages(l *load, p *parcel, messages []sink.Rejection) error {
	var points []payload.Rejection
	for _, m := range messages {
		for i, r := p.Ranges[m.Index].From, p.Ranges[m.Index]; i < r.To; i++ {
			if p.carries(i, i+1) == 1 {
				points = append(points, payload.Rejection{Index: i, Reason: m.Reason})
			}
		}
	}
	return h.setAside(l, p, points)
}

// before counts the filtered and the rejected among the parcel's leading points.
func (p *parcel) before(count int) (filtered, rejected int) {
	return sort.SearchInts(p.Filtered, count), sort.Search(len(p.Rejected), func(i int) bool { return p.Rejected[i].Index >= count })
}

// carries counts those of the parcel's points from first up to end that are in a message.
func (p *parcel) carries(first, end int) int {
	filteredBefore, rejectedBefore := p.before(first)
	filtered, rejected := p.before(end)
	return max(0, end-first-(filtered-filteredBefore)-(rejected-rejectedBefore))
}

// outcome is what the parcel adds to a load's, once the load's points up to end are done with.
func (p *parcel) outcome(l *load, end int) flow.Outcome {
	filtered, rejected := p.before(min(end, l.Points.Len()) - p.from)
	return flow.Outcome{Count: end - p.from, Filtered: filtered, SetAside: rejected}
}
