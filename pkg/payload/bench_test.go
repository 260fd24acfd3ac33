package payload_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"penstock/pkg/kind"
	"penstock/pkg/payload"
	"penstock/pkg/payload/decode"
	"penstock/pkg/schema"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// load is scans of random walks.
type load struct {
	name   string
	items  int
	value  func(walk float64) vqt.Value
	jitter bool
}

func rounded(walk float64) vqt.Value { return vqt.FloatValue(math.Round(walk*100) / 100) }

func sentence(walk float64) vqt.Value {
	return vqt.StringValue(fmt.Sprintf(`Pump "P%.0f" has reached %.1f °C`, walk, walk))
}

func spectrum(walk float64) vqt.Value {
	var data []byte
	for i := range 16 {
		data = vqt.AppendElement(data, rounded(walk+float64(i)))
	}
	return vqt.Value{Type: vqt.Float64 | vqt.Array, Data: string(data)}
}

func (l load) batch() (*vqt.Batch, map[uint64]*nodev1.Item) {
	random, batch, definitions := rand.New(rand.NewPCG(1, 2)), new(vqt.Batch), map[uint64]*nodev1.Item{}
	id, walks := func(item int) uint64 { return uint64(item+1<<16)<<16 + 1 }, make([]float64, l.items)
	for i := range walks {
		walks[i], definitions[id(i)] = random.Float64()*1000, &nodev1.Item{Path: fmt.Sprintf("/System/Core/site1/line3/pump%d/pressure", i)}
	}
	for i := range max(l.items, 2000) {
		item := i % l.items
		walks[item] += random.NormFloat64() * 0.1
		p := vqt.Point{Item: id(item), Value: l.value(walks[item]), Time: moment + int64(i/l.items)*1e9}
		if l.jitter {
			p.Time += random.Int64N(1e9)
		}
		batch.Append(p)
	}
	return batch, definitions
}

// workload is a load in a format, with the settings of both ends.
type workload struct {
	load
	name, encoder, decoder string
}

func workloads() (all []workload) {
	const custom = `"avro":{"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"tag\",\"type\":\"string\"},{\"name\":\"at\",\"type\":\"long\"},` +
		`{\"name\":\"v\",\"type\":[\"double\",\"string\",{\"type\":\"array\",\"items\":\"double\"}]}]}",` +
		`"mapping":[{"field":"tag","source":"tag_path"},{"field":"at","source":"timestamp"},{"field":"v","source":"value"}]}`
	loads := []load{
		{"10_items", 10, rounded, false}, {"100000_items", 100_000, rounded, false}, {"jittered_floats", 1000, vqt.FloatValue, true},
		{"strings", 1000, sentence, false}, {"arrays", 1000, spectrum, false},
	}
	for _, f := range []struct {
		name, encoder, decoder string
		loads                  []load
	}{
		{"json", ``, ``, loads},
		{"json_single", `"batched":false`, ``, loads},
		{"json_custom_time", `"json":{"timestamp_type":"custom"}`, `"json":{"timestamp_type":"custom"}`, loads[2:3]},
		{"avro", `"encoding":"single_object"`, ``, loads},
		{"avro_single", `"encoding":"registry","batched":false`, ``, loads},
		{"avro_custom", `"format":"avro",` + custom, custom, loads},
		{"isa95", `"format":"isa95"`, ``, loads},
		{"isa95_avro", `"format":"isa95","encoding":"single_object"`, ``, loads},
		{"kura_json", `"format":"kura_json"`, ``, loads[:4]},
		{"kura_protobuf", `"format":"kura_protobuf"`, `"value_type":"kura_protobuf"`, loads[:4]},
		{"kura_raw", `"format":"kura_raw"`, ``, loads[3:4]},
		{"members", `"format":"kura_json"`, `"format":"members"`, loads[2:4]},
	} {
		for _, l := range f.loads {
			all = append(all, workload{l, f.name + "/" + l.name, "{" + f.encoder + "}", "{" + f.decoder + "}"})
		}
	}
	return all
}

// oneSchema is a registry.
type oneSchema struct{ text string }

func (r *oneSchema) ID(_ context.Context, _, text string) (uint32, error) {
	r.text = text
	return 1, nil
}

func (r *oneSchema) Schema(context.Context, uint32) ([]string, error) { return []string{r.text}, nil }

// start gives functions that encode the load and decode its messages, and has run each once.
func (w workload) start(tb testing.TB) (write, read func(), points int) {
	ctx, e, registry, catalog := tb.Context(), encoder(w.encoder), new(oneSchema), payload.NewCatalog(payload.Describe)
	d := must(decode.New(must(schema.DecodeSection[kind.Decoding](w.decoder)), decode.Source{Path: "/in", Registry: registry}))
	batch, definitions := w.batch()
	var out *payload.Output
	var decoded decode.Points
	write = func() {
		out = must(e.Encode(ctx, payload.Request{Points: batch, Items: catalog.Items(batch.Items, definitions), MaxSize: 1e6, Registry: registry, Topic: "plant"}))
	}
	read = func() {
		decoded.Batch.Reset()
		for _, m := range out.Messages {
			must(0, d.Decode(ctx, decode.Message{Topic: "plant", Value: m.Payload}, &decoded))
		}
	}
	write()
	if read(); decoded.Batch.Len() < batch.Len() {
		tb.Fatalf("%s: %d of %d points came back", w.name, decoded.Batch.Len(), batch.Len())
	}
	return write, read, batch.Len()
}

func measure(b *testing.B, pick func(write, read func()) func()) {
	for _, w := range workloads() {
		b.Run(w.name, func(b *testing.B) {
			write, read, points := w.start(b)
			b.ReportAllocs()
			for run := pick(write, read); b.Loop(); {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*points), "ns/point")
		})
	}
}

func BenchmarkEncode(b *testing.B) { measure(b, func(write, _ func()) func() { return write }) }

func BenchmarkDecode(b *testing.B) { measure(b, func(_, read func()) func() { return read }) }

func TestNumbersOfKnownItemsTakeNoAllocation(t *testing.T) {
	for _, w := range workloads() {
		if !strings.HasSuffix(w.name, "/10_items") && !w.jitter || strings.HasPrefix(w.name, "members") { // whose names need escapes
			continue
		}
		write, read, _ := w.start(t)
		if writing, reading := testing.AllocsPerRun(2, write), testing.AllocsPerRun(2, read); writing > 1 || reading > 0 {
			t.Errorf("%s: %v allocations to encode, and %v to decode", w.name, writing, reading)
		}
	}
}

func TestAFirstResultTakesLittleMoreMemoryThanItHolds(t *testing.T) {
	batch, definitions := load{items: 10_000, value: rounded}.batch()
	e, request := encoder(`{"batched":false}`), payload.Request{Points: batch, Items: payload.NewCatalog(payload.Describe).Items(batch.Items, definitions)}
	must(e.Encode(t.Context(), request)) // which prepares the items
	request.Into = new(payload.Output)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	out := must(e.Encode(t.Context(), request))
	runtime.ReadMemStats(&after)
	held := out.Size() + len(out.Messages)*int(unsafe.Sizeof(out.Messages[0])+unsafe.Sizeof(out.Ranges[0]))
	if took := int(after.TotalAlloc - before.TotalAlloc); took > 3*held {
		t.Errorf("it took %d bytes to hold %d", took, held)
	}
}
