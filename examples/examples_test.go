package examples_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"penstock/pkg/buffer/scripttest"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/vqt"
	penstockv1 "penstock/proto/penstock/v1"
)

var site = []*penstockv1.Edit{
	{Operation: penstockv1.Operation_OPERATION_PUT, Path: "/System/Core/Line", Kind: "Connector"},
	{Operation: penstockv1.Operation_OPERATION_PUT, Path: "/System/Core/Line/flow", Kind: "Item", Properties: `{"units": "l/s"}`},
	{Operation: penstockv1.Operation_OPERATION_PUT, Path: "/System/Core/Line/level", Kind: "Item"},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func source(name string) string { return string(must(os.ReadFile(name + ".lua"))) }

// options gives the points of flow (item 0) and level (item 1).
func options(points ...vqt.Point) scripttest.Options {
	o := scripttest.Options{Model: site, Names: []string{"Line/flow", "Line/level"}}
	for _, p := range points {
		o.Points.Append(p)
	}
	return o
}

func linesWith(prefix, transcript string) (lines []string) {
	for line := range strings.Lines(transcript) {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// run gives the transcript of an example that must acknowledge every point.
func run(t *testing.T, name string, o scripttest.Options) string {
	t.Helper()
	var out strings.Builder
	if summary, err := scripttest.Run(t.Context(), source(name), o, &out); err != nil || summary.Acked != o.Points.Len() {
		t.Fatalf("%+v, %v\n%s", summary, err, &out)
	}
	return out.String()
}

// sent gives one field of every message, as it was spelled.
func sent(t *testing.T, transcript, field string) (texts []string) {
	t.Helper()
	for _, line := range linesWith("sent", transcript) {
		var fields map[string]json.RawMessage
		if _, payload, _ := strings.Cut(line, ": "); json.Unmarshal([]byte(payload), &fields) != nil {
			t.Fatalf("not JSON: %s", line)
		}
		texts = append(texts, string(fields[field]))
	}
	return texts
}

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func float(item uint64, v float64) vqt.Point { return vqt.Point{Item: item, Value: vqt.FloatValue(v)} }

func TestSendersCarryEveryKindOfValue(t *testing.T) {
	o := options(
		float(0, 1.5), float(0, math.NaN()), vqt.Point{Quality: vqt.Bad},
		vqt.Point{Value: vqt.BoolValue(false)}, vqt.Point{Value: vqt.StringValue(`a"b`)},
		vqt.Point{Value: vqt.UintValue(math.MaxUint64)}, vqt.Point{Value: vqt.BytesValue([]byte{0xff})},
		vqt.Point{Value: must(vqt.ArrayValue(vqt.Int16, []vqt.Value{vqt.IntValue(1), vqt.IntValue(2)}))},
	)
	for _, name := range []string{"to_kafka", "enrich", "deadband"} {
		out := run(t, name, o)
		equal(t, sent(t, out, "value"), "1.5", `"NaN"`, "null", "false", `"a\"b"`, "18446744073709551615", `"/w=="`, "[1,2]")
		equal(t, sent(t, out, "quality"), "0", "0", "2147483648", "0", "0", "0", "0", "0")
	}
}

func TestSendersCarryEveryKindOfArray(t *testing.T) {
	array := func(of vqt.Type, elements ...vqt.Value) vqt.Point {
		return vqt.Point{Value: must(vqt.ArrayValue(of, elements))}
	}
	o := options(
		array(vqt.Int16), array(vqt.Uint8, vqt.UintValue(1), vqt.UintValue(255)),
		array(vqt.Bytes, vqt.BytesValue([]byte{0xff}), vqt.BytesValue(nil)), array(vqt.String, vqt.StringValue("")),
		array(vqt.Float64, vqt.FloatValue(math.Inf(1))), array(vqt.Int64, vqt.IntValue(math.MinInt64)),
		array(vqt.Bool, vqt.BoolValue(false)), array(vqt.DateTime, vqt.TimeValue(1e6)),
	)
	for _, name := range []string{"to_kafka", "enrich", "deadband"} {
		equal(t, sent(t, run(t, name, o), "value"),
			"[]", "[1,255]", `["/w==",""]`, `[""]`, `["Infinity"]`, "[-9223372036854775808]", "[false]", "[1]")
	}
}

func TestDeadbandPassesValuesLargerThanItsState(t *testing.T) {
	long := strings.Repeat("x", script.MaxStateSize)
	short := vqt.Point{Value: vqt.StringValue("on")}
	o := options(vqt.Point{Value: vqt.StringValue(long)}, vqt.Point{}, short, short)
	o.CallItems = 1
	equal(t, sent(t, run(t, "deadband", o), "value"), `"`+long+`"`, "null", `"on"`)
}

func TestSendersAcknowledgeOnlyWhatWasConfirmed(t *testing.T) {
	o := options(float(0, 1), float(0, 2), float(0, 3))
	for _, name := range []string{"to_kafka", "enrich", "deadband"} {
		for confirmed := range 3 {
			o.SinkFailsAfter = &confirmed
			if summary, err := scripttest.Run(t.Context(), source(name), o, &strings.Builder{}); err == nil || summary.Acked != confirmed {
				t.Errorf("%s with %d confirmed: %+v, %v", name, confirmed, summary, err)
			}
		}
	}
}

func TestEnrich(t *testing.T) {
	out := run(t, "enrich", options(float(0, 1), vqt.Point{Item: 1, Time: 1700000000001e6}))
	equal(t, sent(t, out, "item"), `"/System/Core/Line/flow"`, `"/System/Core/Line/level"`)
	equal(t, sent(t, out, "units"), `"l/s"`, `""`)
	equal(t, sent(t, out, "time"), `"1970-01-01T00:00:00.000Z"`, `"2023-11-14T22:13:20.001Z"`)
	if len(linesWith(`sent key="/System/Core/Line/flow"`, out)) != 1 {
		t.Errorf("the key is not the path:\n%s", out)
	}
}

func TestWindowedMeanAtItsEdges(t *testing.T) {
	at := func(second int64, v float64, q uint32) vqt.Point {
		return vqt.Point{Value: vqt.FloatValue(v), Quality: q, Time: second * 1e9}
	}
	o := options(at(0, 1, 0), at(1, 99, vqt.Bad), at(2, math.NaN(), 0), at(59, 2, 0), at(60, 5, 0), at(58, 7, 0))
	o.Idle, o.Now = true, time.Unix(120, 0)
	equal(t, linesWith("", run(t, "windowed_mean", o)),
		"wrote /System/Core/Means/Line/flow: 1.5 (float64, quality 0x0, 1970-01-01T00:00:00Z)",
		"set aside point 6: its window was closed by a later point",
		"acked: up to point 6",
		"wrote /System/Core/Means/Line/flow: 5.0 (float64, quality 0x0, 1970-01-01T00:01:00Z)")
}

func TestWideIntegersStallNoExample(t *testing.T) {
	wide := func(n int64) vqt.Point { return vqt.Point{Value: vqt.IntValue(n)} }
	o := options(float(0, 1.5), wide(1<<53+1), wide(1<<53+1), wide(1<<53), wide(math.MinInt64), float(0, 0.5))
	equal(t, sent(t, run(t, "deadband", o), "value"), "1.5", "9007199254740993", "9007199254740992", "-9223372036854775808", "0.5")

	o = options(wide(math.MaxInt64), wide(math.MaxInt64), float(0, 0.5), float(0, 0.5))
	o.Idle = true
	equal(t, linesWith("wrote", run(t, "windowed_mean", o)), fmt.Sprintf("wrote /System/Core/Means/Line/flow: %s (float64, quality 0x0, 1970-01-01T00:00:00Z)",
		vqt.AppendJSON(nil, vqt.FloatValue(1<<62))))
}

// walk gives two random walks, with a point every seven seconds.
func walk(random *rand.Rand) (points []vqt.Point) {
	var values [2]float64
	for i := range int64(300) {
		item := random.Uint64N(2)
		values[item] += float64(random.IntN(7)-3) / 8
		points = append(points, vqt.Point{Item: item, Value: vqt.FloatValue(values[item]), Time: i * 7e9})
	}
	return points
}

// deliver offers the points in calls of random sizes, then makes an empty call.
// The host is killed after each call with the given chance, which loses the
// instance, the ack and the new state, but not what the call sent or wrote. The
// broker fails now and then, too.
func deliver(t *testing.T, name string, points []vqt.Point, random *rand.Rand, killed float64) string {
	var out strings.Builder
	confirmed := 0
	host := must(scripttest.NewHost(scripttest.Options{Model: site, SinkFailsAfter: &confirmed}, &out))
	id := func(edit int) uint64 { return must(host.Object(t.Context(), site[edit].Path)).ID }
	program := must(script.Compile(source(name)))
	instance := program.Start(host.Config())
	defer func() { instance.Close() }()

	var state []byte
	for done, idle := 0, false; !idle; {
		count := min(1+random.IntN(20), len(points)-done)
		call := &script.Call{
			Source: id(0), State: state, Points: &vqt.Batch{},
			IDs: []script.Run{{FirstID: scripttest.FirstID + uint64(done), Count: count}},
		}
		for _, p := range points[done:][:count] {
			p.Item = model.ValueID(id(1 + int(p.Item)))
			call.Points.Append(p)
		}
		host.Acked, host.State = 0, state
		confirmed += random.IntN(3)
		if err := instance.Call(t.Context(), call); err != nil && !strings.Contains(err.Error(), "broker is down") {
			t.Fatal(err)
		}
		if random.Float64() < killed {
			instance.Close()
			instance = program.Start(host.Config())
		} else {
			done, state, idle = done+host.Acked, host.State, count == 0
		}
	}
	if err := host.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWindowedMeanSurvivesKilledHosts(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		points := walk(random)
		windows := map[[2]int64][]float64{}
		for _, p := range points {
			window := [2]int64{int64(p.Item), p.Time - p.Time%60e9}
			windows[window] = append(windows[window], p.Value.Float())
		}
		want := map[string]bool{}
		for window, values := range windows {
			sum := 0.0
			for _, v := range values {
				sum += v
			}
			want[fmt.Sprintf("wrote /System/Core/Means/%s: %s (float64, quality 0x0, %s)", options().Names[window[0]],
				vqt.AppendJSON(nil, vqt.FloatValue(sum/float64(len(values)))), vqt.AppendTime(nil, window[1]))] = true
		}
		// A mean may be repeated, but never with another value.
		got := linesWith("wrote", deliver(t, "windowed_mean", points, random, 0.3))
		if slices.Sort(got); len(got) <= len(want) {
			t.Errorf("seed %d: no kill made the script repeat a mean", seed)
		}
		equal(t, slices.Compact(got), slices.Sorted(maps.Keys(want))...)
	}
}

func TestDeadbandSurvivesAFailingBroker(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		points := walk(random)
		var want []string
		last := map[uint64]float64{}
		for _, p := range points {
			if v, seen := last[p.Item]; !seen || math.Abs(p.Value.Float()-v) > 0.5 {
				last[p.Item], want = p.Value.Float(), append(want, fmt.Sprint(p.Time/1e6))
			}
		}
		equal(t, sent(t, deliver(t, "deadband", points, random, 0), "time"), want...)
	}
}

func TestEncodeSendsAPublishersFormat(t *testing.T) {
	o := options(float(0, 1.5), vqt.Point{Item: 1, Value: vqt.UintValue(math.MaxUint64), Quality: vqt.Bad, Time: 7e6}, float(0, 2))
	o.CallItems, o.SinkFailsAfter = 2, new(1)
	var out strings.Builder
	if summary, err := scripttest.Run(t.Context(), source("encode"), o, &out); err == nil || summary.Acked != 2 {
		t.Errorf("%+v, %v", summary, err)
	}
	equal(t, sent(t, out.String(), "values"), `[{"id":"/System/Core/Line/flow","value":1.5,"quality":0,"timestamp":0},`+
		`{"id":"/System/Core/Line/level","value":18446744073709551615,"quality":2147483648,"timestamp":7}]`)
}
