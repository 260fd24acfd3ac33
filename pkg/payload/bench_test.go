package payload_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"penstock/pkg/payload"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// load is scans of random walks with two decimals.
type load struct {
	items           int
	precise, jitter bool
}

func (l load) batch() (*vqt.Batch, map[uint64]*nodev1.Item) {
	random, batch := rand.New(rand.NewPCG(1, 2)), new(vqt.Batch)
	walks := make([]float64, l.items)
	for i := range walks {
		walks[i] = random.Float64() * 1000
	}
	for i := range max(l.items, 10_000) {
		item := i % l.items
		walks[item] += random.NormFloat64() * 0.1
		p := vqt.Point{Item: uint64(item+1<<16)<<16 + 1, Value: vqt.FloatValue(math.Round(walks[item]*100) / 100), Time: moment + int64(i/l.items)*1e9}
		if l.precise {
			p.Value = vqt.FloatValue(walks[item])
		}
		if l.jitter {
			p.Time += random.Int64N(1e8)
		}
		batch.Append(p)
	}
	definitions := map[uint64]*nodev1.Item{}
	for _, id := range batch.Items {
		definitions[id] = &nodev1.Item{Path: fmt.Sprintf("/System/Core/site1/line3/pump%d/pressure", id>>16-1<<16)}
	}
	return batch, definitions
}

type oneID struct{}

func (oneID) ID(context.Context, string, string) (uint32, error) { return 1, nil }

type workload struct {
	name, properties string
	load
}

func workloads() []workload {
	standard := load{items: 1000}
	return []workload{
		{"json", `{}`, standard},
		{"json/single", `{"batched":false}`, standard},
		{"json/10_items", `{}`, load{items: 10}},
		{"json/100000_items", `{}`, load{items: 100_000}},
		{"json/full_precision", `{}`, load{items: 1000, precise: true}},
		{"json/jitter", `{}`, load{items: 1000, jitter: true}},
		{"json/jitter_custom", `{"json":{"timestamp_type":"custom"}}`, load{items: 1000, jitter: true}},
		{"avro", `{"encoding":"single_object"}`, standard},
		{"avro/registry_single", `{"encoding":"registry","batched":false}`, standard},
		{"isa95/json", `{"format":"isa95"}`, standard},
		{"isa95/avro", `{"format":"isa95","encoding":"single_object"}`, standard},
		{"kura/protobuf", `{"format":"kura_protobuf"}`, standard},
		{"kura/json", `{"format":"kura_json"}`, standard},
	}
}

// start gives a function that encodes the load, and has run it once.
func (w workload) start(tb testing.TB) (run func(), points int) {
	ctx, e := tb.Context(), encoder(w.properties)
	batch, definitions := w.batch()
	catalog := payload.NewCatalog(payload.Describe)
	run = func() {
		out, err := e.Encode(ctx, payload.Request{Points: batch, Items: catalog.Items(batch.Items, definitions), MaxSize: 1e6, Registry: oneID{}, Topic: "plant"})
		if err != nil || len(out.Rejected)+len(out.Filtered) > 0 {
			tb.Fatal(err, out)
		}
	}
	run()
	return run, batch.Len()
}

func BenchmarkEncode(b *testing.B) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			run, points := w.start(b)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*points), "ns/point")
		})
	}
}

func TestNoAllocationOnceItemsAreKnown(t *testing.T) {
	for _, w := range workloads() {
		w.items = min(w.items, 100)
		if run, _ := w.start(t); testing.AllocsPerRun(2, run) > 1 {
			t.Errorf("%s allocates", w.name)
		}
	}
}
