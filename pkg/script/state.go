package script

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
)

// MaxStateSize is the most bytes that iter.state may take once encoded.
const MaxStateSize = 256 << 10

const maxStateDepth = 32

// A state is a version byte and a table. A value is a tag and what the tag
// says. Sources keep states on disk, so these numbers are fixed.
const (
	stateVersion = 1

	tagEnd      = 0
	tagFalse    = 1
	tagTrue     = 2
	tagPositive = 3 // an integer, as a uvarint
	tagNegative = 4 // the same, negated
	tagFloat    = 5 // 8 bytes, little-endian
	tagString   = 6 // a uvarint length, then the bytes
	tagTable    = 7 // keys and values in turn, then tagEnd

	emptyState = string(rune(stateVersion)) + string(rune(tagTable)) + string(rune(tagEnd))
)

var (
	errStateSize    = fmt.Errorf("iter.state is larger than its limit of %d KiB", MaxStateSize>>10)
	errStateDepth   = fmt.Errorf("iter.state holds itself, or tables more than %d deep", maxStateDepth)
	errStateDamaged = errors.New("the stored iter.state is damaged or from a newer version: assign a table to start afresh")
)

// unsavable is a value that iter.state cannot hold.
type unsavable struct{ where, what string }

func (e *unsavable) Error() string {
	return fmt.Sprintf("iter.state%s holds %s: only numbers, strings, booleans and tables of them can be saved", e.where, e.what)
}

// appendState encodes a state. Tables keep their order, so equal histories give equal bytes.
func appendState(dst []byte, state *lua.LTable) ([]byte, error) {
	return appendValue(append(dst, stateVersion), state, 0)
}

func appendValue(dst []byte, v lua.LValue, depth int) (_ []byte, err error) {
	switch v := v.(type) {
	case lua.LBool:
		if v {
			dst = append(dst, tagTrue)
		} else {
			dst = append(dst, tagFalse)
		}
	case lua.LNumber:
		if f := float64(v); f >= 0 && f < 1<<53 && math.Float64bits(float64(uint64(f))) == math.Float64bits(f) {
			dst = binary.AppendUvarint(append(dst, tagPositive), uint64(f))
		} else {
			dst = binary.LittleEndian.AppendUint64(append(dst, tagFloat), math.Float64bits(f))
		}
	case lua.LString:
		if len(v) > MaxStateSize {
			return nil, errStateSize
		}
		dst = append(binary.AppendUvarint(append(dst, tagString), uint64(len(v))), v...)
	case *lua.LTable:
		if dst, err = appendTable(dst, v, depth+1); err != nil {
			return nil, err
		}
	default:
		magnitude, negative, _, ok := lua53.Integer(v)
		if !ok {
			return nil, &unsavable{what: describe(v)}
		}
		tag := byte(tagPositive)
		if negative {
			tag = tagNegative
		}
		dst = binary.AppendUvarint(append(dst, tag), magnitude)
	}
	if len(dst) > MaxStateSize {
		return nil, errStateSize
	}
	return dst, nil
}

func appendTable(dst []byte, table *lua.LTable, depth int) (_ []byte, err error) {
	if depth > maxStateDepth {
		return nil, errStateDepth
	}
	dst = append(dst, tagTable)
	for key, v := range lua53.All(table) {
		if key.Type() == lua.LTTable {
			return nil, &unsavable{what: "a table as a key"}
		}
		if dst, err = appendValue(dst, key, depth); err != nil {
			return nil, err
		}
		if dst, err = appendValue(dst, v, depth); err != nil {
			if e, ok := errors.AsType[*unsavable](err); ok {
				e.where = "[" + describe(key) + "]" + e.where
			}
			return nil, err
		}
	}
	return append(dst, tagEnd), nil
}

// stateReader decodes a state. After a fault it gives nil, so callers check once.
type stateReader struct {
	vm   *lua53.State
	rest string
	bad  bool
}

func decodeState(vm *lua53.State, encoded []byte) (*lua.LTable, error) {
	if len(encoded) == 0 {
		return lua53.NewTable(), nil
	}
	r := stateReader{vm: vm, rest: string(encoded[1:]), bad: encoded[0] != stateVersion}
	state, ok := r.value(0).(*lua.LTable)
	if !ok || r.bad || r.rest != "" {
		return nil, errStateDamaged
	}
	return state, nil
}

func (r *stateReader) take(n uint64) string {
	if r.bad = r.bad || n > uint64(len(r.rest)); r.bad {
		return "\x00\x00\x00\x00\x00\x00\x00\x00"
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *stateReader) uvarint() uint64 {
	v, n := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	r.bad = r.bad || n <= 0
	r.rest = r.rest[max(n, 0):]
	return v
}

// value gives nil for tagEnd.
func (r *stateReader) value(depth int) lua.LValue {
	switch tag := r.take(1)[0]; {
	case tag == tagEnd:
	case tag == tagFalse, tag == tagTrue:
		return lua.LBool(tag == tagTrue)
	case tag == tagPositive:
		return r.vm.Uint(r.uvarint())
	case tag == tagNegative:
		return r.vm.Int(-int64(r.uvarint()))
	case tag == tagFloat:
		return r.vm.Number(math.Float64frombits(binary.LittleEndian.Uint64([]byte(r.take(8)))))
	case tag == tagString:
		// A copy, or one string that the script keeps would pin a whole state.
		return lua.LString(strings.Clone(r.take(r.uvarint())))
	case tag == tagTable && depth < maxStateDepth:
		return r.table(depth + 1)
	default:
		r.bad = true
	}
	return lua.LNil
}

func (r *stateReader) table(depth int) *lua.LTable {
	table := lua53.NewTable()
	for key := r.value(depth); key != lua.LNil; key = r.value(depth) {
		if n, ok := key.(lua.LNumber); ok && math.IsNaN(float64(n)) {
			r.bad = true
			break
		}
		r.vm.Set(table, key, r.value(depth))
	}
	return table
}
