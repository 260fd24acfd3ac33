package publisher

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"penstock/pkg/consume"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
)

// rounds carries out the scheduled publishes of a session. A round is one component's share of a publish.
type rounds struct {
	*session
	control consume.Control
	// handler sends what the loop does not: latest values and repeats. It works only while the loop is stopped.
	handler *handler
}

func (s *session) serveAgenda(ctx context.Context, control consume.Control) {
	r := &rounds{s, control, s.handler(s.Shelf.Keeper(s.ID, s.spec.MaxSetAside))}
	var running sync.WaitGroup
	defer running.Wait()
	busy, finished := map[uint64]bool{}, make(chan uint64)
	for {
		for _, component := range s.agenda.take(busy) {
			busy[component] = true
			running.Go(func() {
				r.insist(ctx, component)
				select {
				case finished <- component:
				case <-ctx.Done():
				}
			})
		}
		select {
		case <-ctx.Done():
			return
		case <-s.agenda.woken:
		case component := <-finished:
			delete(busy, component)
		}
	}
}

// insist tries a round until it succeeds, or leaves it to the next session.
func (r *rounds) insist(ctx context.Context, component uint64) {
	for r.round(ctx, component) != nil {
		if !wake.After(ctx, r.spec.Processing.RetryLatency) {
			r.agenda.add(component)
			return
		}
	}
}

func (r *rounds) round(ctx context.Context, id uint64) (err error) {
	tree, sheet := r.Router.Model.Tree(), r.sheetOf(id)
	component := tree.ByID(id)
	if component == nil {
		return nil
	}
	// Current values are read first, so that none is ahead of the points that this round publishes.
	var current []*sample
	if sheet.begin(); sheet.repeats {
		if current, err = currentValues(ctx, r.Router, component, &nodev1.CurrentRequest{Items: &nodev1.CurrentRequest_Store{Store: r.ID}}); err != nil {
			return err
		}
	}
	err = askAny(tree.NodesOf(component), func(node uint64) error { return r.catchUp(ctx, node, sheet) })
	if err = cmp.Or(ctx.Err(), err); err != nil || !sheet.latestOnly && !sheet.repeats {
		return err
	}
	// A stop lets the send finish, as it does a call of the loop.
	return r.control.Alone(context.WithoutCancel(ctx), func(ctx context.Context) error {
		err := r.handler.shipSheet(ctx, id, sheet, current)
		r.SetBroken(err)
		return err
	})
}

// askAny succeeds if any of a component's nodes does, since the master works on without some of its own.
func askAny(nodes []*model.Object, ask func(node uint64) error) error {
	var failures []error
	for _, node := range nodes {
		if err := ask(node.ID); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) < len(nodes) {
		return nil
	}
	return cmp.Or(failures...)
}

// catchUp lets a node's points in until the loop has had all that the node has accepted by now.
func (r *rounds) catchUp(ctx context.Context, node uint64, sheet *sheet) error {
	const recheck = time.Second // the source may drop points, or go out of reach
	defer r.Receiver.Admit(r.ID, node, false)
	for end := uint64(math.MaxUint64); ; {
		asking, cancel := context.WithTimeout(ctx, askPatience)
		pending, err := r.source(node).Pending(asking, &nodev1.PendingRequest{Store: r.ID, Seen: sheet.seenOf(node)})
		cancel()
		if end = min(end, pending.GetEnd()); err != nil || pending.First >= end {
			return err
		}
		r.Receiver.Admit(r.ID, node, true)
		select {
		case <-ctx.Done():
		case <-sheet.advanced:
		case <-time.After(recheck):
		}
	}
}

// currentValues asks a component's nodes. Where several have a value of an item, the latest counts.
func currentValues(ctx context.Context, router *push.Router, component *model.Object, req *nodev1.CurrentRequest) ([]*sample, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	byPath := map[string]*sample{}
	err := askAny(router.Model.Tree().NodesOf(component), func(node uint64) error {
		call, err := nodev1.NewSourceServiceClient(router.Conn(node)).Current(ctx, req)
		if err != nil {
			return err
		}
		return receive(call, func(values *nodev1.Values, points *vqt.Batch) bool {
			for i, definition := range values.Items[:min(len(values.Items), points.Len())] {
				if old := byPath[definition.Path]; old == nil || old.original.Time < points.Times[i] {
					byPath[definition.Path] = &sample{definition: definition, original: points.At(i)}
				}
			}
			return true
		})
	})
	return slices.SortedFunc(maps.Values(byPath), func(a, b *sample) int { return cmp.Compare(a.original.Item, b.original.Item) }), err
}

// shipSheet sends the latest values, and with the last of them the current values of the tags that did not change.
func (h *handler) shipSheet(ctx context.Context, component uint64, sheet *sheet, current []*sample) error {
	loads, now := sheet.loads(component), time.Now().UnixNano()
	last, repeats := loads[len(loads)-1], &vqt.Batch{}
	for _, s := range current {
		p, period := s.original, int64(h.spec.Schedule.IncludeFor)
		if !sheet.hasChanged(p.Item) && (period == 0 || p.Time >= now-period) {
			repeats.Append(p)
			last.Items[p.Item] = s.definition
		}
	}
	repeated := slices.Clone(h.items(last.Source, repeats, last.Items))
	repeats = h.override.apply(repeats, repeated, now)
	var failures []error
	for _, l := range loads {
		if l.items = h.items(l.Source, l.points, l.Items); l == last {
			l.points.Extend(repeats)
			l.items = append(l.items, repeated...)
		}
		if l.points.Len() == 0 && len(l.covers) == 0 {
			continue
		}
		o, err := h.ship(ctx, l)
		if err != nil && o.Count == 0 {
			return err
		}
		sheet.shipped(l)
		failures = append(failures, err) // at QoS 0
	}
	return errors.Join(failures...)
}
