package wire_test

import (
	"flag"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

const now = 77

func TestMain(m *testing.M) {
	// The same cases on every run, unless the command line gives another seed.
	_ = flag.Set("rapid.seed", "1")
	os.Exit(m.Run())
}

func request(t *testing.T, text string) *penstockv1.PushRequest {
	t.Helper()
	var req penstockv1.PushRequest
	if err := prototext.Unmarshal([]byte(text), &req); err != nil {
		t.Fatal(err)
	}
	return &req
}

func points(b *vqt.Batch) []vqt.Point {
	all := make([]vqt.Point, b.Len())
	for i := range all {
		all[i] = b.At(i)
	}
	return all
}

func drawScalar(t *rapid.T, of vqt.Type) vqt.Value {
	bits := rapid.Uint64().Draw(t, "bits")
	switch {
	case of == vqt.Null:
		return vqt.Value{}
	case of == vqt.Bool:
		bits &= 1
	case of.IsSigned():
		bits = uint64(rapid.Int64().Draw(t, "int") >> (64 - 8<<(of-vqt.Int8)))
	case of.IsUnsigned():
		bits >>= 64 - 8<<(of-vqt.Uint8)
	case of == vqt.Float32:
		return vqt.Float32Value(rapid.Float32().Draw(t, "float32"))
	case of == vqt.Float64 && bits%2 == 0:
		return vqt.FloatValue(rapid.SampledFrom([]float64{math.NaN(), math.Inf(-1), math.Copysign(0, -1), 1.5}).Draw(t, "float64"))
	case of.HasData():
		return vqt.Value{Type: of, Data: rapid.String().Draw(t, "data")}
	}
	return vqt.Value{Type: of, Bits: bits}
}

func drawValue(t *rapid.T, of vqt.Type) vqt.Value {
	if !of.IsArray() {
		return drawScalar(t, of)
	}
	elems := make([]vqt.Value, rapid.IntRange(0, 3).Draw(t, "length"))
	for i := range elems {
		elems[i] = drawScalar(t, of.Elem())
	}
	v, _ := vqt.ArrayValue(of.Elem(), elems)
	return v
}

func TestBothFormsCarryEveryPointExactly(t *testing.T) {
	items := []string{"a", "b", "c"}
	anyType := rapid.Map(rapid.Uint8Max(0x1f), func(n uint8) vqt.Type { return vqt.Type(n) }).Filter(vqt.Type.Valid)
	rapid.Check(t, func(t *rapid.T) {
		var batch vqt.Batch
		var rows []*penstockv1.Point
		types := rapid.SliceOfN(rapid.OneOf(rapid.Just(vqt.Float64), anyType), 1, 4).Draw(t, "types")
		for range rapid.IntRange(0, 12).Draw(t, "count") {
			p := vqt.Point{
				Item: rapid.Uint64Max(2).Draw(t, "item"), Value: drawValue(t, rapid.SampledFrom(types).Draw(t, "type")),
				Quality: rapid.Uint32().Draw(t, "quality"), Time: rapid.Int64().Draw(t, "time"),
			}
			batch.Append(p)
			rows = append(rows, wire.ToPoint(items[p.Item], p))
		}
		for _, sent := range []*penstockv1.PushRequest{{Columns: wire.Encode(&batch, items)}, {Points: rows}} {
			var received penstockv1.PushRequest
			var got vqt.Batch
			var names wire.Names
			data, err := proto.Marshal(sent)
			if err == nil {
				err = proto.Unmarshal(data, &received)
			}
			if err == nil {
				err = wire.Decode(&received, now, &got, &names)
			}
			for i, index := range got.Items {
				got.Items[i] = uint64(slices.Index(items, names.List[index]))
			}
			if err != nil || !slices.Equal(points(&got), points(&batch)) {
				t.Fatalf("%v: got %v, %v", sent, points(&got), err)
			}
		}
	})
}

func TestDefaultsAndNamesAcrossRequests(t *testing.T) {
	var batch vqt.Batch
	var names wire.Names
	for _, text := range []string{
		`points {item: "row" int_value: 3 type: TYPE_INT16} points {item: "row" time_ns: 0}`,
		`columns {names: ["a", "b"] items: [1] values {doubles: 1.5}}`,
		`columns {items: [0, 1] times_ns: 5 qualities: 9 values {types: TYPE_BOOL ints: [1, 0]}}`,
	} {
		if err := wire.Decode(request(t, text), now, &batch, &names); err != nil {
			t.Fatal(err)
		}
	}
	want := []vqt.Point{
		{Value: vqt.Value{Type: vqt.Int16, Bits: 3}, Time: now},
		{},
		{Item: 2, Value: vqt.FloatValue(1.5), Time: now},
		{Item: 1, Value: vqt.BoolValue(true), Quality: 9, Time: 5},
		{Item: 2, Value: vqt.BoolValue(false), Quality: 9, Time: 5},
	}
	if !slices.Equal(points(&batch), want) || !slices.Equal(names.List, []string{"row", "a", "b"}) {
		t.Errorf("got %v of %q", points(&batch), names.List)
	}
}

func TestRefusalNamesTheCauseAndChangesNothing(t *testing.T) {
	const good, two = `points {item: "new" double_value: 1} `, `names: "new" items: [0, 0] `
	refused := map[*penstockv1.PushRequest]string{
		{Points: []*penstockv1.Point{{Item: "a", Value: &penstockv1.Point_StringValue{StringValue: "\xff"}}}}:                         "not UTF-8",
		{Points: []*penstockv1.Point{{Item: "a", Value: &penstockv1.Point_BytesValue{BytesValue: make([]byte, vqt.MaxValueSize+1)}}}}: "the limit is",
	}
	for text, cause := range map[string]string{
		good + `columns {}`:                                                   "not both",
		good + `points {double_value: 1}`:                                     "name is empty",
		good + `points {item: "a" int_value: 300 type: TYPE_INT8}`:            `point 2 (item "a"): 300 does not fit int8`,
		good + `points {item: "a" int_value: 1 type: 99}`:                     "not allowed",
		good + `points {item: "a" int_value: 1 type: TYPE_ARRAY}`:             "cannot become an array",
		good + `points {item: "a" array_value {doubles: 1}}`:                  "exactly one entry",
		good + `points {item: "a" array_value {types: TYPE_ARRAY}}`:           "cannot hold",
		good + `points {item: "a" array_value {types: TYPE_INT8 doubles: 1}}`: "element 1",
		`columns {names: ["new", ""]}`:                                        "name 2",
		`columns {names: "new" items: 1 values {doubles: 1}}`:                 "item index 1",
		`columns {` + two + `times_ns: [1, 2, 3] values {doubles: [1, 2]}}`:   "times_ns has 3 entries",
		`columns {` + two + `}`:                                               "no entry left",
		`columns {` + two + `values {doubles: [1, 2, 3]}}`:                    "left over",
		`columns {` + two + `values {types: TYPE_BOOL ints: [1, 2]}}`:         "point 2",
		`columns {` + two + `values {types: TYPE_UNSPECIFIED}}`:               "not allowed",
	} {
		refused[request(t, text)] = cause
	}
	for req, cause := range refused {
		var batch vqt.Batch
		var names wire.Names
		if err := wire.Decode(request(t, `points {item: "old" string_value: "x"}`), now, &batch, &names); err != nil {
			t.Fatal(err)
		}
		if err := wire.Decode(req, now, &batch, &names); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
		err := wire.Decode(request(t, good+`points {item: "old"}`), now, &batch, &names)
		if err != nil || !slices.Equal(batch.Items, []uint64{0, 1, 0}) || len(batch.Bits) != 3 || !slices.Equal(names.List, []string{"old", "new"}) {
			t.Errorf("after %s: got %v of %q, %v", cause, batch, names.List, err)
		}
	}
}
