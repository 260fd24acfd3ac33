package vqt_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"penstock/pkg/alloctest"
	"penstock/pkg/vqt"
)

// word favours the bits on which arithmetic and floats go wrong.
func word(r *rand.Rand) uint64 {
	switch r.IntN(4) {
	case 0:
		edges := [...]uint64{0, 1, 1 << 63, 1<<63 - 1, math.MaxUint64, 1 << 53, 0x7ff0 << 48, 0xfff0 << 48}
		return edges[r.IntN(len(edges))]
	case 1:
		return r.Uint64() | 0x7ff0<<48 // a NaN with a payload
	}
	return r.Uint64() >> r.IntN(64)
}

func valueOf(r *rand.Rand, t vqt.Type) vqt.Value {
	v := vqt.Value{Type: t}
	switch {
	case t.IsArray():
		var data []byte
		for range r.IntN(4) {
			data = vqt.AppendElement(data, valueOf(r, t.Elem()))
		}
		v.Data = string(data)
	case t.HasData():
		v.Data = strings.Repeat("é", r.IntN(20))
	case t == vqt.Bool:
		v.Bits = r.Uint64N(2)
	case t.IsSigned():
		v.Bits = uint64(int64(word(r)) >> (64 - 8<<(t-vqt.Int8)))
	case t.IsUnsigned():
		v.Bits = word(r) >> (64 - 8<<(t-vqt.Uint8))
	case t.IsFloat() && r.IntN(2) == 0:
		v.Bits = math.Float64bits(float64(r.Int64()>>r.IntN(64)-5) / math.Pow10(r.IntN(17)))
	case t != vqt.Null:
		v.Bits = word(r)
	}
	if t == vqt.Float32 {
		return vqt.Float32Value(float32(v.Float()))
	}
	return v
}

// column gives a constant, a ramp, stairs, multiples of a step or noise, which the codec packs each in its own way.
func column(r *rand.Rand) func() uint64 {
	last, step := word(r), word(r)
	return [...]func() uint64{
		func() uint64 { return last },
		func() uint64 { last += step; return last },
		func() uint64 { return last + step*r.Uint64N(100) },
		func() uint64 { last += step * (r.Uint64N(200) / 199); return last },
		func() uint64 { return word(r) },
	}[r.IntN(5)]
}

func randomBatch(seed uint64, count, itemCount int) *vqt.Batch {
	r := rand.New(rand.NewPCG(seed, 0))
	var types []vqt.Type
	for wanted := 1 << r.IntN(8); len(types) < wanted; {
		if t := vqt.Type(r.IntN(32)); t.Valid() {
			types = append(types, t)
		}
	}
	ids, times, qualities := column(r), column(r), column(r)
	items := make([]uint64, itemCount)
	for i := range items {
		items[i] = ids()
	}
	steady := r.IntN(2) == 0 // so that types and qualities repeat with the scans
	var b vqt.Batch
	for i := range count {
		item := i % itemCount
		if seed%2 == 0 {
			item = r.IntN(itemCount)
		}
		t := types[(item+r.IntN(20)/19)%len(types)] // an item mostly keeps its type
		quality := uint32(qualities())
		if steady {
			t, quality = types[item%len(types)], uint32(items[item])
		}
		b.Append(vqt.Point{Item: items[item], Value: valueOf(r, t), Quality: quality, Time: int64(times())})
	}
	return &b
}

func checkRoundTrip(t *testing.T, codec *vqt.Codec, in *vqt.Batch) {
	t.Helper()
	var out vqt.Batch
	block := codec.Encode(in)
	if err := codec.Decode(block, &out); err != nil || out.Len() != in.Len() {
		t.Fatalf("%d of %d points came back: %v", out.Len(), in.Len(), err)
	}
	for i := range in.Len() {
		if in.At(i) != out.At(i) {
			t.Fatalf("point %d is %+v, want %+v", i, out.At(i), in.At(i))
		}
	}
	checkGlance(t, block, in)
}

// checkGlance compares what a block tells without being decoded.
func checkGlance(t *testing.T, block vqt.Block, b *vqt.Batch) {
	t.Helper()
	if count, size := block.Measure(); count != b.Len() || size != b.Size() {
		t.Fatalf("measured %d points of %d bytes, want %d of %d", count, size, b.Len(), b.Size())
	}
	if items, prefix := block.Items(nil); !sameItems(items, b.Items) || !bytes.HasPrefix(block, prefix) {
		t.Fatal("the items differ from the decoded ones")
	}
}

func FuzzRoundTrip(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed, uint32(seed*3), uint16(seed%7*seed))
	}
	for seed, items := range []uint16{0, 1, 999, 1000, 30_000, 30_001, math.MaxUint16, math.MaxUint16} {
		f.Add(uint64(seed), uint32(vqt.MaxBlockPoints), items)
	}
	var codec vqt.Codec
	f.Fuzz(func(t *testing.T, seed uint64, count uint32, items uint16) {
		checkRoundTrip(t, &codec, randomBatch(seed, int(count%(vqt.MaxBlockPoints+1)), int(items)+1))
	})
}

func FuzzDecode(f *testing.F) {
	var codec vqt.Codec
	for seed := range uint64(20) {
		block := codec.Encode(randomBatch(seed, int(seed*seed), 5))
		f.Add([]byte(block))
		f.Add([]byte(block[:len(block)/2]))
	}
	f.Fuzz(func(t *testing.T, block []byte) {
		var out vqt.Batch
		var err error
		count, size := vqt.Block(block).Measure()
		alloctest.AtMost(t, 256*count+4*size, func() { err = codec.Decode(block, &out) })
		if err == nil {
			checkGlance(t, block, &out)
			checkRoundTrip(t, &codec, &out)
		} else if items, _ := vqt.Block(block).Items(nil); !errors.Is(err, vqt.ErrMalformed) || out.Len() != 0 || len(items) > count {
			t.Fatalf("%v left %d points, and %d items of %d", err, out.Len(), len(items), count)
		}
	})
}

func TestABlockExpandsNoFurtherThanItSays(t *testing.T) {
	const size = 30 << 20
	var codec vqt.Codec
	var b vqt.Batch
	b.Append(vqt.Point{Value: vqt.StringValue(strings.Repeat("x", size))})
	rest := codec.Encode(&b)[1+len(binary.AppendUvarint(nil, size)):]
	alloctest.AtMost(t, 0, func() {
		if err := codec.Decode(append(binary.AppendUvarint([]byte{1}, 200), rest...), new(vqt.Batch)); !errors.Is(err, vqt.ErrMalformed) {
			t.Errorf("got %v", err)
		}
	})
}

func FuzzElements(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	for elem := vqt.Bool; elem <= vqt.DateTime; elem++ {
		f.Add(uint8(elem), valueOf(r, elem|vqt.Array).Data)
		f.Add(uint8(elem), "\xff\xff\xff\xff\xff\xff\xff\xffabc")
	}
	f.Fuzz(func(t *testing.T, elem uint8, data string) {
		v := vqt.Value{Type: vqt.Type(elem) | vqt.Array, Data: data}
		if !v.Type.Valid() {
			return
		}
		elems := slices.Collect(v.Elements())
		packed, err := vqt.ArrayValue(v.Type.Elem(), elems)
		// Only a tail too short for an element is left out.
		if lost := len(data) - len(packed.Data); err != nil || lost < 0 || lost >= 8 || !slices.Equal(slices.Collect(packed.Elements()), elems) {
			t.Fatalf("%v pack as %q, %v", elems, packed.Data, err)
		}
	})
}
