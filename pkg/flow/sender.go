package flow

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	pb "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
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
}

// sender runs one flow at its source.
type sender struct {
	source *Source
	store  uint64
	woken  chan struct{}
	orders orders

	stream   *stream // nil until the store opens the flow
	reported *api.Ledger
}

func (x *sender) wake() {
	select {
	case x.woken <- struct{}{}:
	default:
	}
}

func (x *sender) run(ctx context.Context) {
	defer x.closeStream()
	var tick <-chan time.Time
	for ctx.Err() == nil {
		more, err := x.step()
		if err != nil {
			x.source.Log.Error("a flow cannot use its journal", "store", x.store, "error", err)
		}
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
		x.reported = nil
		offer := &pb.Offer{Completed: x.source.Journal.Acked(x.store)}
		x.source.Network.SendFlow(o.target.Host, &pb.Flow{Store: x.store, Body: &pb.Flow_Offer{Offer: offer}})
		x.report()
	}
	if o.open == nil {
		return false, nil
	}
	if x.stream == nil {
		x.stream = newStream(x, o)
	}
	return x.stream.pump(o.credit)
}

func (x *sender) closeStream() {
	if x.stream != nil {
		x.stream.reader.Close()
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
	return x.drop(0, end, reason)
}

func (x *sender) drop(first, end uint64, reason string) error {
	j := x.source.Journal
	first, _ = j.Completed(x.store, nil).Gap(first)
	count, err := j.Drop(x.store, first, end)
	if count > 0 && err == nil {
		x.source.Log.Warn("dropped points", "store", x.store, "count", count, "reason", reason,
			"first_position", first, "end_position", end)
	}
	return err
}

// report tells the store the ledger if it changed, so that its host has figures should this node go out of reach.
func (x *sender) report() (changed bool) {
	status := x.source.report(x.store)
	if proto.Equal(status.Ledger, x.reported) {
		return false
	}
	x.reported = status.Ledger
	x.source.mu.Lock()
	host := x.orders.target.Host
	x.source.mu.Unlock()
	x.source.Network.SendFlow(host, &pb.Flow{Store: x.store, Body: &pb.Flow_Report{Report: status}})
	return true
}
