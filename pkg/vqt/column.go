package vqt

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

// A column of integers is stored as its first value and a step that divides
// every difference from it, then in chunks that each pack into as few bits as
// their own range needs. All arithmetic wraps, so any 64-bit value survives.
const (
	chunkLen  = 128
	deltaFlag = 0x80
)

// ErrMalformed reports a block that the encoder cannot have written.
var ErrMalformed = errors.New("malformed block")

type integer interface {
	~uint8 | ~uint32 | ~uint64 | ~int64
}

func appendColumn[T integer](dst []byte, column []T) []byte {
	if len(column) == 0 {
		return dst
	}
	origin, step := int64(column[0]), commonStep(column)
	dst = binary.AppendUvarint(binary.AppendVarint(dst, origin), step)
	if step == 0 {
		return dst
	}
	by := newDivisor(step)
	var plain, deltas [chunkLen]int64
	var last int64
	for chunk := range slices.Chunk(column, chunkLen) {
		for i, v := range chunk {
			n := by.into(int64(v) - origin)
			plain[i], deltas[i], last = n, n-last, n
		}
		// The first value stands apart, so that a ramp has constant deltas.
		dst = binary.AppendVarint(dst, deltas[0])
		values, flag := plain[1:len(chunk)], byte(0)
		base, width := frame(values)
		if deltaBase, deltaWidth := frame(deltas[1:len(chunk)]); deltaWidth < width {
			values, flag, base, width = deltas[1:len(chunk)], deltaFlag, deltaBase, deltaWidth
		}
		dst = pack(binary.AppendVarint(append(dst, flag|byte(width)), base), values, base, width)
	}
	return dst
}

// commonStep is the greatest common divisor of the differences from the first
// value, and 0 for a constant column.
func commonStep[T integer](column []T) (step uint64) {
	by := divisor{inverse: 1} // which divides only 0
	for _, v := range column {
		difference := int64(v) - int64(column[0])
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

// frame gives the least value and the bits that the distance from it needs.
func frame(values []int64) (base int64, width uint) {
	if len(values) == 0 {
		return 0, 0
	}
	least, greatest := values[0], values[0]
	for _, v := range values {
		least, greatest = min(least, v), max(greatest, v)
	}
	return least, uint(bits.Len64(uint64(greatest - least)))
}

func pack(dst []byte, values []int64, base int64, width uint) []byte {
	if width == 0 {
		return dst
	}
	var word uint64
	var used uint
	for _, v := range values {
		offset := uint64(v - base)
		word |= offset << used
		if used += width; used >= 64 {
			dst = binary.LittleEndian.AppendUint64(dst, word)
			used -= 64
			word = offset >> (width - used)
		}
	}
	dst = binary.LittleEndian.AppendUint64(dst, word)
	return dst[:len(dst)-8+int(used+7)/8]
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

// readColumn appends count values to dst.
func readColumn[T integer](c *cursor, dst []T, count int) []T {
	if count == 0 {
		return dst
	}
	dst = slices.Grow(dst, count)[:len(dst)+count]
	column := dst[len(dst)-count:]
	origin, step := c.varint(), int64(c.uvarint())
	if step == 0 {
		for i := range column {
			column[i] = T(origin)
		}
		return dst
	}
	var packed [chunkLen*8 + 16]byte // padded, so that unpacking reads whole words
	var last int64
	for chunk := range slices.Chunk(column, chunkLen) {
		last += c.varint()
		chunk[0], chunk = T(origin+last*step), chunk[1:]
		head := c.take(1)[0]
		base, width := c.varint(), uint(head&^deltaFlag)
		if width > 64 {
			c.bad = true
			return dst
		}
		copy(packed[:], c.take((len(chunk)*int(width)+7)/8))
		mask, carry := uint64(1)<<width-1, -int64(head>>7)
		for i := range chunk {
			at := uint(i) * width
			word := binary.LittleEndian.Uint64(packed[at/8:]) >> (at % 8)
			if width > 56 {
				word |= uint64(packed[at/8+8]) << (64 - at%8)
			}
			last = last&carry + base + int64(word&mask)
			chunk[i] = T(origin + last*step)
		}
	}
	return dst
}
