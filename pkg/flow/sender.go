package flow

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/wake"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

// tickDelay spaces a sender's reports, and its retries after a disk error.
const tickDelay = time.Second

// orders is what the rest of the node has told a sender. Source.mu guards it.
type orders struct {
	target     Target
	offered    bool
	generation uint64
	open       *pb.Open
	credit     amount
	reserve    amount
}

// sender runs one flow at its source.
type sender struct {
	source  *Source
	store   uint64
	woken   chan struct{}
	orders  orders
	failure error // guarded like orders

	stream   *stream // nil until the store opens the flow
	reported *journalpb.Cursor
}

func (x *sender) wake() {
	wake.Signal(x.woken)
}

func (x *sender) run(ctx context.Context) {
	defer x.report()
	defer x.closeStream()
	var tick <-chan time.Time
	for ctx.Err() == nil {
		more, err := x.step()
		x.note(err)
		if tick == nil {
			tick = time.After(tickDelay)
		}
		if more {
			x.wake()
		}
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return
			case <-x.woken:
				waiting = false
			case <-tick:
				tick, waiting = nil, !x.report() && err == nil
			}
		}
	}
}

// note keeps the outcome of the latest step for Source.Failures, and logs a new failure.
func (x *sender) note(err error) {
	x.source.mu.Lock()
	defer x.source.mu.Unlock()
	if err != nil && x.failure == nil {
		x.source.Log.Error("a flow cannot use its journal, and will try again", "store", x.store, "error", err)
	}
	x.failure = err
}

// step does a bounded piece of work, and says whether there is more.
func (x *sender) step() (more bool, err error) {
	x.source.mu.Lock()
	o := x.orders
	x.orders.offered = true
	x.source.mu.Unlock()

	if x.stream != nil && x.stream.generation != o.generation {
		x.closeStream()
	}
	switch {
	case o.target.Discard != "":
		return false, x.discard()
	case !o.offered:
		// The stream will skip all that was acknowledged, so the offer must have the state that goes with it.
		if err := x.source.Journal.Flush(); err != nil {
			x.source.mu.Lock()
			x.orders.offered = false
			x.source.mu.Unlock()
			return false, err
		}
		offer := &pb.Offer{Completed: x.source.Journal.Acked(x.store), Report: x.source.report(x.store)}
		x.reported = offer.Report.Cursor
		x.source.Network.SendFlow(o.target.Host, &pb.Flow{Store: x.store, Body: &pb.Flow_Offer{Offer: offer}})
	}
	if o.open == nil {
		return false, nil
	}
	if x.stream == nil {
		x.stream = newStream(x, o)
	}
	return x.stream.pump(o.credit, o.reserve)
}

func (x *sender) closeStream() {
	if x.stream != nil {
		x.stream.close()
		x.stream = nil
	}
}

// discard fixes its end before it reads the order, so that it never takes points accepted after that was lifted.
func (x *sender) discard() error {
	end := x.source.Journal.Ledger(x.store).Accepted
	x.source.mu.Lock()
	reason := x.orders.target.Discard
	x.source.mu.Unlock()
	if reason == "" {
		return nil
	}
	_, err := x.source.Journal.Drop(x.store, 0, end, reason)
	return err
}

// report tells the store the figures if they changed, so that its host has them should this node go out of reach.
func (x *sender) report() (changed bool) {
	report := x.source.report(x.store)
	if x.reported == nil || proto.Equal(report.Cursor, x.reported) { // an offer comes first
		return false
	}
	if before, now := x.reported.GetVanished(), report.Cursor.Vanished; now.GetCount() > before.GetCount() {
		x.source.Log.Warn("the journal went back: it lacks points that it had accepted", "store", x.store,
			"count", now.Count-before.GetCount(), "dropped", now.Dropped-min(now.Dropped, before.GetDropped()))
	}
	x.reported = report.Cursor
	x.source.mu.Lock()
	host := x.orders.target.Host
	x.source.mu.Unlock()
	x.source.Network.SendFlow(host, &pb.Flow{Store: x.store, Body: &pb.Flow_Report{Report: report}})
	return true
}
