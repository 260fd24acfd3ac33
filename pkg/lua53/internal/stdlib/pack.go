package stdlib

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
)

// The kinds of field in a binary layout.
const (
	signedField = iota
	unsignedField
	floatField
	fixedField      // c: a string of a set length
	countedField    // s: a string after its length
	terminatedField // z
	emptyField      // x, X, and options that only change a setting
)

const (
	wordSize       = 8
	maxIntegerSize = 16
	maxPackedSize  = math.MaxInt32
)

// layout reads the format of string.pack. Native sizes are those of 64-bit
// little-endian Linux on every machine, so that a script means the same everywhere.
type layout struct {
	m         *machine.Machine
	rest      string
	bigEndian bool
	maxAlign  int
}

type field struct{ kind, size, padding int }

func newLayout(m *machine.Machine) layout {
	format, _, _ := strings.Cut(m.StringArg(1), "\x00") // where Lua 5.3 stops reading
	return layout{m: m, rest: format, maxAlign: 1}
}

// next reads the field that starts at an offset, or after its padding.
func (y *layout) next(offset int) (f field) {
	y.m.Poll()
	aligning := y.rest[0] == 'X'
	f.kind, f.size = y.option()
	align := f.size
	if aligning {
		kind := fixedField
		if y.rest != "" {
			kind, align = y.option()
		}
		y.m.Require(kind != fixedField && align > 0, 1, "invalid next option for option 'X'")
	}
	if align = min(align, y.maxAlign); align > 1 && f.kind != fixedField {
		y.m.Require(align&(align-1) == 0, 1, "format asks for alignment not power of 2")
		f.padding = -offset & (align - 1)
	}
	return f
}

func (y *layout) option() (kind, size int) {
	letter := y.rest[0]
	y.rest = y.rest[1:]
	if at := strings.IndexByte("bBhHlLjJ", letter); at >= 0 {
		return signedField + at%2, [...]int{1, 2, wordSize, wordSize}[at/2]
	}
	switch letter {
	case 'i':
		return signedField, y.integerSize(4)
	case 'I':
		return unsignedField, y.integerSize(4)
	case 'T':
		return unsignedField, wordSize
	case 'f':
		return floatField, 4
	case 'd', 'n':
		return floatField, wordSize
	case 's':
		return countedField, y.integerSize(wordSize)
	case 'z':
		return terminatedField, 0
	case 'c':
		if size = y.count(-1); size < 0 {
			y.m.Raise("missing size for format option 'c'")
		}
		return fixedField, size
	case 'x':
		return emptyField, 1
	case '<', '=', '>':
		y.bigEndian = letter == '>'
	case '!':
		y.maxAlign = y.integerSize(wordSize)
	case ' ', 'X':
	default:
		y.m.Raise("invalid format option '%c'", letter)
	}
	return emptyField, 0
}

func (y *layout) count(otherwise int) int {
	n, rest := cutDigits(y.rest, 9)
	if len(rest) == len(y.rest) {
		return otherwise
	}
	y.rest = rest
	return n
}

func (y *layout) integerSize(otherwise int) int {
	size := y.count(otherwise)
	if size < 1 || size > maxIntegerSize {
		y.m.Raise("integral size (%d) out of limits [1,%d]", size, maxIntegerSize)
	}
	return size
}

// place gives the offset of an integer's byte, counted from the least significant.
func (y *layout) place(i, size int) int {
	if y.bigEndian {
		return size - 1 - i
	}
	return i
}

func (y *layout) addInteger(b *machine.Builder, bits uint64, size int, negative bool) {
	bytes := addZeros(b, size)
	for i := range size {
		if i < wordSize {
			bytes[y.place(i, size)] = byte(bits >> (8 * i))
		} else if negative {
			bytes[y.place(i, size)] = 0xff
		}
	}
}

func addZeros(b *machine.Builder, count int) (added []byte) {
	b.Reserve(count)
	b.Bytes = append(b.Bytes, make([]byte, count)...)
	return b.Bytes[len(b.Bytes)-count:]
}

func (y *layout) readInteger(bytes string, signed bool) (bits uint64) {
	size := len(bytes)
	for i := range min(size, wordSize) {
		bits |= uint64(bytes[y.place(i, size)]) << (8 * i)
	}
	var extension byte
	if unused := 8 * max(wordSize-size, 0); signed {
		bits = uint64(int64(bits<<unused) >> unused)
		extension = byte(int64(bits) >> 63)
	}
	for i := wordSize; i < size; i++ {
		if bytes[y.place(i, size)] != extension {
			y.m.Raise("%d-byte integer does not fit into Lua Integer", size)
		}
	}
	return bits
}

