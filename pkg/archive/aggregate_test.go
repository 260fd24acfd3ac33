package archive

import (
	"context"
	"errors"
	"iter"
	"math"
	"strings"
	"testing"
	"time"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
	api "penstock/proto/penstock/v1"
)

// chunks is a back end with one series.
type chunks struct {
	Backend
	batches []*vqt.Batch
}

func (c chunks) Chunks(_ context.Context, _ uint64, r Range) iter.Seq2[Chunk, error] {
	return func(yield func(Chunk, error) bool) {
		for i, b := range c.batches {
			load := func(into *vqt.Batch) error { into.Extend(b); return nil }
			if RangeOf(b).Overlaps(r) && !yield(Chunk{Range: RangeOf(b), Order: uint64(i), Summary: appendSummary(nil, b), Load: load}, nil) {
				return
			}
		}
	}
}

// historyOf has the values a nanosecond apart, in chunks of a length.
func historyOf(length int, values ...vqt.Value) History {
	var all vqt.Batch
	for i, v := range values {
		all.Append(vqt.Point{Time: int64(i), Value: v})
	}
	var backend chunks
	for b := range Cut(&all, length, math.MaxInt) {
		backend.batches = append(backend.batches, b)
	}
	return History{backend, []uint64{1}}
}

func TestFiguresAreExactWithinAndAcrossChunks(t *testing.T) {
	f, i, u := vqt.FloatValue, vqt.IntValue, vqt.UintValue
	for name, c := range map[string]struct {
		values   []vqt.Value
		min, max vqt.Value
		mean     float64
	}{
		"integers that round to one float": {[]vqt.Value{i(1<<60 + 1), i(1<<60 + 2), f(1 << 60), u(1<<60 + 1)}, f(1 << 60), i(1<<60 + 2), 1 << 60},
		"both ends of the integers":        {[]vqt.Value{u(math.MaxUint64 - 1), i(math.MinInt64), u(math.MaxUint64), i(math.MinInt64 + 1)}, i(math.MinInt64), u(math.MaxUint64), 1 << 62},
		"a constant":                       {[]vqt.Value{f(0.1), f(0.1), f(0.1)}, f(0.1), f(0.1), 0.1},
		"numbers whose sum is too large":   {[]vqt.Value{f(0x1p1023), f(0x1p1023), f(0x1p1023), f(-0x1p1023)}, f(-0x1p1023), f(0x1p1023), 0x1p1022},
		"bools":                            {[]vqt.Value{vqt.BoolValue(true), vqt.BoolValue(false)}, vqt.BoolValue(false), vqt.BoolValue(true), 0.5},
		"an infinity":                      {[]vqt.Value{f(1), f(math.Inf(1)), f(math.Inf(1))}, f(1), f(math.Inf(1)), math.Inf(1)},
		"values that are no numbers":       {[]vqt.Value{f(math.NaN()), i(2), {}, vqt.StringValue("9"), vqt.TimeValue(9), f(3)}, i(2), f(3), 2.5},
	} {
		for _, length := range []int{1, 100} {
			intervals, err := historyOf(length, c.values...).Aggregate(t.Context(), Range{0, 99}, Grid{Length: 100})
			if err != nil || len(intervals) != 1 {
				t.Fatalf("%s: %v, %v", name, intervals, err)
			}
			if in := intervals[0]; in.Min.Value != c.min || in.Max.Value != c.max || in.Mean() != c.mean {
				t.Errorf("%s in chunks of %d: %+v with the mean %v", name, length, in.Summary, in.Mean())
			}
		}
	}
}

