package archivetest

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"penstock/pkg/archive"
	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

// load is scans of some series, from time 0 on.
type load struct {
	name          string
	series, scans int
	period        time.Duration
	value         func(level int) vqt.Value
}

func decimal(level int) vqt.Value { return vqt.FloatValue(float64(level) / 100) }

func text(level int) vqt.Value {
	return vqt.StringValue(fmt.Sprintf("batch %d is in the second stage", level))
}

func waveform(level int) vqt.Value {
	samples := make([]vqt.Value, 64)
	for i := range samples {
		samples[i] = decimal(level + i*i)
	}
	array, _ := vqt.ArrayValue(vqt.Float64, samples) // they are all of that type
	return array
}

// Benchmark times the reads of one series. Each call of create gives a new, empty archive, which it closes.
func Benchmark(b *testing.B, create func(*testing.B) archive.Backend) {
	for _, l := range []load{
		{"1000-items", 1000, 2900, time.Second, decimal},
		{"100kHz", 1, 2_900_000, 10 * time.Microsecond, decimal},
		{"100kHz-x10", 1, 29_000_000, 10 * time.Microsecond, decimal},
		{"strings", 10, 100_000, time.Second, text},
		{"arrays", 10, 20_000, time.Second, waveform},
	} {
		b.Run(l.name, func(b *testing.B) {
			backend := create(b)
			defer backend.Close()
			l.fill(b, backend)
			l.read(b, of(backend, 1))
		})
	}
}

func (l load) fill(b *testing.B, backend archive.Backend) {
	random, levels := rand.New(rand.NewPCG(1, 2)), make([]int, l.series)
	w := &archive.Write{Source: 1, Epoch: 1, Points: &vqt.Batch{}, Runs: []flow.Run{{FirstID: firstID}}}
	for scan := range l.scans {
		for i := range levels {
			levels[i] += random.IntN(21) - 10
			w.Points.Append(vqt.Point{Item: uint64(i + 1), Time: int64(scan) * int64(l.period), Value: l.value(levels[i])})
		}
		if w.Points.Len() >= 50_000 || scan == l.scans-1 {
			w.Runs[0] = flow.Run{FirstID: w.LastID() + 1, Count: w.Points.Len()}
			if err := backend.Write(b.Context(), w); err != nil {
				b.Fatal(err)
			}
			w.Points.Reset()
		}
	}
}

func (l load) read(b *testing.B, h archive.History) {
	end := int64(l.scans) * int64(l.period)
	page := func(from int64, limit int) (int, error) {
		points, _, err := h.Page(b.Context(), archive.Place{Time: from}, end, limit)
		if err != nil {
			return 0, err
		}
		return points.Len(), nil
	}
	for _, read := range []struct {
		name   string
		points func() (int, error)
	}{
		{"first-page", func() (int, error) { return page(0, archive.DefaultPage) }},
		{"middle-page", func() (int, error) { return page(end/2, archive.DefaultPage) }},
		{"last-100", func() (int, error) { return page(end-100*int64(l.period), 100) }},
		{"trend", func() (int, error) {
			_, err := h.Aggregate(b.Context(), Always(), archive.Grid{Length: end / 1000})
			return l.scans, err
		}},
	} {
		b.Run(read.name, func(b *testing.B) {
			total := 0
			for b.Loop() {
				count, err := read.points()
				if total += count; err != nil || count == 0 {
					b.Fatalf("got %d points, %v", count, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(total), "ns/point")
		})
	}
}
