package wire_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"penstock/pkg/alloctest"
	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	penstockv1 "penstock/proto/penstock/v1"
)

func TestTheClientKnowsTheLimitOfAValue(t *testing.T) {
	if client.MaxValueSize != vqt.MaxValueSize {
		t.Errorf("the client's is %d, and the node's %d", client.MaxValueSize, vqt.MaxValueSize)
	}
}

func TestAStreamsNamesAreBounded(t *testing.T) {
	declare := func(names *wire.Names, name string, count int) error {
		columns := &penstockv1.Columns{Names: slices.Repeat([]string{name}, count)}
		return wire.Decode(&penstockv1.PushRequest{Columns: columns}, 0, new(vqt.Batch), names)
	}
	var long wire.Names
	if err := declare(&long, strings.Repeat("x", model.MaxPathBytes), 1<<20); err != nil {
		t.Fatal(err)
	}
	many := wire.Names{List: make([]string, wire.MaxNames-1, wire.MaxNames)}
	if err := declare(&many, "x", 1); err != nil {
		t.Fatal(err)
	}
	for _, full := range []*wire.Names{&long, &many} {
		if err := declare(full, "x", 1); !strings.Contains(fmt.Sprint(err), "at most 16777216 item names, of 1 GiB") {
			t.Errorf("got %v", err)
		}
	}
}

func TestTooManyPointsAreRefusedBeforeTheyExpand(t *testing.T) {
	req := request(t, `columns {names: "a" values {types: TYPE_NULL}}`)
	req.Columns.Items = make([]uint32, 16_000_000)
	alloctest.AtMost(t, 0, func() {
		if err := wire.Decode(req, 0, new(vqt.Batch), new(wire.Names)); !strings.Contains(fmt.Sprint(err), "the limit is 1048576") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheCodecCountsPartsBeforeItBuildsThem(t *testing.T) {
	field := func(number protowire.Number, content []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
	}
	const points, columns, values, arrays, blobs = 1, 2, 3, 7, 6
	var req penstockv1.PushRequest
	unmarshal := func(data []byte) error {
		return wire.NewCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(data[:5]), mem.SliceBuffer(data[5:])}, &req)
	}
	for _, data := range [][]byte{
		bytes.Repeat(field(points, nil), 2*wire.MaxPoints+1),
		field(columns, field(values, bytes.Repeat(field(arrays, nil), 8_000_000))),
	} {
		alloctest.AtMost(t, 2*len(data), func() {
			if err := unmarshal(data); !strings.Contains(fmt.Sprint(err), "more than 2097152") {
				t.Errorf("got %v", err)
			}
		})
	}
	blob := bytes.Repeat(field(arrays, nil), 3_000_000) // which only looks like parts
	if err := unmarshal(field(columns, field(values, field(blobs, blob)))); err != nil || !bytes.Equal(req.Columns.Values.Blobs[0], blob) {
		t.Errorf("a large value gave %v", err)
	}
}
