// Package status gathers the figures of all nodes, and makes of them the status of any object.
package status

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/link"
	"penstock/pkg/release"
	"penstock/pkg/timing"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// The present rate is that over the last samples.
const (
	sampleDelay = 2 * time.Second
	keptSamples = 15
)

// Local is one node's figures. For the master's leader there is a second, with only its stores and sources.
type Local struct {
	Self uint64
	// Name gives an object's path.
	Name     func(id uint64) string
	Journal  *journal.Journal
	Syncs    *timing.Histogram
	Source   *flow.Source
	Receiver *flow.Receiver
	Shelf    aside.Shelf
	Troupe   *actor.Troupe
	// Replica is nil unless the node is the master's.
	Replica func() *nodev1.Replica

	mu      sync.Mutex
	samples []sample // oldest first
	refusal string
	// unlinked is why there is no link to the parent, and since when.
	unlinked      string
	unlinkedSince time.Time
	refused       map[uint64]refusedChild
}

type sample struct {
	time            time.Time
	written, queued float64
}

// Run samples the journal until ctx ends.
func (l *Local) Run(ctx context.Context) error {
	for tick := time.Tick(sampleDelay); ; {
		now := l.sample()
		l.mu.Lock()
		l.samples = append(l.samples[max(0, len(l.samples)+1-keptSamples):], now)
		l.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

func (l *Local) sample() sample {
	s := sample{time: time.Now(), written: float64(l.Journal.Usage().Written)}
	for _, store := range l.Journal.Cursors() {
		s.queued += float64(l.Journal.Ledger(store).Queued)
	}
	return s
}

// Inspect gives the figures as of now.
func (l *Local) Inspect() *nodev1.InspectResponse {
	figures := &nodev1.InspectResponse{Actors: map[uint64]*api.ObjectStatus{}, Reports: l.Receiver.Reports()}
	for id, a := range l.Troupe.All() {
		figures.Actors[id] = a.Status()
	}
	if l.Replica != nil {
		figures.Replica = l.Replica()
	}
	defer l.warnOfRefusedFlows(figures)
	if l.Journal == nil {
		return figures
	}
	spoken := link.Spoken()
	figures.Software = &api.NodeStatus{Version: release.Version(), OldestProtocol: spoken.Oldest, NewestProtocol: spoken.Newest}
	_ = l.Journal.Flush() // so that the latest acks count; a journal that cannot take them has logged why
	figures.Journal, figures.Shelf, figures.Epoch, figures.Node = l.journal(), l.Shelf.Tallies(), l.Journal.Epoch(), l.Source.Node
	figures.Flows = map[uint64]*api.FlowStatus{}
	for _, store := range l.Journal.Cursors() {
		figures.Flows[store] = l.Source.Status(store)
	}
	figures.Failure, figures.Warnings = l.troubles()
	return figures
}

func (l *Local) journal() *api.JournalStatus {
	usage, now := l.Journal.Usage(), l.sample()
	status := &api.JournalStatus{
		Bytes: uint64(usage.Bytes), MaxBytes: uint64(usage.MaxSize), Segments: uint64(usage.Segments), TrimmedBytes: uint64(usage.Trimmed),
		Syncs: l.Syncs.Proto(),
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.samples) == 0 {
		return status
	}
	then := l.samples[0]
	// after gives how long it takes to cover a distance, at the pace at which another was covered.
	after := func(distance, covered float64) *durationpb.Duration {
		const century = 100 * 365 * 24 * 3600
		return &durationpb.Duration{Seconds: int64(min(century, distance/covered*now.time.Sub(then.time).Seconds()))}
	}
	if room, _ := l.Journal.Room(false); now.queued > then.queued && now.written > then.written {
		status.TimeUntilFull = after(float64(room), now.written-then.written)
	} else if now.queued < then.queued || now.queued == 0 {
		status.TimeUntilDrained = after(now.queued, max(1, then.queued-now.queued))
	}
	return status
}
