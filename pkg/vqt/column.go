package vqt

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

// A column of integers is stored as one period, if it repeats: its first value and a step that
// divides every difference, then chunks that each pack into as few bits as their own range
// needs. All arithmetic wraps, so any 64-bit value survives.
const (
	chunkLen  = 128
	deltaFlag = 0x80
)

// ErrMalformed reports a block that the encoder cannot have written.
var ErrMalformed = errors.New("malformed block")

type integer interface {
	~uint8 | ~uint32 | ~uint64 | ~int64
}

// periodOf gives after how many values a column repeats. It tries 1 and a guess, and else gives the length.
func periodOf[T integer](column []T, guess int) int {
	for _, period := range [...]int{1, guess} {
		if period > 0 && period < len(column) && hasPrefix(column, column[period:]) {
			return period
		}
	}
	return len(column)
}

// hasPrefix takes a prefix that is no longer than the column. The compiler compares arrays many values at a time.
func hasPrefix[T integer](column, prefix []T) bool {
	for ; len(prefix) >= chunkLen; column, prefix = column[chunkLen:], prefix[chunkLen:] {
		if *(*[chunkLen]T)(column) != *(*[chunkLen]T)(prefix) {
			return false
		}
	}
	return slices.Equal(column[:len(prefix)], prefix)
}

// repeat fills a column with copies of its first period.
func repeat[T any](column []T, period int) {
	for ; period < len(column); period *= 2 {
		copy(column[period:], column[:period])
	}
}

// appendColumn also gives the period that it stored.
func appendColumn[T integer](dst []byte, column []T, guess int) (_ []byte, period int) {
	if len(column) == 0 {
		return dst, 0
	}
	period = periodOf(column, guess)
	dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(period)), int64(column[0]))
	if period == 1 {
		return dst, 1
	}
	step := commonStep(column[:period])
	dst = binary.AppendUvarint(dst, step)
	by := newDivisor(step)
	var deltas [chunkLen]int64
	for from := 1; from < period; from += chunkLen {
		chunk := column[from:min(from+chunkLen, period)]
		if hasPrefix(column[from-1:], chunk) { // all equal the one before, as the times of a scan do
			dst = append(dst, 0, 0)
			continue
		}
		values, flag := deltas[:len(chunk)], byte(deltaFlag)
		span, plain := survey(values, chunk, column[from-1], by)
		if plain.width() <= span.width() {
			for i := 1; i < len(values); i++ {
				values[i] += values[i-1]
			}
			span, flag = plain, 0
		}
		dst = binary.AppendVarint(append(dst, flag|byte(span.width())), span.least)
		dst = pack(dst, values, span.least, span.width())
	}
	return dst, period
}

// span is the range of some values.
type span struct{ least, greatest int64 }

func (s span) with(v int64) span { return span{min(s.least, v), max(s.greatest, v)} }

// width is the bits that a distance from the least needs.
func (s span) width() uint { return uint(bits.Len64(uint64(s.greatest - s.least))) }

// survey notes how many steps each value is from the one before. It gives the span of those, and of their running sum.
func survey[T integer](deltas []int64, values []T, last T, by divisor) (each, sums span) {
	each, sums = span{math.MaxInt64, math.MinInt64}, span{math.MaxInt64, math.MinInt64}
	var sum int64
	for i, v := range values[:len(deltas)] {
		delta := by.into(int64(v) - int64(last))
		deltas[i], last, sum = delta, v, sum+delta
		each, sums = each.with(delta), sums.with(sum)
	}
	return each, sums
}

// commonStep is the greatest common divisor of the differences in a column that is not constant.
func commonStep[T integer](column []T) (step uint64) {
	by := divisor{inverse: 1} // which divides only 0
	var known int64
	for i := 1; i < len(column); i++ {
		difference := int64(column[i]) - int64(column[i-1])
		if difference == known {
			continue
		}
		known = difference
		if rest := uint64(max(difference, -difference)); !by.divides(rest) {
			for step != 0 {
				rest, step = step, rest%step
			}
			if step, by = rest, newDivisor(rest); step == 1 {
				break
			}
		}
	}
	return step
}

