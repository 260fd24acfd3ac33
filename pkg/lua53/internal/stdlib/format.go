package stdlib

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
)

// conversion is what follows a percent sign in a format.
type conversion struct {
	flags            string
	width, precision int // the latter is -1 if it is left out
	verb             byte
}

func (c *conversion) has(flag byte) bool {
	return c.flags != "" && strings.IndexByte(c.flags, flag) >= 0
}

func format(m *machine.Machine) int {
	rest, arg := m.StringArg(1), 1
	b := m.NewBuilder()
	for {
		at := strings.IndexByte(rest, '%')
		if at < 0 {
			b.Add(rest)
			return m.Return(b.Finish())
		}
		b.Add(rest[:at])
		if rest = rest[at+1:]; strings.HasPrefix(rest, "%") {
			b.Add("%")
			rest = rest[1:]
			continue
		}
		arg++
		m.Require(arg <= m.L.GetTop(), arg, "no value")
		var c conversion
		rest = c.parse(m, rest)
		c.write(m, &b, arg)
	}
}

func (c *conversion) parse(m *machine.Machine, text string) (rest string) {
	flags := 0
	for flags < len(text) && text[flags] <= '0' && strings.IndexByte("-+ #0", text[flags]) >= 0 {
		flags++
	}
	c.flags, c.precision = text[:flags], -1
	c.width, rest = cutDigits(text[flags:], 2)
	if strings.HasPrefix(rest, ".") {
		c.precision, rest = cutDigits(rest[1:], 2)
	}
	if rest == "" {
		m.Raise("invalid option '%%' to 'format'")
	} else if rest[0]-'0' <= 9 {
		m.Raise("invalid format (width or precision too long)")
	}
	c.verb = rest[0]
	return rest[1:]
}

// cutDigits reads a number of at most so many digits.
func cutDigits(text string, most int) (n int, rest string) {
	for ; most > 0 && text != "" && text[0]-'0' <= 9; most-- {
		n, text = n*10+int(text[0]-'0'), text[1:]
	}
	return n, text
}

// write relies on the room that a Builder keeps for a number.
func (c *conversion) write(m *machine.Machine, b *machine.Builder, arg int) {
	start := len(b.Bytes)
	zerosAt := -1 // where the flag 0 pads, if it applies
	switch c.verb {
	case 'd', 'i', 'u', 'o', 'x', 'X':
		b.Bytes, zerosAt = c.appendInteger(b.Bytes, m.WideArg(arg))
	case 'e', 'E', 'f', 'F', 'g', 'G', 'a', 'A':
		b.Bytes, zerosAt = c.appendFloat(b.Bytes, m.NumberArg(arg))
	case 'c':
		b.Bytes = append(b.Bytes, byte(m.IntArg(arg)))
	case 's':
		if v := m.L.Get(arg); !b.AddValue(v) {
			b.Add(m.ToString(v))
		}
		if c.precision >= 0 {
			b.Bytes = b.Bytes[:min(len(b.Bytes), start+c.precision)]
		}
	case 'q':
		addLiteral(m, b, arg)
	default:
		m.Raise("invalid option '%%%c' to 'format'", c.verb)
	}
	if c.verb <= 'Z' {
		changeCase('a')(b.Bytes[start:])
	}
	switch missing := c.width - (len(b.Bytes) - start); {
	case missing <= 0:
	case c.has('-'):
		b.Bytes = pad(b.Bytes, len(b.Bytes), ' ', missing)
	case c.has('0') && zerosAt >= 0:
		b.Bytes = pad(b.Bytes, zerosAt, '0', missing)
	default:
		b.Bytes = pad(b.Bytes, start, ' ', missing)
	}
}

// pad inserts count fillers at an offset.
func pad(text []byte, at int, filler byte, count int) []byte {
	text = append(text, make([]byte, count)...)
	copy(text[at+count:], text[at:])
	for i := range count {
		text[at+i] = filler
	}
	return text
}

