package script_test

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"penstock/pkg/buffer/scripttest"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	"penstock/pkg/vqt"
)

const scanItems, scans = 1000, 16

// standardLoad is scans of random walks with two decimals.
func standardLoad() *script.Call {
	random, walks := rand.New(rand.NewPCG(1, 2)), make([]float64, scanItems)
	for i := range walks {
		walks[i] = random.Float64() * 1000
	}
	c := &script.Call{Source: model.MasterID, Points: &vqt.Batch{}, IDs: []script.Run{{FirstID: first, Count: scanItems * scans}}}
	for scan := range int64(scans) {
		for i := range walks {
			walks[i] += random.NormFloat64() / 10
			c.Points.Append(vqt.Point{
				Item:  model.ValueID(model.MasterID + uint64(i+1)*model.IDStep),
				Value: vqt.FloatValue(math.Round(walks[i]*100) / 100),
				Time:  now.UnixNano() + scan*1e9,
			})
		}
	}
	return c
}

// discarding is a host whose writes cost nothing.
type discarding struct{ script.Host }

func (discarding) SetValue(context.Context, string, vqt.Point) error { return nil }

func startDiscarding(tb testing.TB, source string) *script.Instance {
	host, err := scripttest.NewHost(scripttest.Options{}, io.Discard)
	if err != nil {
		tb.Fatal(err)
	}
	for i := range scanItems { // which take the ids after the master's
		if err := host.SetValue(tb.Context(), fmt.Sprintf("site1/line3/pump%d/pressure", i), vqt.Point{}); err != nil {
			tb.Fatal(err)
		}
	}
	program, err := script.Compile(source)
	if err != nil {
		tb.Fatal(err)
	}
	config := host.Config()
	config.Host, config.Now = discarding{host}, nil
	config.Sink = sendsBy{config.Sink, func(messages []sink.Message) (int, error) { return len(messages), nil }}
	instance := program.Start(config)
	tb.Cleanup(instance.Close)
	return instance
}

const readLoop = `
	local iter = ...
	local last
	local sum = 0
	for saf_id, prp_id, v, q, t, d in iter() do
		last = saf_id
		sum = sum + v
	end
	`

func BenchmarkScript(b *testing.B) {
	example := func(name string) string {
		source, err := os.ReadFile("../../examples/" + name + ".lua")
		if err != nil {
			b.Fatal(err)
		}
		return string(source)
	}
	const each = `
		local iter, sink = ...
		local ids, messages, last = {}, {}
		for saf_id, prp_id, v, q, t, d in iter() do last = saf_id; %s end
		sink:SEND(messages)
		iter:ack(last)`
	for _, c := range [][2]string{
		{"read", readLoop + "iter:ack(last)"},
		{"ack_each", fmt.Sprintf(each, "iter:ack(saf_id)")},
		{"format", fmt.Sprintf(each, `table.insert(ids, saf_id); table.insert(messages, ("%s: %s"):format(prp_id, v))`)},
		{"setvalue", fmt.Sprintf(each, `syslib.setvalue("/System/Core/site1/line3/copy", v, q, t)`)},
		{"json", "local json = require('rapidjson')" + fmt.Sprintf(each, `messages[#messages + 1] = json.encode({id = prp_id, v = v, q = q, t = t})`)},
		{"getvalue", fmt.Sprintf(each, `syslib.getvalue(prp_id)`)},
		{"getobject", fmt.Sprintf(each, `local units = syslib.getobject(prp_id).units`)},
		{"gettime", fmt.Sprintf(each, `syslib.gettime(t)`)},
		{"gettime_text", fmt.Sprintf(each, `syslib.gettime("2026-03-01T08:00:00.000Z")`)},
		{"clock", fmt.Sprintf(each, `syslib.gettimeparts(syslib.now())`)},
		{"paths", fmt.Sprintf(each, `syslib.splitpath(syslib.getparentpath(prp_id))`)},
		{"components", fmt.Sprintf(each, `syslib.getcorepath(prp_id); syslib.getconnectorpath(prp_id)`)},
		{"self", fmt.Sprintf(each, `syslib.getself(); syslib.getselfpath()`)},
		{"property", fmt.Sprintf(each, `syslib.getpropertyname(syslib.getpropertyid(prp_id))`)},
		{"quality", fmt.Sprintf(each, `syslib.isgoodstatus(q); syslib.jsonvalue(v, d)`)},
		{"uuid", fmt.Sprintf(each, `syslib.uuid()`)},
		{"base64", fmt.Sprintf(each, `syslib.debase64(syslib.enbase64("site1/line3/pump12/pressure"))`)},
		{"log", fmt.Sprintf(each, `syslib.log(3, "a point")`)},
		{"history", fmt.Sprintf(each, `syslib.getrawhistory(prp_id, false, t - 1000, t)`)},
		{"to_kafka", example("to_kafka")},
		{"enrich", example("enrich")},
		{"deadband", example("deadband")},
		{"windowed_mean", example("windowed_mean")},
	} {
		b.Run(c[0], func(b *testing.B) {
			instance, call := startDiscarding(b, c[1]), standardLoad()
			b.ReportAllocs()
			for b.Loop() {
				if err := instance.Call(b.Context(), call); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*scanItems*scans), "ns/point")
		})
	}
}

func BenchmarkCallOfOnePoint(b *testing.B) {
	instance, call := startDiscarding(b, readLoop+"iter:ack(last)"), numbers(1)
	b.ReportAllocs()
	for b.Loop() {
		if err := instance.Call(b.Context(), call); err != nil {
			b.Fatal(err)
		}
	}
}

func TestReadingDoesNotAllocateForEachPoint(t *testing.T) {
	instance, call := startDiscarding(t, readLoop+"iter:ack(last)"), standardLoad()
	allocations := testing.AllocsPerRun(2, func() {
		if err := instance.Call(t.Context(), call); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > scanItems*scans/4 {
		t.Fatalf("%.0f allocations for %d points", allocations, scanItems*scans)
	}
}
