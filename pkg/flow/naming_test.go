package flow

import (
	"testing"

	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

func TestABlockThatIsCutShortVouchesForNoOther(t *testing.T) {
	const defined, undefined = 1<<32 + 1, 1<<33 + 1
	blockOf := func(items ...uint64) []byte {
		var points vqt.Batch
		for _, item := range items {
			points.Append(vqt.Point{Item: item})
		}
		return new(vqt.Codec).Encode(&points)
	}
	block := blockOf(defined, undefined)
	for length := range len(block) {
		var n naming
		first := &pb.Data{Items: []*pb.Item{{PrpId: defined}}, Blocks: []*pb.Block{{Points: blockOf(defined)}}}
		if err := n.cover(first); err != nil {
			t.Fatal(err)
		}
		if n.cover(&pb.Data{Blocks: []*pb.Block{{Points: block[:length]}, {Points: block}}}) == nil {
			t.Errorf("an item with no definition passed after the first %d bytes of its block", length)
		}
	}
}