func (c *conversion) appendSign(dst []byte, negative bool) []byte {
	switch {
	case negative:
		return append(dst, '-')
	case c.has('+'):
		return append(dst, '+')
	case c.has(' '):
		return append(dst, ' ')
	}
	return dst
}

func (c *conversion) appendInteger(dst []byte, n number.Wide) (text []byte, zerosAt int) {
	digits, base := uint64(n.Bits()), 10
	switch c.verb {
	case 'd', 'i':
		digits, dst = n.Magnitude, c.appendSign(dst, n.Negative)
	case 'o':
		base = 8
	case 'x', 'X':
		if base = 16; c.has('#') && digits != 0 {
			dst = append(dst, "0x"...)
		}
	}
	start := len(dst)
	if digits != 0 || c.precision != 0 {
		dst = strconv.AppendUint(dst, digits, base)
	}
	if missing := c.precision - (len(dst) - start); missing > 0 {
		dst = pad(dst, start, '0', missing)
	}
	if base == 8 && c.has('#') && !bytes.HasPrefix(dst[start:], []byte("0")) {
		dst = pad(dst, start, '0', 1)
	}
	if c.precision >= 0 {
		return dst, -1
	}
	return dst, start
}

func (c *conversion) appendFloat(dst []byte, v lua.LValue) (text []byte, zerosAt int) {
	f, exact := number.Float(v)
	dst = c.appendSign(dst, math.Signbit(f) && !math.IsNaN(f))
	f, zerosAt = math.Abs(f), len(dst)
	verb, precision := c.verb|0x20, c.precision
	if precision < 0 && verb != 'a' {
		precision = 6
	} else if precision == 0 && verb == 'g' {
		precision = 1
	}
	switch {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return number.Append(dst, lua.LNumber(f)), -1
	case verb == 'a':
		return appendHexFloat(dst, f, precision), zerosAt + len("0x")
	case !exact:
		return new(big.Float).SetUint64(v.(number.Wide).Magnitude).Append(dst, verb, precision), zerosAt
	case c.has('#'):
		return fmt.Appendf(dst, "%#.*"+string(verb), precision, f), zerosAt
	}
	return strconv.AppendFloat(dst, f, verb, precision, 64), zerosAt
}

// appendHexFloat drops the zero with which Go pads a short exponent.
func appendHexFloat(dst []byte, f float64, precision int) []byte {
	dst = strconv.AppendFloat(dst, f, 'x', precision, 64)
	if n := len(dst); dst[n-4] == 'p' && dst[n-2] == '0' {
		return slices.Delete(dst, n-2, n-1)
	}
	return dst
}

// addLiteral writes a value as Lua source.
func addLiteral(m *machine.Machine, b *machine.Builder, arg int) {
	switch v := m.L.Get(arg).(type) {
	case lua.LString:
		addQuoted(b, string(v))
	case *lua.LNilType, lua.LBool, number.Wide:
		b.Add(v.String())
	case lua.LNumber:
		if _, whole := number.Whole(v); whole {
			b.AddValue(v)
		} else {
			hex := conversion{verb: 'a', precision: -1}
			b.Bytes, _ = hex.appendFloat(b.Bytes, v)
		}
	default:
		m.BadArgument(arg, "value has no literal form")
	}
}

func addQuoted(b *machine.Builder, s string) {
	b.Add(`"`)
	for i := range len(s) {
		b.Reserve(0)
		switch c := s[i]; {
		case c == '"' || c == '\\' || c == '\n':
			b.Bytes = append(b.Bytes, '\\', c)
		case c >= ' ' && c != 0x7f:
			b.Bytes = append(b.Bytes, c)
		case i+1 < len(s) && s[i+1]-'0' <= 9:
			b.Bytes = fmt.Appendf(b.Bytes, `\%03d`, c)
		default:
			b.Bytes = strconv.AppendInt(append(b.Bytes, '\\'), int64(c), 10)
		}
	}
	b.Add(`"`)
}
