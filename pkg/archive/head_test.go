package archive

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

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

func TestAFullHeadTakesAboutTheMemoryThatItCounts(t *testing.T) {
	const budget, place = 32 << 20, 4
	for _, count := range []int{1000, 8192, 40_000} {
		var h Head
		var points vqt.Batch
		for points.Lengthen(count); h.Memory() < budget; {
			h.Add(&points, budget/PointMemory)
		}
		taken := cap(h.rows.points)*int(unsafe.Sizeof(row{})) + cap(h.links)*int(unsafe.Sizeof(link{})) + h.Len()*place
		if taken > budget+budget/10 {
			t.Errorf("with writes of %d points it takes %d bytes for a budget of %d", count, taken, budget)
		}
	}
}

func TestAHeadsChunksKeepTheirLimits(t *testing.T) {
	for _, length := range []int{0, 1000} {
		backend, _ := crowded(rand.New(rand.NewPCG(1, 2)), 4*ChunkPoints, length)
		for c, err := range backend.Chunks(t.Context(), 1, Range{0, 9}) {
			var got vqt.Batch
			if err != nil || c.Load(&got) != nil || got.Len() > ChunkPoints || got.Size() > ChunkSize || c.Range != RangeOf(&got) {
				t.Fatalf("the chunk for %v has %d points of %d bytes: %v", c.Range, got.Len(), got.Size(), err)
			}
		}
	}
}

func BenchmarkHead(b *testing.B) {
	const full = 1 << 20
	for _, series := range []int{10, 1000, 100_000} {
		var points vqt.Batch
		for i := range full {
			points.Append(vqt.Point{Item: uint64(1 + i%series), Time: int64(i / series), Value: vqt.FloatValue(float64(i * i % 1009))})
		}
		b.Run(fmt.Sprint(series), func(b *testing.B) {
			var h Head
			for b.Loop() {
				for some := range Cut(&points, vqt.MaxBlockPoints, vqt.MaxValueSize) {
					h.Add(some, full)
				}
				for _, own := range h.BySeries() {
					Summarize(own)
				}
				h.Reset()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*full), "ns/point")
		})
	}
}
