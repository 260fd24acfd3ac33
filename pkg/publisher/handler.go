package publisher

import (
	"context"
	"errors"
	"math"
	"sync"

	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// session is one run of the loop. The loop has only one of its handlers work at a time.
type session struct {
	*run
	outlet *outlet
	// doubted ends the session, after a transaction that may or may not be committed.
	doubted func(error)
	sheets  sync.Map // *sheet by component
}

// acksItself reports whether acks do not follow each call: they come after a whole publish, or before a send.
func (s *session) acksItself() bool { return s.spec.LatestOnly() || s.spec.AtMostOnce() }

// handler turns points into messages and sends them.
type handler struct {
	*session
	format   *format
	override *override
	keeper   *aside.Keeper
	catalogs map[uint64]*catalog // by source
	limits   payload.Limits
	// outputs take turns, so that one is filled while the other is sent.
	outputs [2]payload.Output
}

// catalog describes the items of a source, for as long as that keeps its path.
type catalog struct {
	*payload.Catalog
	source string
}

func (s *session) newHandler(keeper *aside.Keeper) consume.Handler { return s.handler(keeper) }

func (s *session) handler(keeper *aside.Keeper) *handler {
	f, _ := newFormat(s.spec) // Check has made one
	held := s.held
	if keeper.Replaying() {
		held = lastValues{}
	}
	return &handler{session: s, format: f, override: newOverride(s.spec.BadQuality, held), keeper: keeper, catalogs: map[uint64]*catalog{}}
}

// load is points of one source, ready to be sent.
type load struct {
	// Delivery has the leading points as they came. Any further ones are repeats, which count for nothing.
	*flow.Delivery
	points *vqt.Batch
	items  []*payload.Item
	// A whole load is done with entirely or not at all, and then covers those positions: its points, and those that they supersede.
	whole  bool
	covers journal.Ranges
}

func (l *load) stream() stream { return stream{l.Source, l.Epoch} }

// Handle implements consume.Handler.
func (h *handler) Handle(ctx context.Context, d *flow.Delivery) (o flow.Outcome, err error) {
	if d.Points.Len() == 0 {
		return o, nil
	}
	l := &load{Delivery: d, points: d.Points}
	if end := sameTimeStart(d.Points, d.Points.Len()); d.Capped && end > 0 {
		l.points = d.Points.Slice(0, end) // the rest of that scan may be in the next call
	}
	l.items = h.items(d.Source, l.points, d.Items)
	l.points = h.override.apply(l.points, l.items, math.MinInt64)
	switch {
	case h.keeper.Replaying():
		return h.replay(ctx, l)
	case h.spec.LatestOnly():
		o.Count = l.points.Len()
	default:
		o, err = h.ship(ctx, l)
	}
	h.override.learn(d.Points.Slice(0, o.Count))
	if h.spec.Schedule != nil {
		h.sheetOf(d.Source).note(l, o.Count)
	}
	return o, err
}

// Close implements consume.Handler.
func (h *handler) Close() {}

// sameTimeStart gives the index at which the points before end begin to share their time.
func sameTimeStart(points *vqt.Batch, end int) int {
	start := end
	for start > 0 && points.Times[start-1] == points.Times[end-1] {
		start--
	}
	return start
}

// items is valid until the next call for that source.
func (h *handler) items(source uint64, points *vqt.Batch, definitions map[uint64]*nodev1.Item) []*payload.Item {
	c, path := h.catalogs[source], ""
	if node := h.Router.Model.Tree().ByID(source); node != nil {
		path = node.Path
	}
	if c == nil || path != "" && path != c.source {
		c = &catalog{payload.NewCatalog(func(d *nodev1.Item) *payload.Item { return h.format.describe(d, path) }), path}
		h.catalogs[source] = c
	}
	return c.Items(points.Items, definitions)
}

// replay sends one point from the shelf, which has no position.
func (h *handler) replay(ctx context.Context, l *load) (o flow.Outcome, err error) {
	if h.spec.ExactlyOnce {
		var p *parcel
		if p, err = h.pack(ctx, l); err == nil {
			o, err = p.outcome(l, p.to), h.commit(ctx, l, p, sink.Position{Key: "replay"})
		}
	} else {
		o, err = h.sendAll(ctx, l)
	}
	switch {
	case err != nil:
		return flow.Outcome{}, err
	case o.Filtered > 0:
		return flow.Outcome{}, consume.PointError{Err: errors.New("the publisher's settings now leave this point out")}
	}
	return o, nil
}
