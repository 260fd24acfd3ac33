package publisher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/sink"
	"penstock/pkg/store"
	journalpb "penstock/proto/penstock/journal/v1"
	nodev1 "penstock/proto/penstock/node/v1"
)

// parcelPoints is large enough that the sink's pause between two sends counts for little.
const parcelPoints = 16384

// ship sends a load with the publisher's guarantee. The outcome stands even with an error.
func (h *handler) ship(ctx context.Context, l *load) (o flow.Outcome, err error) {
	switch {
	case h.spec.AtMostOnce():
		return h.sendAtMostOnce(ctx, l)
	case h.spec.ExactlyOnce:
		o, err = h.sendExactlyOnce(ctx, l)
	default:
		o, err = h.sendAll(ctx, l)
	}
	if l.whole && err != nil {
		return flow.Outcome{}, err
	}
	if o.SetAside = h.settle(l, o.Count); len(l.covers) > 0 {
		h.Receiver.Acknowledge(h.ID, l.Source, l.stream().ack(l.advance(h.progress(l), o)))
	}
	return o, err
}

func (h *handler) progress(l *load) *journalpb.Progress {
	return h.Receiver.Progress(h.ID, l.Source, l.Epoch)
}

// advance gives the progress of a load's epoch after an outcome.
func (l *load) advance(before *journalpb.Progress, o flow.Outcome) *journalpb.Progress {
	if !l.whole {
		return o.Advance(before, l.Positions(o.Count))
	}
	o.Count = int(l.covers.Count())
	o.Filtered += o.Count - l.Points.Len()
	return o.Advance(before, l.covers)
}

// settle counts the leading points that are on the shelf.
func (h *handler) settle(l *load, count int) (setAside int) {
	part := &flow.Delivery{Source: l.Source, Epoch: l.Epoch, Runs: l.Runs}
	if h.keeper.Begin(part, nil); h.spec.Order != kind.NewestFirst {
		return h.keeper.Settle(min(count, l.Points.Len()))
	}
	// The keeper takes ids in ascending order, and with all that lie between.
	var runs []flow.Run
	for _, run := range l.Runs {
		if run.Count = min(run.Count, count); run.Count > 0 {
			runs, count = append(runs, run), count-run.Count
		}
	}
	slices.SortFunc(runs, func(a, b flow.Run) int { return cmp.Compare(a.FirstID, b.FirstID) })
	for i, run := range runs {
		part.Runs = runs[i : i+1]
		setAside += h.keeper.Settle(run.Count)
	}
	return setAside
}

// sendAll goes on after a change of clusters, for which the rest must be encoded anew.
func (h *handler) sendAll(ctx context.Context, l *load) (o flow.Outcome, err error) {
	for range 3 { // there and back
		if err = h.FromSink(h.limits.Aim(ctx, h.outlet, l.items[o.Count:])); err == nil {
			err = h.pipeline(ctx, l, &o)
		}
		if !errors.Is(err, sink.ErrClusterChanged) {
			break
		}
	}
	return o, err
}

// pipeline adds to an outcome. It encodes each parcel while the one before is being confirmed.
func (h *handler) pipeline(ctx context.Context, l *load, o *flow.Outcome) error {
	turn := 0
	encode := func(from int) (*parcel, error) {
		turn++
		return h.encode(ctx, l, from, l.parcelEnd(from), &h.outputs[turn%2])
	}
	next, err := encode(o.Count)
	for err == nil && next != nil {
		p := next
		var encoding sync.WaitGroup
		if next = nil; p.to < l.points.Len() {
			encoding.Go(func() { next, err = encode(p.to) })
		}
		result := h.outlet.plain.Send(ctx, p.batch())
		encoding.Wait()
		end, failure := h.landed(l, p, result)
		o.Count, o.Filtered = end, o.Filtered+p.outcome(l, end).Filtered
		err = cmp.Or(failure, err)
	}
	return err
}

// parcelEnd prefers a place where the time changes, so that a scan stays in one message.
func (l *load) parcelEnd(from int) int {
	end := from + parcelPoints
	if l.whole || end >= l.points.Len() {
		return l.points.Len()
	}
	for end < l.points.Len() && l.points.Times[end] == l.points.Times[end-1] {
		end++
	}
	return end
}

// landed gives the end of the load's points that a send is done with.
func (h *handler) landed(l *load, p *parcel, result sink.Result) (end int, err error) {
	if err := h.setAside(l, p, p.PointsOf(result.Rejected)); err != nil {
		return p.from + p.Done(result.Rejected[0].Index), err
	}
	return p.from + p.Done(result.Settled), h.FromSink(result.Err)
}

func (h *handler) sendExactlyOnce(ctx context.Context, l *load) (flow.Outcome, error) {
	p, err := h.pack(ctx, l)
	if err != nil {
		return flow.Outcome{}, err
	}
	o, position := p.outcome(l, p.to), sink.Position{Key: "repeats"}
	if !l.whole || len(l.covers) > 0 {
		position = l.stream().position(h.ID, l.advance(h.progress(l), o))
	}
	if len(p.Messages) > 0 || len(l.covers) > 0 {
		err = h.commit(ctx, l, p, position)
	}
	if err != nil {
		return flow.Outcome{}, err
	}
	return o, nil
}

func (h *handler) commit(ctx context.Context, l *load, p *parcel, position sink.Position) error {
	err := h.outlet.transactional.Commit(ctx, p.batch(), position, func(rejected []sink.Rejection) error { return h.setAside(l, p, p.PointsOf(rejected)) })
	if h.FromSink(err) != nil {
		h.doubted(err)
	}
	return err
}

// sendAtMostOnce has the source let go of the points first, so that no crash can bring them back.
func (h *handler) sendAtMostOnce(ctx context.Context, l *load) (flow.Outcome, error) {
	p, err := h.pack(ctx, l)
	if err != nil {
		return flow.Outcome{}, err
	}
	o, before, counts := p.outcome(l, p.to), h.progress(l), !l.whole || len(l.covers) > 0
	if counts {
		claim := l.advance(before, o)
		claim.Taken = before.GetTaken() // it can only grow, and what is lost was never taken
		ctx, cancel := context.WithTimeout(ctx, askPatience)
		defer cancel()
		if _, err := h.source(l.Source).Release(ctx, &nodev1.ReleaseRequest{Store: h.ID, Completed: l.stream().ack(claim)}); err != nil {
			return flow.Outcome{}, fmt.Errorf("at QoS 0 the source must release points before they are sent: %w", store.Plain(err))
		}
	}
	end, err := h.landed(l, p, h.outlet.plain.Send(ctx, p.batch()))
	if o.SetAside = h.settle(l, o.Count); !counts {
		return o, err
	}
	progress, lost := l.advance(before, o), uint64(p.Carries(end, min(p.to, l.Points.Len())))
	if progress.Taken, progress.Dropped = progress.Taken-lost, progress.Dropped+lost; lost > 0 {
		ids := safIDs(l.Runs)[end:min(p.to, l.Points.Len())]
		h.log.Warn("dropped points whose one send at QoS 0 failed", "source", l.Source, "epoch", l.Epoch,
			"count", lost, "first_saf_id", slices.Min(ids), "last_saf_id", slices.Max(ids), "error", err)
	}
	h.Receiver.Acknowledge(h.ID, l.Source, l.stream().ack(progress))
	return o, err
}

func safIDs(runs []flow.Run) (ids []uint64) {
	for _, run := range runs {
		for i := range uint64(run.Count) {
			ids = append(ids, run.FirstID+i)
		}
	}
	return ids
}
