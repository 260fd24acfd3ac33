package vqt_test

import (
	"errors"
	"slices"
	"testing"

	"penstock/pkg/vqt"
)

// A round trip cannot show a change that the encoder and the decoder share.
func TestABlockIsReadAsTheFormatSays(t *testing.T) {
	block := vqt.Block{
		4, 0, // points, data
		1, 14, // item 7
		4, 0, 10, 0x80, 2, // times: from 0, each one step of 10 more
		1, 0, // good
		1,                  // decimal
		4, 20, 12, 1, 0, 6, // classes: 10, and then 0, 1 and 1 steps of 12 above it
		2, 10, 10, 0, 2, // narrow: 5 and 15
		2, 2, 1, 0, 2, // narrow differences: 1 and 2
	}
	var want []vqt.Point
	for i, v := range []vqt.Value{vqt.IntValue(5), vqt.IntValue(6), vqt.FloatValue(1.5), vqt.FloatValue(1.7)} {
		want = append(want, vqt.Point{Item: 7, Time: int64(10 * i), Value: v})
	}
	var got vqt.Batch
	if err := new(vqt.Codec).Decode(block, &got); err != nil || !slices.Equal(points(&got), want) {
		t.Errorf("got %v, %v", points(&got), err)
	}
}

func TestMalformedBlocksAreRefused(t *testing.T) {
	zeros := []byte{1, 0}
	// of gives a block of two points, which is sound with no data and with zeros for both columns.
	of := func(data string, items, classes []byte) vqt.Block {
		return slices.Concat([]byte{2, byte(len(data))}, items, zeros, zeros, []byte{0}, classes, zeros, zeros, []byte(data))
	}
	var codec vqt.Codec
	if err := codec.Decode(of("", zeros, zeros), new(vqt.Batch)); err != nil {
		t.Fatal(err)
	}
	for fault, block := range map[string]vqt.Block{
		"a period of 0":             of("", []byte{0, 0}, zeros),
		"a period above the length": of("", []byte{3, 0, 1, 0, 0}, zeros),
		"a width of 65":             of("", append([]byte{2, 0, 1, 65, 0}, make([]byte, 9)...), zeros),
		"type 15":                   of("", zeros, []byte{1, 60}),
		"data of no value":          of("x", zeros, zeros),
		"bytes past its end":        append(of("", zeros, zeros), 0),
	} {
		var got vqt.Batch
		if err := codec.Decode(block, &got); !errors.Is(err, vqt.ErrMalformed) || got.Len() > 0 {
			t.Errorf("a block with %s gave %d points: %v", fault, got.Len(), err)
		}
	}
}
