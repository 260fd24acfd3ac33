package vqt

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// Limits on one block, which bound what a decoder allocates.
const (
	MaxBlockPoints = 1 << 16
	maxBlockData   = 4 * MaxValueSize
)

// Less data than this is not worth compressing.
const compressFrom = 128

// Block is an encoded batch. The same bytes go to disk and wire; docs/journal.md has the layout.
type Block []byte

// Codec encodes and decodes blocks, reusing its memory. The zero value is
// ready, and serves one goroutine at a time.
//
// Each value becomes a word: an integer as it is, a decimal scaled to an
// integer, or the length of its data. A word is stored as the difference from
// its item's previous word where there is one. Words of like size share a
// column, so that a few raw floats do not widen the rest.
type Codec struct {
	classes  []class
	words    []uint64
	columns  [4][]uint64
	previous []int32
	table    []int32
	data     []byte
	block    []byte
	packer   *zstd.Encoder
	unpacker *zstd.Decoder
}

// class is a point's type times two, plus one for a wide word: a datetime, or a float that is no decimal.
type class uint8

// column says where point i's word is stored, and from which point's word it differs, or -1.
func (c *Codec) column(i int) (column uint8, from int32) {
	column = uint8(c.classes[i] & 1)
	if len(c.previous) > 0 {
		if from := c.previous[i]; from >= 0 && c.classes[from] == c.classes[i] {
			return column | 2, from
		}
	}
	return column, -1
}

// linkItems finds each point's predecessor of the same item. It leaves previous empty if no item can repeat.
func (c *Codec) linkItems(items []uint64) {
	c.previous = c.previous[:0]
	ascending := true
	for i := 1; i < len(items) && ascending; i++ {
		ascending = items[i-1] < items[i]
	}
	if ascending {
		return
	}
	width := bits.Len(uint(len(items))) + 1
	c.table = append(c.table[:0], make([]int32, 1<<width)...) // index + 1 of each item's latest point
	for i, item := range items {
		slot := (item>>16 ^ item) * 0x9e3779b97f4a7c15 >> (64 - width)
		for c.table[slot] != 0 && items[c.table[slot]-1] != item {
			slot = (slot + 1) & (1<<width - 1)
		}
		c.previous = append(c.previous, c.table[slot]-1)
		c.table[slot] = int32(i + 1)
	}
}

// Encode gives the block for a batch of at most MaxBlockPoints.
func (c *Codec) Encode(b *Batch) Block {
	decimals := chooseDecimals(b)
	c.toWords(b, math.Pow10(decimals))
	c.linkItems(b.Items)
	for i := range c.columns {
		c.columns[i] = c.columns[i][:0]
	}
	for i, word := range c.words {
		column, from := c.column(i)
		if from >= 0 {
			word -= c.words[from]
		}
		c.columns[column] = append(c.columns[column], word)
	}

	block := binary.AppendUvarint(c.block[:0], uint64(b.Len()))
	block = binary.AppendUvarint(block, uint64(len(c.data)))
	block = appendColumn(block, b.Items)
	block = appendColumn(block, b.Times)
	block = appendColumn(block, b.Qualities)
	block = appendColumn(append(block, byte(decimals)), c.classes)
	for _, column := range c.columns {
		block = appendColumn(block, column)
	}
	c.block = c.pack(block)
	return slices.Clone(c.block)
}

func (c *Codec) pack(block []byte) []byte {
	if len(c.data) < compressFrom {
		return append(block, c.data...)
	}
	if c.packer == nil {
		// Only invalid options fail.
		c.packer, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(1<<18), zstd.WithEncoderCRC(false))
	}
	return c.packer.EncodeAll(c.data, block)
}

