package wire_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/alloctest"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

// FuzzDecode checks that a request is refused without a trace, or has points that both forms carry on exactly.
func FuzzDecode(f *testing.F) {
	for _, text := range []string{
		`points {item: "a" double_value: 0.1 type: TYPE_FLOAT32 time_ns: -1} points {item: "b" int_value: 200 type: TYPE_UINT8 quality: 7}`,
		`points {item: "a" array_value {types: TYPE_STRING strings: ["x", ""]}} points {item: "a" bytes_value: "\xff"} points {item: "c"}`,
		`points {item: "a" uint_value: 1 type: TYPE_BOOL} points {item: "a" string_value: "s" type: TYPE_BYTES}`,
		`columns {names: ["a", "b"] items: [0, 1, 0] values {doubles: [1, nan, -0.0]} times_ns: 5 qualities: [0, 1, 2]}`,
		`columns {names: "a" items: [0, 0, 0, 0] values {types: [TYPE_NULL, TYPE_DATETIME, TYPE_ARRAY, TYPE_UINT16] ints: 1 uints: 2
			arrays {types: TYPE_INT8 ints: [-128, 127]}}}`,
		`columns {names: "a" items: 1 values {doubles: 1}}`,
	} {
		var req penstockv1.PushRequest
		if err := prototext.Unmarshal([]byte(text), &req); err != nil {
			f.Fatal(err)
		}
		data, _ := proto.Marshal(&req)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var req penstockv1.PushRequest
		if proto.Unmarshal(data, &req) != nil {
			return
		}
		var batch, again vqt.Batch
		var names wire.Names
		var err error
		alloctest.AtMost(t, 256*len(data), func() { err = wire.Decode(&req, 1, &batch, &names) })
		if err != nil {
			if batch.Len() != 0 || len(names.List) != 0 {
				t.Fatalf("%v left %d points and %d names", err, batch.Len(), len(names.List))
			}
			return
		}
		err = wire.Decode(&penstockv1.PushRequest{Columns: wire.Encode(&batch, names.List)}, 2, &again, new(wire.Names))
		if err != nil || !slices.Equal(points(&again), points(&batch)) || batch.Len() != len(req.Points)+len(req.Columns.GetItems()) {
			t.Fatalf("%v came back from columns as %v, %v", points(&batch), points(&again), err)
		}
		for _, p := range points(&batch) {
			row, err := wire.FromPoint(wire.ToPoint(names.List[p.Item], p))
			if row.Item = p.Item; err != nil || row != p {
				t.Fatalf("%v came back from a row as %v, %v", p, row, err)
			}
		}
	})
}
