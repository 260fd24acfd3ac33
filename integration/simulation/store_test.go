package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"penstock/integration/history"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/model"
)

// store hands points to the history, and counts those from each source in its memo.
type store struct {
	world  *world
	id     uint64
	name   string
	config consume.Config
	// take is the most points that one call acknowledges.
	take int
	// A hasty store acknowledges points while they are only in its memory.
	hasty bool

	hosts map[*node]bool // past and present
	allow history.Allow

	mu      sync.Mutex
	resumed chan struct{} // nil unless it is stalled
	only    *node         // the one host on which it is, or nil for all
}

func newStore(w *world, o *model.Object) *store {
	s := &store{
		world: w, id: o.ID, name: o.Name(), take: pick(w, 3, 1000, 1000), hosts: map[*node]bool{},
		config: consume.Config{
			Store: o.ID, CallPoints: 1000, Latency: 7777 * time.Millisecond, RetryLatency: 777 * time.Millisecond, Parallel: w.oneIn(2),
		},
	}
	if s.config.Parallel && w.oneIn(3) {
		s.config.MinPoints, s.config.Latency, s.take = 4, 333*time.Millisecond, 1000
	}
	s.setWindow(pick[int64](w, 1, 4, 16, 100))
	return s
}

func (s *store) setWindow(points int64) {
	s.config.Window, s.allow.Window = flow.Window{Points: points, Size: 1 << 20}, uint64(points)
}

func (w *world) storeNames(ids []uint64) (names []string) {
	for _, id := range ids {
		names = append(names, w.stores[slices.IndexFunc(w.stores, func(s *store) bool { return s.id == id })].name)
	}
	return names
}

// allowWindow lets each source repeat what it has no ack for, after a crash or a move of the host.
func (s *store) allowWindow() {
	for _, n := range s.world.nodes {
		if n.isSource() {
			s.allow.Repeats += uint64(s.config.Window.Points)
		}
	}
}

func (s *store) allowDrops() { s.allow.Dropped, s.allow.Unacknowledged = history.Any, history.Any }

// stall holds up the store on one host, or with nil on any.
func (s *store) stall(host *node) {
	if s.resumed == nil {
		s.world.say("%s stalls", s.name)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.resumed, s.only = make(chan struct{}), host
	}
}

func (s *store) resume() {
	if s.resumed != nil {
		s.world.say("%s resumes", s.name)
		s.mu.Lock()
		close(s.resumed)
		s.resumed = nil
		s.mu.Unlock()
		s.world.settle()
	}
}

// stalledOn gives nil, or what to wait for.
func (s *store) stalledOn(host *node) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.only != nil && s.only != host {
		return nil
	}
	return s.resumed
}

func (s *store) consume(ctx context.Context, host *node, p *process) {
	config := s.config
	config.Host, config.NewHandler = host.id, func() consume.Handler { return &handler{store: s, host: host, process: p} }
	consume.Run(ctx, p.receiver, config, &consume.Health{})
}

type handler struct {
	*store
	host    *node
	process *process
	unsaved []history.Receipt
}

var errStalled = errors.New("the store is stalled")

// Handle hangs in a stall if it has one source. With several it fails, since
// which of them it would hang on depends on the order of a map.
func (h *handler) Handle(ctx context.Context, d *flow.Delivery) (flow.Outcome, error) {
	if h.process.dead.Load() {
		return flow.Outcome{}, context.Canceled
	} else if d.Points.Len() == 0 {
		h.save()
		return flow.Outcome{}, nil
	}
	if resumed := h.stalledOn(h.host); resumed != nil {
		if !h.config.Parallel {
			return flow.Outcome{}, errStalled
		}
		select {
		case <-resumed:
		case <-ctx.Done():
		}
		if ctx.Err() != nil || h.process.dead.Load() {
			return flow.Outcome{}, context.Canceled
		}
	}
	source, count, i := h.world.node(d.Source).name, min(h.take, d.Points.Len()), 0
	h.save()
	for _, run := range d.Runs {
		for id := run.FirstID; id < run.FirstID+uint64(run.Count) && i < count; id, i = id+1, i+1 {
			p := d.Points.At(i)
			point := history.Point{Item: d.Items[p.Item].GetPath(), Value: p.Value, Quality: p.Quality, Time: p.Time}
			h.unsaved = append(h.unsaved, history.Receipt{Source: source, Epoch: d.Epoch, SafID: id, Point: point})
		}
	}
	h.world.note("%s on %s takes %d points of %s from saf_id %d", h.name, h.host.name, count, source, d.Runs[0].FirstID)
	if !h.hasty {
		h.save()
	}
	return flow.Outcome{Count: count, Memo: binary.AppendUvarint(nil, counted(d.Memo)+uint64(count))}, nil
}

func (h *handler) save() {
	h.world.history.Receive(h.name, h.unsaved...)
	h.unsaved = h.unsaved[:0]
}

func (h *handler) Close() {
	if !h.process.dead.Load() {
		h.save()
	}
}

func counted(memo []byte) uint64 {
	count, _ := binary.Uvarint(memo)
	return count
}

// ledger sums over the nodes that are up.
func (s *store) ledger() (sum history.Ledger) {
	for _, n := range s.world.nodes {
		if n.process != nil {
			l := n.ledger(s)
			sum.Accepted, sum.Delivered, sum.Queued = sum.Accepted+l.Accepted, sum.Delivered+l.Delivered, sum.Queued+l.Queued
			sum.Filtered, sum.SetAside, sum.Dropped = sum.Filtered+l.Filtered, sum.SetAside+l.SetAside, sum.Dropped+l.Dropped
		}
	}
	return sum
}

// check judges a drained store.
func (s *store) check(l history.Ledger) error {
	allow := s.allow
	// A disk with no room for acks goes on without storing them. If the host forgets them too, more than a
	// window may repeat, and points that were deleted count as dropped. They must still have arrived.
	if s.world.starved && allow.Repeats > 0 {
		if allow.Repeats, allow.Window = history.Any, 0; allow.Dropped == 0 {
			l.Delivered, l.Dropped = l.Delivered+l.Dropped, 0
		}
	}
	return errors.Join(s.world.history.Check(s.name, l, allow), s.checkMemos())
}

// checkMemos holds the state that goes with acks to more than the points: it has each once, whatever was repeated.
func (s *store) checkMemos() error {
	for _, n := range s.world.nodes {
		l, count := n.ledger(s), counted(n.process.ingest.Journal.Acked(s.id).GetMemo().GetData())
		if l.Dropped == 0 && count != l.Delivered {
			return fmt.Errorf("store %s: its memo counts %d points from %s, and the ledger is %+v", s.name, count, n.name, l)
		}
	}
	return nil
}
