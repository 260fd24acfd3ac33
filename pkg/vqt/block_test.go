package vqt_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"penstock/pkg/vqt"
)

func anyValue(t *rapid.T) vqt.Value {
	switch rapid.IntRange(0, 9).Draw(t, "kind") {
	case 0:
		return vqt.Value{}
	case 1:
		return vqt.IntValue(rapid.Int64().Draw(t, "int"))
	case 2:
		return vqt.UintValue(rapid.Uint64().Draw(t, "uint"))
	case 3:
		return vqt.Value{Type: vqt.Float64, Bits: rapid.Uint64().Draw(t, "bits")}
	case 4:
		return vqt.FloatValue(rapid.SampledFrom([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1 << 53, 1e300}).Draw(t, "odd"))
	case 5:
		return vqt.Float32Value(float32(rapid.IntRange(-1e6, 1e6).Draw(t, "tenths")) / 10)
	case 6:
		return vqt.StringValue(rapid.String().Draw(t, "string"))
	case 7:
		return vqt.TimeValue(rapid.Int64().Draw(t, "time"))
	case 8:
		array, _ := vqt.ArrayValue(vqt.String, []vqt.Value{vqt.StringValue(rapid.String().Draw(t, "element")), vqt.StringValue("")})
		return array
	}
	return vqt.FloatValue(float64(rapid.IntRange(-1e6, 1e6).Draw(t, "hundredths")) / 100)
}

func points(b *vqt.Batch) []vqt.Point {
	list := make([]vqt.Point, b.Len())
	for i := range list {
		list[i] = b.At(i)
	}
	return list
}

func sameItems(a, b []uint64) bool {
	set := func(items []uint64) []uint64 { return slices.Compact(slices.Sorted(slices.Values(items))) }
	return slices.Equal(set(a), set(b))
}

func TestEveryPointComesBackBitForBit(t *testing.T) {
	var codec vqt.Codec
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOfN(rapid.Uint64(), 1, 20).Draw(t, "items")
		var in, out vqt.Batch
		for range rapid.IntRange(0, 400).Draw(t, "count") {
			in.Append(vqt.Point{
				Item: rapid.SampledFrom(items).Draw(t, "item"), Value: anyValue(t),
				Quality: rapid.Uint32().Draw(t, "quality"), Time: rapid.Int64().Draw(t, "time"),
			})
		}
		cut := rapid.IntRange(0, in.Len()).Draw(t, "cut")
		for _, part := range []*vqt.Batch{in.Slice(0, cut), in.Slice(cut, in.Len())} {
			block := codec.Encode(part)
			if count, size := block.Measure(); count != part.Len() || size != part.Size() {
				t.Fatalf("measured %d points of %d bytes, want %d of %d", count, size, part.Len(), part.Size())
			}
			if items, _ := block.Items(nil); !sameItems(items, part.Items) {
				t.Fatalf("items %v, want %v", items, part.Items)
			}
			if err := codec.Decode(block, &out); err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(points(&in), points(&out)) {
			t.Fatalf("got %v, want %v", points(&out), points(&in))
		}
	})
}

func TestExtremeStepsSurvive(t *testing.T) {
	for _, times := range [][]int64{{0, math.MinInt64}, {math.MinInt64, math.MaxInt64, 0}, {0, math.MinInt64, 1 << 62}, {6, 0, 15, -9}} {
		var codec vqt.Codec
		var in, out vqt.Batch
		for _, time := range times {
			in.Append(vqt.Point{Time: time})
		}
		if err := codec.Decode(codec.Encode(&in), &out); err != nil || !slices.Equal(out.Times, times) {
			t.Errorf("got %v, %v; want %v", out.Times, err, times)
		}
	}
}

func TestAPrefixStandsForTheItemsOfEveryBlockThatStartsWithIt(t *testing.T) {
	batch := randomBatch(2, 300, 50)
	block := new(vqt.Codec).Encode(batch)
	for length := range len(block) {
		if items, prefix := block[:length].Items(nil); prefix != nil && !sameItems(items, batch.Items) {
			t.Fatalf("the first %d bytes give other items than the block", length)
		}
	}
}

// scans gives rounds of 1,000 random walks with two decimals.
func scans(rounds int) *vqt.Batch {
	random := rand.New(rand.NewPCG(1, 2))
	walks := make([]float64, 1000)
	for i := range walks {
		walks[i] = random.Float64() * 1000
	}
	var b vqt.Batch
	for round := range rounds {
		for i := range walks {
			walks[i] += random.NormFloat64() * 0.1
			b.Append(vqt.Point{Item: 1<<40 + uint64(i)<<16 + 1, Value: vqt.FloatValue(math.Round(walks[i]*100) / 100), Time: 1.7e18 + int64(round)*1e9})
		}
	}
	return &b
}

func TestSensorDataIsSmall(t *testing.T) {
	for rounds, limit := range map[int]float64{1: 2.4, 10: 1.1} {
		b := scans(rounds)
		if got := float64(len(new(vqt.Codec).Encode(b))) / float64(b.Len()); got > limit {
			t.Errorf("%d scans take %.2f bytes a point, want at most %v", rounds, got, limit)
		}
	}
}

func BenchmarkCodec(b *testing.B) {
	series, changes, all := new(vqt.Batch), new(vqt.Batch), scans(1000)
	for i := range 1000 {
		series.Append(all.At(i * 1000))
	}
	for random, i := rand.New(rand.NewPCG(1, 2)), 0; changes.Len() < 8000; i += 1 + random.IntN(5) {
		changes.Append(all.At(i))
	}
	for name, batch := range map[string]*vqt.Batch{"scan": scans(1), "scans": scans(9).Slice(300, 8492), "series": series, "changes": changes} {
		var codec vqt.Codec
		var out vqt.Batch
		block := codec.Encode(batch)
		for step, run := range map[string]func(){
			"encode": func() { codec.Encode(batch) },
			"decode": func() { out.Reset(); _ = codec.Decode(block, &out) },
		} {
			b.Run(name+"/"+step, func(b *testing.B) {
				for b.Loop() {
					run()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch.Len()), "ns/point")
				b.ReportMetric(float64(len(block))/float64(batch.Len()), "B/point")
			})
		}
	}
}
