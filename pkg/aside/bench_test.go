package aside_test

import (
	"context"
	"fmt"
	"testing"

	"penstock/pkg/aside"
	"penstock/pkg/flow"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

// refusing rejects every message.
type refusing struct{ sink.Sink }

func (refusing) Send(_ context.Context, b sink.Batch) (r sink.Result) {
	for ; r.Settled < len(b.Messages); r.Settled++ {
		r.Rejected = append(r.Rejected, sink.Rejection{Index: r.Settled, Reason: "too large"})
	}
	return r
}

// scattered gives a call whose ids are first, first+2 and so on, as when another store has the points between.
func scattered(first uint64, count int) *flow.Delivery {
	d := &flow.Delivery{Source: source, Epoch: 7, Points: &vqt.Batch{}}
	for i := range count {
		d.Points.Append(vqt.Point{Item: 9, Value: vqt.FloatValue(float64(i))})
		d.Runs = append(d.Runs, flow.Run{FirstID: first + 2*uint64(i), Count: 1})
	}
	return d
}

func setAsidePoints(tb testing.TB, k *aside.Keeper, count int) {
	for i := range count {
		k.Point(i, "odd")
	}
	check(tb, k.Sync())
}

// setAsideMessages makes them all equal, and of the call's first point.
func setAsideMessages(tb testing.TB, k *aside.Keeper, count int) {
	_, err := k.Send(tb.Context(), refusing{}, "topic", sink.Batch{Messages: make([]sink.Message, count)}, func(int) (int, bool) { return 0, true })
	check(tb, err)
}

// BenchmarkShelf times an entry's whole stay: it is added, listed and taken off.
func BenchmarkShelf(b *testing.B) {
	for name, setAside := range map[string]func(testing.TB, *aside.Keeper, int){"points": setAsidePoints, "messages": setAsideMessages} {
		for _, count := range []int{5_000, 50_000} {
			b.Run(fmt.Sprint(name, "/", count), func(b *testing.B) {
				shelf, d := open(b, b.TempDir()), scattered(100, count)
				k := shelf.Keeper(store, count)
				for b.Loop() {
					k.Begin(d, model.Empty())
					setAside(b, k, count)
					k.Settle(count)
					if gone, err := shelf.Replayed(store, list(b, shelf)); err != nil || len(gone) != count {
						b.Fatal(len(gone), err)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/entry")
				check(b, shelf.Journal.Close())
			})
		}
	}
}
