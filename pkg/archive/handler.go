package archive

import (
	"context"
	"slices"

	"penstock/pkg/flow"
)

// handler writes each delivery to the back end, with series in place of items.
type handler struct {
	session *session

	items numbering
	named []namedItem // by an item's number
	call  uint64
	keys  []uint64
}

// namedItem is what the back end was last told of an item, and in which call that was last checked.
type namedItem struct {
	series, call uint64
	path         string
}

// Handle implements consume.Handler.
func (h *handler) Handle(ctx context.Context, d *flow.Delivery) (flow.Outcome, error) {
	if d.Points.Len() == 0 {
		h.session.check()
		return flow.Outcome{}, nil
	}
	points := *d.Points
	w := &Write{Source: d.Source, Epoch: d.Epoch, Runs: d.Runs, Points: &points}
	h.call, h.keys = h.call+1, slices.Grow(h.keys[:0], points.Len())[:points.Len()]
	var number int32
	for i, id := range d.Points.Items {
		if number = h.items.of(id, number); int(number) == len(h.named) {
			h.named = append(h.named, namedItem{})
		}
		item := &h.named[number]
		if item.call != h.call {
			name := nameOf(id, d.Items[id])
			if name.Series != item.series || name.Path != item.path {
				w.Names = append(w.Names, name)
			}
			*item = namedItem{name.Series, h.call, name.Path}
		}
		h.keys[i] = item.series
	}
	points.Items = h.keys
	if err := h.session.Write(ctx, w); err != nil {
		clear(h.named)
		h.session.check()
		return flow.Outcome{}, err
	}
	return flow.Outcome{Count: points.Len()}, nil
}

// Close implements consume.Handler.
func (h *handler) Close() {}
