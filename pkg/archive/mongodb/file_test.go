package mongodb

import (
	"math/rand/v2"
	"testing"

	"penstock/pkg/vqt"
)

// BenchmarkCut files a million points of a thousand items.
func BenchmarkCut(b *testing.B) {
	var c cutter
	var entries []entry
	random, levels := rand.New(rand.NewPCG(1, 2)), make([]int, 1000)
	for number := range int64(20) {
		var points vqt.Batch
		for scan := range int64(50) {
			for item := range levels {
				levels[item] += random.IntN(21) - 10
				points.Append(vqt.Point{Item: uint64(item+1) << 16, Value: vqt.FloatValue(float64(levels[item]) / 100), Time: (50*number + scan) * 1e9})
			}
		}
		entries = append(entries, entry{Number: number + 1, Count: points.Len(), Points: c.codec.Encode(&points)})
	}
	for b.Loop() {
		if buckets, err := c.cut(entries); err != nil || len(buckets) != len(levels) {
			b.Fatalf("got %d buckets, %v", len(buckets), err)
		}
	}
}
