package vqt

import (
	"encoding/binary"
	"math"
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
type Codec struct {
	words
	data     []byte
	block    []byte
	packer   *zstd.Encoder
	unpacker *zstd.Decoder
}

// Encode gives the block for a batch of at most MaxBlockPoints.
func (c *Codec) Encode(b *Batch) Block {
	decimals := chooseDecimals(b)
	c.data = c.fromValues(b, math.Pow10(decimals), c.data[:0])
	block := binary.AppendUvarint(c.block[:0], uint64(b.Len()))
	block = binary.AppendUvarint(block, uint64(len(c.data)))
	block, scan := appendColumn(block, b.Items, firstReturn(b.Items))
	block, _ = appendColumn(block, b.Times, scan)
	block, _ = appendColumn(block, b.Qualities, scan)
	block, period := appendColumn(append(block, byte(decimals)), c.classes, scan)
	c.link(b.Items[:scan], period)
	c.toColumns()
	for _, column := range c.columns {
		block, _ = appendColumn(block, column, 0)
	}
	c.block = c.pack(block)
	return slices.Clone(c.block)
}

// firstReturn is the length of a scan, if the items are scans.
func firstReturn(items []uint64) int {
	if len(items) == 0 {
		return 0
	}
	return slices.Index(items[1:], items[0]) + 1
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

// Items appends each item of the block to dst, at least once. It also gives the
// bytes that it read, unless they are malformed: a block that starts with them has the same items.
func (b Block) Items(dst []uint64) (items []uint64, prefix []byte) {
	r, count, _ := b.open()
	if items = readPeriod(&r, dst, count); r.bad {
		return items, nil
	}
	return items, b[:len(b)-len(r.rest)]
}

// Decode appends the block's points to a batch, or leaves it as it was.
func (c *Codec) Decode(block Block, into *Batch) error {
	b := *into
	r, count, dataLen := block.open()
	added := b.Lengthen(count)
	scan := readColumn(&r, added.Items)
	readColumn(&r, added.Times)
	readColumn(&r, added.Qualities)
	decimals := r.take(1)[0]
	period := readColumn(&r, resize(&c.classes, count))
	c.link(added.Items[:scan], period)
	for _, column := range c.columns {
		readColumn(&r, column)
	}
	if r.bad {
		return ErrMalformed
	}
	data, err := c.unpack(r.rest, dataLen)
	if err != nil || len(data) != dataLen {
		return ErrMalformed
	}
	c.fromColumns()
	if !c.toValues(&b, period, math.Pow10(int(decimals)), string(data)) {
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