func pack(m *machine.Machine) int {
	y, b := newLayout(m), m.NewBuilder()
	for arg := 2; y.rest != ""; {
		f := y.next(len(b.Bytes))
		addZeros(&b, f.padding)
		if f.kind == emptyField {
			addZeros(&b, f.size)
		} else {
			y.add(&b, f, arg)
			arg++
		}
	}
	return m.Return(b.Finish())
}

func (y *layout) add(b *machine.Builder, f field, arg int) {
	m, width := y.m, 8*f.size
	switch f.kind {
	case signedField:
		n := m.WideArg(arg)
		top := n.Bits() >> (width - 1)
		m.Require(f.size >= wordSize || n.Signed() && (top == 0 || top == -1), arg, "integer overflow")
		y.addInteger(b, uint64(n.Bits()), f.size, n.Negative)
	case unsignedField:
		bits := uint64(m.WideArg(arg).Bits())
		m.Require(bits>>width == 0, arg, "unsigned overflow")
		y.addInteger(b, bits, f.size, false)
	case floatField:
		value, exact := number.Float(m.NumberArg(arg))
		if !exact {
			m.BadArgument(arg, number.Rounded(m.NumberArg(arg)).Error())
		}
		bits := math.Float64bits(value)
		if f.size < wordSize {
			bits = uint64(math.Float32bits(float32(value)))
		}
		y.addInteger(b, bits, f.size, false)
	case fixedField:
		s := m.StringArg(arg)
		m.Require(len(s) <= f.size, arg, "string longer than given size")
		copy(addZeros(b, f.size), s)
	case countedField:
		s := m.StringArg(arg)
		m.Require(len(s)>>width == 0, arg, "string length does not fit in given size")
		y.addInteger(b, uint64(len(s)), f.size, false)
		b.Add(s)
	case terminatedField:
		s := m.StringArg(arg)
		m.Require(!strings.Contains(s, "\x00"), arg, "string contains zeros")
		copy(addZeros(b, len(s)+1), s)
	}
}

func packSize(m *machine.Machine) int {
	y, size := newLayout(m), 0
	for y.rest != "" {
		f := y.next(size)
		m.Require(f.kind != countedField && f.kind != terminatedField, 1, "variable-length format")
		m.Require(f.padding+f.size <= maxPackedSize-size, 1, "format result too large")
		size += f.padding + f.size
	}
	return m.Return(m.Int(int64(size)))
}

func unpack(m *machine.Machine) int {
	y, data := newLayout(m), m.StringArg(2)
	first := position(m.OptInt(3, 1), len(data))
	m.Require(1 <= first && first <= int64(len(data))+1, 3, "initial position out of string")
	at, top := int(first-1), m.L.GetTop()
	take := func(size uint64) string {
		m.Require(size <= uint64(len(data)-at), 2, "data string too short")
		at += int(size)
		return data[at-int(size) : at]
	}
	for y.rest != "" {
		f := y.next(at)
		switch bytes := take(uint64(f.padding + f.size))[f.padding:]; f.kind {
		case signedField:
			m.Return(m.Int(int64(y.readInteger(bytes, true))))
		case unsignedField:
			m.Return(number.Wide{Magnitude: y.readInteger(bytes, false)}.Value())
		case floatField:
			m.Return(y.readFloat(bytes))
		case fixedField:
			m.Return(machine.String(m, bytes))
		case countedField:
			m.Return(machine.String(m, take(y.readInteger(bytes, false))))
		case terminatedField:
			length := strings.IndexByte(data[at:], 0)
			m.Require(length >= 0, 2, "unfinished string for format 'z'")
			m.Return(machine.String(m, take(uint64(length + 1))[:length]))
		}
	}
	m.Return(m.Int(int64(at + 1)))
	return m.L.GetTop() - top
}

func (y *layout) readFloat(bytes string) lua.LValue {
	bits := y.readInteger(bytes, false)
	if len(bytes) < wordSize {
		return y.m.Number(float64(math.Float32frombits(uint32(bits))))
	}
	return y.m.Number(math.Float64frombits(bits))
}
