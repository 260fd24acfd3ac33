package publisher

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
	journalpb "penstock/proto/penstock/journal/v1"
	nodev1 "penstock/proto/penstock/node/v1"
)

// sheet is what a scheduled publisher knows of one component. It grows with the items, never with the points.
type sheet struct {
	latestOnly, repeats bool
	advanced            chan struct{}

	mu   sync.Mutex
	seen map[uint64]*journalpb.Ack // by node
	// changed has the items that the publish has had points of, if it repeats the others.
	changed map[uint64]bool
	// Under latest_value_only, the positions that wait for the publish to end, and the points that stand for them.
	passed map[stream]journal.Ranges
	latest map[uint64]*sample
	calls  uint64
}

// sample is one point of an item, as it came and as it is to be published.
type sample struct {
	stream
	safID, call       uint64
	definition        *nodev1.Item
	original, outward vqt.Point
}

// sheetOf takes the id of a component or of one of its nodes.
func (s *session) sheetOf(id uint64) *sheet {
	if node := s.Router.Model.Tree().ByID(id); node != nil {
		id = node.ComponentID()
	}
	found, ok := s.sheets.Load(id)
	if !ok {
		found, _ = s.sheets.LoadOrStore(id, &sheet{
			latestOnly: s.spec.LatestOnly(), repeats: s.spec.Schedule.Repeats(), advanced: make(chan struct{}, 1),
			seen: map[uint64]*journalpb.Ack{}, changed: map[uint64]bool{}, passed: map[stream]journal.Ranges{}, latest: map[uint64]*sample{},
		})
	}
	return found.(*sheet)
}

// note records that the leading points of a load have left the queue.
func (s *sheet) note(l *load, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	positions := l.Positions(count)
	s.seen[l.Source] = journal.Merge(s.seen[l.Source], l.stream().ack(&journalpb.Progress{Done: positions}))
	if s.latestOnly {
		s.passed[l.stream()] = positions.Union(s.passed[l.stream()])
		s.keepLatest(l)
	} else if s.repeats {
		for i, item := range l.items[:count] {
			if item != nil {
				s.changed[l.points.Items[i]] = true
			}
		}
	}
	wake.Signal(s.advanced)
}

// keepLatest goes by a journal's order, and between the master's journals by time.
func (s *sheet) keepLatest(l *load) {
	s.calls++
	ids := safIDs(l.Runs)
	for i, item := range slices.Backward(l.items) {
		id := l.points.Items[i]
		if old := s.latest[id]; item == nil || old != nil && (old.call == s.calls || old.source != l.Source && old.original.Time > l.points.Times[i]) {
			continue
		}
		s.latest[id] = &sample{l.stream(), ids[i], s.calls, l.Items[id], detach(l.Points.At(i)), detach(l.points.At(i))}
	}
}

// detach keeps a point from pinning its block.
func detach(p vqt.Point) vqt.Point {
	p.Value.Data = strings.Clone(p.Value.Data)
	return p
}

func (s *sheet) seenOf(node uint64) *journalpb.Ack {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[node]
}

func (s *sheet) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.changed)
}

// loads gives, with no items yet, one for each stream that has passed, and at least one.
func (s *sheet) loads(component uint64) (loads []*load) {
	s.mu.Lock()
	defer s.mu.Unlock()
	byStream := map[stream]*load{}
	add := func(from stream) {
		d := &flow.Delivery{Source: from.source, Epoch: from.epoch, Points: &vqt.Batch{}, Items: map[uint64]*nodev1.Item{}}
		byStream[from] = &load{Delivery: d, points: &vqt.Batch{}, whole: true, covers: s.passed[from]}
		loads = append(loads, byStream[from])
	}
	for from := range s.passed {
		add(from)
	}
	// Oldest first: if a later one were acknowledged alone, what it supersedes would count as the latest after a crash.
	slices.SortFunc(loads, func(a, b *load) int { return cmp.Compare(a.covers[0], b.covers[0]) })
	if len(loads) == 0 {
		add(stream{source: component})
	}
	for _, sample := range slices.SortedFunc(maps.Values(s.latest), func(a, b *sample) int { return cmp.Compare(a.safID, b.safID) }) {
		l := byStream[sample.stream]
		l.Points.Append(sample.original)
		l.points.Append(sample.outward)
		l.Runs, l.Items[sample.original.Item] = append(l.Runs, flow.Run{FirstID: sample.safID, Count: 1}), sample.definition
	}
	return loads
}

func (s *sheet) hasChanged(item uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed[item] || s.latest[item] != nil
}

func (s *sheet) shipped(l *load) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.passed, l.stream())
	for _, item := range l.Points.Items {
		delete(s.latest, item)
	}
}
