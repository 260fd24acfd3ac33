package archive

import (
	"cmp"
	"context"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/vqt"
)

// inHead is a back end that has all its points in its head.
type inHead struct {
	Backend
	head Head
}

func (b *inHead) Chunks(_ context.Context, series uint64, r Range) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) { Interleave([]Listing{b.head.List(series, r, 0)}, yield) }
}

// crowded gives points of the series 1 to 3 that mostly share their times. Some are texts of up to a length.
func crowded(random *rand.Rand, count, length int) (*inHead, []vqt.Point) {
	backend, text := new(inHead), strings.Repeat("x", length)
	var points vqt.Batch
	for i := range count {
		p := vqt.Point{Item: 1 + random.Uint64N(3), Time: random.Int64N(6), Quality: uint32(i), Value: vqt.IntValue(int64(i))}
		if random.IntN(3) == 0 {
			p.Value = vqt.StringValue(text[:random.IntN(length+1)>>random.IntN(4)])
		}
		points.Append(p)
	}
	for some := range Cut(&points, 7, math.MaxInt) {
		backend.head.Add(some, count)
	}
	want := slices.Collect(points.All())
	slices.SortStableFunc(want, func(a, b vqt.Point) int { return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(b.Item, a.Item)) })
	return backend, want
}

// withBounds gives those of some sorted points that a read of a range with bounds should.
func withBounds(points []vqt.Point, r Range) []vqt.Point {
	times := make([]int64, len(points))
	for i, p := range points {
		times[i] = p.Time
	}
	from, to := within(times, r)
	if from == to || times[from] != r.From {
		from = max(from-1, 0)
	}
	return points[from:min(to+1, len(points))]
}

func TestPagesGiveEachPointOnceAndKeepTheirSize(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		backend, all := crowded(random, random.IntN(60), []int{10, 3 * pageSize / 2}[seed%2])
		q := query{History: History{backend, []uint64{3, 2, 1}}, Range: Range{From: random.Int64N(4)}, oldest: math.MinInt64}
		q.To = q.From - 1 + random.Int64N(6)
		limit, want := 1+random.IntN(1<<random.IntN(7)), withBounds(all, q.Range)
		for place, first := (&Place{Time: q.From}), true; place != nil; first = false {
			page, next, err := q.Page(t.Context(), *place, q.To, limit)
			if err != nil || page.Len() > limit {
				t.Fatalf("seed %d: a page of up to %d is too long or failed: %v", seed, limit, err)
			}
			if page, place, err = q.bound(t.Context(), page, next, first); err != nil {
				t.Fatal(err)
			}
			if page.Len() > len(want) || page.Len() == 0 && place != nil || page.Len() > 1 && page.Size() > pageSize {
				t.Fatalf("seed %d: a page has %d points of %d bytes, with %d to come", seed, page.Len(), page.Size(), len(want))
			}
			for p := range page.All() {
				if p.Item = want[0].Item; p != want[0] {
					t.Fatalf("seed %d: got %+.20v, want %+.20v", seed, p, want[0])
				}
				want = want[1:]
			}
		}
		if len(want) > 0 {
			t.Fatalf("seed %d: %d points are in no page", seed, len(want))
		}
	}
}