func TestIntervalsReachBothEndsOfTime(t *testing.T) {
	for _, c := range []struct {
		grid Grid
		time int64
		want Range
	}{
		{Grid{Origin: 0, Length: 10}, -1, Range{-10, -1}},
		{Grid{Origin: 103, Length: 10}, 2, Range{-7, 2}},
		{Grid{Origin: 0, Length: 10}, math.MinInt64, Range{math.MinInt64, math.MinInt64 + 7}},
		{Grid{Origin: 0, Length: 10}, math.MaxInt64, Range{math.MaxInt64 - 7, math.MaxInt64}},
		{Grid{Origin: math.MinInt64, Length: math.MaxInt64}, 0, Range{-1, math.MaxInt64 - 2}},
	} {
		if got := c.grid.around(c.time); got != c.want {
			t.Errorf("%+v around %d is %+v, want %+v", c.grid, c.time, got, c.want)
		}
	}
}

func TestDaysFollowTheCalendarOfTheirZone(t *testing.T) {
	for _, c := range []struct {
		zone, at, start string
		hours           float64
	}{
		{"Europe/Berlin", "2026-03-29T21:59:59Z", "2026-03-28T23:00:00Z", 23},
		{"Europe/Berlin", "2026-03-29T22:00:00Z", "2026-03-29T22:00:00Z", 24},
		{"Europe/Berlin", "2026-10-25T22:30:00Z", "2026-10-24T22:00:00Z", 25},
		{"America/Sao_Paulo", "2018-11-04T02:30:00Z", "2018-11-03T03:00:00Z", 24}, // the next midnight is skipped
		{"America/Sao_Paulo", "2018-11-04T03:00:00Z", "2018-11-04T03:00:00Z", 23},
		{"+05:30", "1960-01-01T00:00:00Z", "1959-12-31T18:30:00Z", 24},
	} {
		grid, err := gridOf(&api.AggregateRequest{Span: &api.Span{}, IntervalNs: int64(24 * time.Hour), Timezone: c.zone})
		at, atErr := time.Parse(time.RFC3339, c.at)
		if err = errors.Join(err, atErr); err != nil {
			t.Fatal(err)
		}
		r := grid.around(at.UnixNano())
		if start, length := string(vqt.AppendTime(nil, r.From)), time.Duration(r.To-r.From+1); start != c.start || length.Hours() != c.hours {
			t.Errorf("in %s the day of %s starts at %s and lasts %s", c.zone, c.at, start, length)
		}
		if first, last := grid.around(math.MinInt64), grid.around(math.MaxInt64); first.From != math.MinInt64 || last.To != math.MaxInt64 {
			t.Errorf("in %s time runs from %+v to %+v", c.zone, first, last)
		}
	}
}

func TestAnAggregateThatWouldBeTooLargeIsRefused(t *testing.T) {
	long := vqt.StringValue(strings.Repeat("x", pageSize/3))
	for cause, values := range map[string][]vqt.Value{"10000 intervals": make([]vqt.Value, MaxIntervals+1), "2 MiB": {long, long}} {
		_, err := historyOf(100, values...).Aggregate(t.Context(), Range{0, math.MaxInt64}, Grid{Length: 1})
		if !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want a refusal that names %s", err, cause)
		}
	}
}

func TestTheLastPointIsFoundAcrossAnyGap(t *testing.T) {
	h := historyOf(2, vqt.IntValue(0), vqt.IntValue(1), vqt.IntValue(2))
	for r, want := range map[Range]int64{{math.MinInt64, math.MaxInt64}: 2, {0, 0}: 0, {3, math.MaxInt64}: -1, {math.MinInt64, -1}: -1, {2, 1}: -1} {
		if p, err := h.Last(t.Context(), r); err != nil || (p == nil) != (want < 0) || p != nil && p.Time != want {
			t.Errorf("in %+v the last is %+v, want the one at %d: %v", r, p, want, err)
		}
	}
}

func TestAStuckClockKeepsOneChunkOpen(t *testing.T) {
	emitted := 0
	m := Merger{Emit: func(run *vqt.Batch) error { emitted += run.Len(); return nil }}
	for i := range 5 {
		err := m.Add(Chunk{Order: uint64(i), Load: func(into *vqt.Batch) error { into.Append(vqt.Point{}); return nil }})
		if err != nil || emitted != i {
			t.Fatalf("%d points are out after chunk %d: %v", emitted, i, err)
		}
	}
}
