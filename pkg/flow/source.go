package flow

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/journal"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Target says what becomes of the points addressed to a store. With the zero value they wait.
type Target struct {
	// Host is the component that runs the store.
	Host uint64
	// Discard, if set, is the reason to drop the points instead.
	Discard string
}

// Catalog names the items of a journal's points.
type Catalog interface {
	// Describe gives the definition of an item as of a point.
	Describe(prpID, safID uint64) *pb.Item
	// Revision changes whenever Describe might, except that an item which the model lacks gets its properties once Listed passes its id.
	Revision(safID uint64) uint64
	Listed() uint64
}

// SourceOptions configure a Source.
type SourceOptions struct {
	Journal *journal.Journal
	Catalog Catalog
	Network Network
	// Node goes into each report.
	Node uint64
	// Target is asked again after each Retarget.
	Target func(store uint64) Target
	// Vanished, unless nil, gives what is on record of the journals that this one replaces.
	Vanished func(store uint64) *journalpb.Vanished
	Log      *slog.Logger
}

// Source is a journal's end of all its flows.
type Source struct {
	SourceOptions

	mu      sync.Mutex
	senders map[uint64]*sender
	start   func(*sender) // set while Run runs
}

// NewSource makes the source for a journal.
func NewSource(o SourceOptions) *Source {
	return &Source{SourceOptions: o, senders: map[uint64]*sender{}}
}

// Run sends to every store that the journal has addressed until ctx ends, and then reports the last figures.
func (s *Source) Run(ctx context.Context) error {
	var running sync.WaitGroup
	s.mu.Lock()
	s.start = func(x *sender) { running.Go(func() { x.run(ctx) }) }
	s.mu.Unlock()

	s.Journal.Notify(s.appended)
	for _, store := range s.Journal.Cursors() {
		s.appended(store)
	}
	<-ctx.Done()

	s.mu.Lock()
	s.start = nil
	s.mu.Unlock()
	running.Wait()
	return nil
}

func (s *Source) appended(store uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.senders[store] == nil && s.start != nil {
		s.inherit(store)
		s.senders[store] = &sender{source: s, store: store, woken: make(chan struct{}, 1), orders: orders{target: s.Target(store)}}
		s.start(s.senders[store])
	}
	if x := s.senders[store]; x != nil {
		x.wake()
	}
}

// Retarget takes in a change of the model.
func (s *Source) Retarget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for store, x := range s.senders {
		if target := s.Target(store); target != x.orders.target {
			x.orders = orders{target: target}
			x.wake()
		}
	}
}

// Reset starts over with the stores of a component, to which frames may have been lost.
func (s *Source) Reset(peer uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, x := range s.senders {
		if x.orders.target.Host == peer {
			x.orders = orders{target: x.orders.target}
			x.wake()
		}
	}
}

// Receive takes in a frame. It ignores those meant for a Receiver.
func (s *Source) Receive(from uint64, frame *pb.Flow) {
	ack, open := frame.GetAck(), frame.GetOpen()
	if open != nil {
		ack = open.Ack
	}
	if ack == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	x := s.senders[frame.Store]
	// Not even a former host counts: the new one would miss the state that goes with its acks.
	if x == nil || from != x.orders.target.Host {
		return
	}
	if ack.Completed != nil {
		s.Journal.Acknowledge(frame.Store, ack.Completed)
	}
	if open != nil {
		x.orders.generation, x.orders.open = frame.Generation, open
	}
	if frame.Generation == x.orders.generation {
		x.orders.credit, x.orders.reserve = creditOf(ack.Credit), creditOf(ack.Reserve)
	}
	x.wake()
}

// Status gives the durable figures of the flow to a store, without its names.
func (s *Source) Status(store uint64) *api.FlowStatus {
	status := &api.FlowStatus{AsOf: timestamppb.Now(), Ledger: publicLedger(s.Journal.Ledger(store))}
	if status.Ledger.Queued > 0 {
		reader := s.Journal.Reader(store)
		defer reader.Close()
		oldest, _ := s.Journal.Completed(store, nil).Gap(0)
		if found, err := reader.Find(oldest); err == nil && found.Record != nil {
			status.OldestQueued = timestamppb.New(time.Unix(0, found.TimeNs))
		}
	}
	return status
}

// Failures gives, by store, why flows cannot use the journal now.
func (s *Source) Failures() map[uint64]error {
	s.mu.Lock()
	defer s.mu.Unlock()
	failures := map[uint64]error{}
	for store, x := range s.senders {
		if x.failure != nil {
			failures[store] = x.failure
		}
	}
	return failures
}

// inherit books the figures of replaced journals, with the next commit.
func (s *Source) inherit(store uint64) {
	if s.Vanished == nil {
		return
	}
	if vanished := s.Vanished(store); journal.Later(vanished, s.Journal.Cursor(store).Vanished) {
		s.Journal.Acknowledge(store, &journalpb.Ack{Vanished: vanished})
	}
}

func (s *Source) report(store uint64) *pb.Report {
	return &pb.Report{AsOf: timestamppb.Now(), Epoch: s.Journal.Epoch(), Cursor: s.Journal.Cursor(store), Node: s.Node}
}

// StatusOf gives the figures of a report.
func StatusOf(report *pb.Report) *api.FlowStatus {
	return &api.FlowStatus{AsOf: report.AsOf, Ledger: publicLedger(journal.LedgerOf(report.Cursor))}
}

func publicLedger(l journal.Ledger) *api.Ledger {
	return &api.Ledger{Accepted: l.Accepted, Delivered: l.Delivered, Queued: l.Queued, Filtered: l.Filtered, SetAside: l.SetAside, Dropped: l.Dropped}
}
