package publisher

import (
	"context"

	"penstock/pkg/flow"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
)

// parcel is the messages for a load's points from from up to to.
type parcel struct {
	*payload.Output
	from, to int
	cluster  sink.Cluster
}

func (p *parcel) batch() sink.Batch { return sink.Batch{Messages: p.Messages, Cluster: p.cluster} }

// pack is encode for as much of a load as can go, in one parcel.
func (h *handler) pack(ctx context.Context, l *load) (*parcel, error) {
	if err := h.limits.Aim(ctx, h.outlet, l.items); err != nil {
		return nil, err
	}
	return h.encode(ctx, l, 0, l.points.Len(), &h.outputs[0])
}

// encode sets aside the points that the format cannot hold, before any later one is sent.
// If the shelf is full, the parcel ends before the first of them.
func (h *handler) encode(ctx context.Context, l *load, from, to int, into *payload.Output) (*parcel, error) {
	cluster := h.limits.Cluster()
	request := payload.Request{Points: l.points.Slice(from, to), Items: l.items[from:to], Registry: h.outlet.registries.Of(cluster), Into: into}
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

// outcome is what the parcel adds to a load's, once the load's points up to end are done with.
func (p *parcel) outcome(l *load, end int) flow.Outcome {
	filtered, rejected := p.Before(min(end, l.Points.Len()) - p.from)
	return flow.Outcome{Count: end - p.from, Filtered: filtered, SetAside: rejected}
}