// divisor divides its multiples by multiplying, which takes a fraction of the time.
type divisor struct {
	shift    uint   // the power of two in it
	inverse  uint64 // of its odd part, modulo 2^64
	greatest uint64 // quotient
}

func newDivisor(n uint64) divisor {
	shift := uint(bits.TrailingZeros64(n))
	odd := n >> shift
	inverse := odd // right in 3 bits, and each of Newton's steps doubles that
	for range 5 {
		inverse *= 2 - odd*inverse
	}
	return divisor{shift, inverse, math.MaxUint64 / n}
}

func (d divisor) divides(n uint64) bool {
	return bits.RotateLeft64(n*d.inverse, -int(d.shift)) <= d.greatest
}

func (d divisor) into(multiple int64) int64 { return multiple >> (d.shift % 64) * int64(d.inverse) }

func pack(dst []byte, values []int64, base int64, width uint) []byte {
	if width == 0 {
		return dst
	}
	var packed packedChunk
	var word uint64
	var used, at uint
	for _, v := range values {
		offset := uint64(v - base)
		word |= offset << (used % 64)
		if used += width; used >= 64 {
			binary.LittleEndian.PutUint64(packed[at%(chunkLen*8):], word)
			at, used = at+8, used-64
			word = offset >> 1 >> ((width - used - 1) % 64)
		}
	}
	binary.LittleEndian.PutUint64(packed[at:], word)
	return append(dst, packed[:at+(used+7)/8]...)
}

// packedChunk is padded, so that it is read and written in whole words.
type packedChunk [chunkLen*8 + 16]byte

// unpack gives each value of a chunk from the one before, where carry has all bits set, and else from the one before the chunk.
func unpack[T integer](chunk []T, packed *packedChunk, width uint, before, base, step, carry int64) {
	mask, at := uint64(1)<<width-1, uint(0)
	var n int64
	for i := range chunk {
		from := packed[at/8%(chunkLen*8):]
		word := binary.LittleEndian.Uint64(from) >> (at % 8)
		if width > 56 {
			word |= uint64(from[8]) << (64 - at%8)
		}
		n, at = n&carry+(base+int64(word&mask)), at+width
		chunk[i] = T(before + n*step)
	}
}

// cursor reads a block. After a fault it gives zeros, so callers check once.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.bad = nil, true
		return make([]byte, n)
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) uvarint() uint64 {
	v, n := binary.Uvarint(c.rest)
	c.bad = c.bad || n <= 0
	c.rest = c.rest[max(n, 0):]
	return v
}

func (c *cursor) varint() int64 {
	v := c.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// readPeriod appends to dst the stored values of a column of count.
func readPeriod[T integer](c *cursor, dst []T, count int) []T {
	if count == 0 {
		return dst
	}
	period := c.uvarint()
	if period == 0 || period > uint64(count) {
		period, c.bad = 1, true
	}
	column := Lengthen(&dst, int(period))
	if column[0] = T(c.varint()); period == 1 {
		return dst
	}
	step := int64(c.uvarint())
	var packed packedChunk
	for from := 1; from < len(column); from += chunkLen {
		before, chunk := int64(column[from-1]), column[from:min(from+chunkLen, len(column))]
		head := c.take(1)[0]
		base, width := c.varint(), uint(head&^deltaFlag)
		if width > 64 {
			width, c.bad = 0, true
		}
		if head == 0 {
			chunk[0] = T(before + base*step)
			repeat(chunk, 1)
			continue
		}
		copy(packed[:], c.take((len(chunk)*int(width)+7)/8))
		unpack(chunk, &packed, width, before, base, step, -int64(head>>7))
	}
	return dst
}

// readColumn fills a column, and gives its period.
func readColumn[T integer](c *cursor, column []T) (period int) {
	period = len(readPeriod(c, column[:0], len(column)))
	repeat(column, period)
	return period
}

// Lengthen adds to a column n values of any content, and gives them.
func Lengthen[T any](column *[]T, n int) []T {
	from := len(*column)
	*column = slices.Grow(*column, n)[:from+n]
	return (*column)[from:]
}

// resize gives a column n values of any content.
func resize[T any](column *[]T, n int) []T {
	*column = (*column)[:0]
	return Lengthen(column, n)
}
