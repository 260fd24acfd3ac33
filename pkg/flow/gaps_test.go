package flow_test

import (
	"testing"

	"penstock/pkg/alloctest"
	"penstock/pkg/flow"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

// Compaction makes such a block of pushes that alternate between two sets.
func TestSmallCallsOnABlockWithManyGapsCostNoMoreThanTheirPoints(t *testing.T) {
	const points, call = 9000, 3
	s := &site{t: t, flows: map[uint64]*flow.Inbound{}}
	s.startReceiver(nil)
	s.attach(store, flow.Window{Points: points, Size: 1 << 30})
	s.receiver.Receive(connector, &pb.Flow{Store: store, Body: &pb.Flow_Offer{Offer: &pb.Offer{Completed: &journalpb.Ack{}}}})
	var b vqt.Batch
	block := &pb.Block{Epoch: 1, FirstId: journal.FirstID}
	for i := range int64(points) {
		if b.Append(vqt.Point{Item: item, Time: i + i/2}); i > 0 && i%2 == 0 {
			block.Gaps = append(block.Gaps, 2, 1)
		}
	}
	block.Points = s.codec.Encode(&b)
	s.receiver.Receive(connector, &pb.Flow{Store: store, Generation: s.frames[0].GetFlow().Generation, Body: &pb.Flow_Data{Data: &pb.Data{Blocks: []*pb.Block{block}}}})

	var d flow.Delivery
	alloctest.AtMost(t, points/call*8<<10, func() {
		for taken := 0; taken < points; taken += call {
			s.check(s.flows[store].Peek(&d, call))
			last := d.Runs[len(d.Runs)-1]
			if first, end := d.Runs[0].FirstID, last.FirstID+uint64(last.Count); first != journal.FirstID+uint64(d.Points.Times[0]) ||
				end != journal.FirstID+uint64(d.Points.Times[call-1])+1 || taken > 0 && d.LastID != journal.FirstID+uint64(b.Times[taken-1]) {
				t.Fatalf("the points %v have the ids %v, after %d", d.Points.Times, d.Runs, d.LastID)
			}
			s.flows[store].Complete(&d, flow.Outcome{Count: call})
		}
	})
}