func (c *Codec) toWords(b *Batch, scale float64) {
	c.classes = slices.Grow(c.classes[:0], b.Len())[:b.Len()]
	c.words = append(c.words[:0], b.Bits...)
	c.data = c.data[:0]
	for i, t := range b.Types {
		c.classes[i] = class(t << 1)
		switch {
		case t.IsFloat():
			if n, ok := toDecimal(t, b.Bits[i], scale); ok {
				c.words[i] = uint64(n)
			} else {
				c.classes[i]++
			}
		case t == DateTime:
			c.classes[i]++
		case t.HasData():
			data := b.Data[b.Bits[i]]
			c.words[i], c.data = uint64(len(data)), append(c.data, data...)
		}
	}
}

func (b Block) open() (r cursor, count, dataLen int) {
	r = cursor{rest: b}
	n, length := r.uvarint(), r.uvarint()
	if n > MaxBlockPoints || length > maxBlockData {
		return cursor{bad: true}, 0, 0
	}
	return r, int(n), int(length)
}

// Measure gives the Len and Size of the block's batch, without decoding it.
func (b Block) Measure() (count, size int) {
	_, count, dataLen := b.open()
	return count, count*pointSize + dataLen
}

// Items appends the block's item column to dst. It also gives the bytes that
// it read: a block that starts with them has the same items.
func (b Block) Items(dst []uint64) (items []uint64, prefix []byte) {
	r, count, _ := b.open()
	items = readColumn(&r, dst, count)
	return items, b[:len(b)-len(r.rest)]
}

// Decode appends the block's points to a batch, or leaves it as it was.
func (c *Codec) Decode(block Block, into *Batch) error {
	b, start := *into, into.Len()
	r, count, dataLen := block.open()
	b.Items = readColumn(&r, b.Items, count)
	b.Times = readColumn(&r, b.Times, count)
	b.Qualities = readColumn(&r, b.Qualities, count)
	decimals := r.take(1)[0]
	c.classes = readColumn(&r, c.classes[:0], count)
	c.linkItems(b.Items[start:])

	var lengths, next [4]int
	for i := range count {
		column, _ := c.column(i)
		lengths[column]++
	}
	for i, length := range lengths {
		c.columns[i] = readColumn(&r, c.columns[i][:0], length)
	}
	if r.bad {
		return ErrMalformed
	}
	data, err := c.unpack(r.rest, dataLen)
	if err != nil || len(data) != dataLen {
		return ErrMalformed
	}
	c.words = slices.Grow(c.words[:0], count)[:count]
	for i := range c.words {
		column, from := c.column(i)
		c.words[i] = c.columns[column][next[column]]
		next[column]++
		if from >= 0 {
			c.words[i] += c.words[from]
		}
	}
	if !c.fromWords(&b, math.Pow10(int(decimals)), string(data)) {
		return ErrMalformed
	}
	*into = b
	return nil
}

func (c *Codec) unpack(stored []byte, length int) (data []byte, err error) {
	if length < compressFrom {
		return stored, nil
	}
	if c.unpacker == nil {
		// Only invalid options fail.
		c.unpacker, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxBlockData),
			zstd.WithDecodeAllCapLimit(true))
	}
	// The capacity holds a block to the size that Measure gives. Zstd's fast path wants a little room to spare.
	const spare = 64
	return c.unpacker.DecodeAll(stored, make([]byte, 0, length+spare))
}

func (c *Codec) fromWords(b *Batch, scale float64, data string) bool {
	start := len(b.Bits)
	b.Bits = append(b.Bits, c.words...)
	b.Types = slices.Grow(b.Types, len(c.words))[:len(b.Bits)]
	types, words := b.Types[start:], b.Bits[start:]
	for i, class := range c.classes {
		t := Type(class >> 1)
		types[i] = t
		switch {
		case t.IsFloat() && class&1 == 0:
			words[i] = fromDecimal(t, int64(words[i]), scale)
		case !t.Valid() || t.HasData() && words[i] > uint64(len(data)):
			return false
		case t.HasData():
			b.Data, data = append(b.Data, data[:words[i]]), data[words[i]:]
			words[i] = uint64(len(b.Data) - 1)
		}
	}
	return data == ""
}
