package archive

import (
	"slices"
	"testing"

	"penstock/pkg/vqt"
)

func TestAListingOutlastsTheHeadsNextPoints(t *testing.T) {
	var h Head
	add := func(text string) {
		var points vqt.Batch
		for i := range int64(100) {
			points.Append(vqt.Point{Item: uint64(1 + i%2), Time: 100 - i, Value: vqt.StringValue(text)})
		}
		h.Add(&points, 100)
	}
	add("before")
	listing := h.List(2, Range{1, 4}, 0)
	h.Reset()
	add("after")
	var got vqt.Batch
	Interleave([]Listing{listing}, func(c Chunk, err error) bool { return err == nil && c.Load(&got) == nil })
	if !slices.Equal(got.Times, []int64{1, 3}) || !slices.Equal(got.Data, []string{"before", "before"}) {
		t.Errorf("got %+v", got)
	}
}
