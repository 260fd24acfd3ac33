package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	pb "penstock/proto/penstock/v1"
)

func TestAPushThatGrowsOnItsWayIsStillAllOrNothing(t *testing.T) {
	s := newSite(t, "local iter = ...", "enabled=false")
	s.ctl("create", "Item", line+"/level", "type=int8")
	// With their whole paths, these take more than a message, and more than the window of a stream.
	const items = 36_000
	columns := &pb.Columns{Values: &pb.Values{Doubles: slices.Repeat([]float64{300}, items+1)}}
	for i := range items {
		columns.Names, columns.Items = append(columns.Names, fmt.Sprint(i)), append(columns.Items, uint32(i))
	}
	columns.Names, columns.Items = append(columns.Names, line+"/level"), append(columns.Items, items)
	req := &pb.PushRequest{Under: line + "/" + strings.Repeat("u", 980), Columns: columns}
	push := func() error {
		_, err := pb.NewPointServiceClient(s.client(plant).Conn()).Push(t.Context(), req)
		return err
	}
	expectRefusal(s, push(), codes.InvalidArgument, "300")
	expect(s, "the ledger", s.status(buffer).Ledger, ledger{})

	const few = 3000 // which take two messages
	columns.Items, columns.Values.Doubles, req.Session, req.Batch = columns.Items[:few], columns.Values.Doubles[:few], "once", 1
	s.check(push())
	s.check(push())
	s.awaitLedger(buffer, ledger{Accepted: few, Queued: few})

	req.More = true
	expectRefusal(s, push(), codes.InvalidArgument, "between nodes")
}
