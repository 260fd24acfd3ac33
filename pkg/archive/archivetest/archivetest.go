// Package archivetest is the contract that every back end of an archive must pass.
package archivetest

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"penstock/pkg/archive"
	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

// firstID is where a journal's saf_ids start.
const firstID = 1<<32 + 1

// Always is all of time.
func Always() archive.Range { return archive.Range{From: math.MinInt64, To: math.MaxInt64} }

// Journal is one epoch of a source. It remembers its points, so that any stretch of them can be sent, and sent again.
type Journal struct {
	Source, Epoch uint64
	// Points have their series for an item.
	Points []vqt.Point
}

// Write gives the points from one index up to another.
func (j *Journal) Write(from, to int) *archive.Write {
	w := &archive.Write{Source: j.Source, Epoch: j.Epoch, Points: &vqt.Batch{}, Runs: []flow.Run{{FirstID: firstID + uint64(from), Count: to - from}}}
	for _, p := range j.Points[from:to] {
		w.Points.Append(p)
	}
	return w
}

// Add appends points, and gives the write of just those.
func (j *Journal) Add(points ...vqt.Point) *archive.Write {
	j.Points = append(j.Points, points...)
	return j.Write(len(j.Points)-len(points), len(j.Points))
}

// Plant gives points of the series from 1 on, a second apart from a start, of which some are late, share a time, are bad or are no numbers.
func Plant(random *rand.Rand, series, count int, start int64) []vqt.Point {
	points := make([]vqt.Point, count)
	for i := range points {
		p := vqt.Point{Item: uint64(1 + i%series), Time: (start + int64(i/series)) * 1e9, Value: vqt.FloatValue(float64(random.IntN(4000)) / 4)}
		switch random.IntN(400) {
		case 0:
			p.Time = random.Int64N(p.Time/1e9+1) * 1e9
		case 1:
			p.Time -= 1e9
		case 2:
			p.Quality = vqt.Bad
		case 3:
			p.Quality = vqt.Uncertain
		case 4:
			p.Value = vqt.FloatValue(math.NaN())
		case 5:
			p.Value = vqt.StringValue("manual")
		}
		points[i] = p
	}
	return points
}

// Expected gives a series' share of points that arrived in some order, as its history should have them.
func Expected(arrived []vqt.Point, series uint64, r archive.Range) (points []vqt.Point) {
	for _, p := range arrived {
		if p.Item == series && p.Time >= r.From && p.Time <= r.To {
			p.Item = 0
			points = append(points, p)
		}
	}
	slices.SortStableFunc(points, func(a, b vqt.Point) int { return cmp.Compare(a.Time, b.Time) })
	return points
}

// Read gives all of a history's points in a range, by way of pages.
func Read(t testing.TB, h archive.History, r archive.Range, limit int) (points []vqt.Point) {
	t.Helper()
	for place := (&archive.Place{Time: r.From}); place != nil; {
		page, next, err := h.Page(t.Context(), *place, r.To, limit)
		if err != nil {
			t.Fatal(err)
		} else if page.Len() > limit || page.Len() == 0 && next != nil {
			t.Fatalf("a page of up to %d has %d points", limit, page.Len())
		}
		clear(page.Items)
		points, place = slices.AppendSeq(points, page.All()), next
	}
	return points
}

// Holds fails unless a back end has exactly the points that arrived, for each of their series.
func Holds(t testing.TB, b archive.Backend, arrived []vqt.Point) {
	t.Helper()
	checked := map[uint64]bool{}
	for _, p := range arrived {
		if !checked[p.Item] {
			checked[p.Item] = true
			Same(t, Read(t, of(b, p.Item), Always(), 10_000), Expected(arrived, p.Item, Always()))
		}
	}
}

// Same fails unless two lists have the same points, bit for bit.
func Same(t testing.TB, got, want []vqt.Point) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("point %d of %d is %+.80v, want %+.80v of %d", i, len(got), got[i], want[i], len(want))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d points, want %d", len(got), len(want))
	}
}

func of(b archive.Backend, series ...uint64) archive.History {
	return archive.History{Backend: b, Series: series}
}
