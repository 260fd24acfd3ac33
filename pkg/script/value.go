package script

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
	"penstock/pkg/vqt"
)

const nsPerMS = 1_000_000

// splitTime gives whole milliseconds, rounded down, and the nanoseconds after them.
func splitTime(time int64) (ms, ns int64) {
	ms, ns = time/nsPerMS, time%nsPerMS
	if ns < 0 {
		return ms - 1, ns + nsPerMS
	}
	return ms, ns
}

// toMilliseconds gives a time to the microsecond, the finest unit that a float
// of milliseconds holds for every date.
func toMilliseconds(time int64) float64 {
	ms, ns := splitTime(time)
	return float64(ms) + float64(ns/1000)/1000
}

// fromMilliseconds undoes toMilliseconds, and adds ns.
func fromMilliseconds(v lua.LValue, ns int64) (time int64, err error) {
	n, ok := v.(lua.LNumber)
	if !ok {
		return 0, fmt.Errorf("a time must be a number of milliseconds, not %s", describe(v))
	}
	whole := math.Floor(float64(n))
	ns += int64(math.Round((float64(n)-whole)*1000)) * 1000
	time = int64(whole)*nsPerMS + ns
	// A time that overflowed does not split into what it was made of.
	if ms, _ := splitTime(time); float64(ms-ns/nsPerMS) != whole {
		return 0, fmt.Errorf("%s ms is not a time between the years 1677 and 2262", describe(v))
	}
	return time, nil
}

// ToLua gives a value as scripts see it.
func ToLua(vm *lua53.State, v vqt.Value) lua.LValue {
	switch t := v.Type; {
	case t.IsFloat():
		return vm.Number(v.Float())
	case t.IsSigned():
		return vm.Int(v.Int())
	case t.IsUnsigned():
		return vm.Uint(v.Bits)
	case t == vqt.Bool:
		return lua.LBool(v.Bits != 0)
	case t == vqt.String, t == vqt.Bytes:
		return lua.LString(v.Data)
	case t == vqt.DateTime:
		return vm.Number(toMilliseconds(v.Int()))
	case t.IsArray():
		return arrayToLua(vm, v)
	}
	return lua.LNil
}

func arrayToLua(vm *lua53.State, v vqt.Value) *lua.LTable {
	if len(v.Data) == 0 {
		return vm.EmptyArray()
	}
	list := vm.L.CreateTable(min(len(v.Data)/8, 1024), 0)
	for element := range v.Elements() {
		list.Append(ToLua(vm, element))
	}
	return list
}

// naturalType is the type that a value has when the script names none.
func naturalType(v lua.LValue) vqt.Type {
	switch v := v.(type) {
	case lua.LNumber:
		return vqt.Float64
	case lua.LBool:
		return vqt.Bool
	case lua.LString:
		if utf8.ValidString(string(v)) {
			return vqt.String
		}
		return vqt.Bytes
	case *lua.LTable:
		return naturalElementType(v) | vqt.Array
	}
	switch magnitude, negative, _, ok := lua53.Integer(v); {
	case !ok:
		return vqt.Null
	case negative || magnitude <= math.MaxInt64:
		return vqt.Int64
	}
	return vqt.Uint64
}

// naturalElementType is the first element's type, unless another needs a wider one.
func naturalElementType(list *lua.LTable) vqt.Type {
	widest := vqt.Float64
	items, _ := lua53.List(list)
	for i, element := range items {
		if element.Type() == lua.LTTable {
			break
		}
		t := naturalType(element)
		if t != vqt.Null && (i == 0 || t == vqt.Bytes || t == vqt.Uint64 || t == vqt.Int64 && widest == vqt.Float64) {
			widest = t
		}
	}
	return widest
}

// fromLua gives v as a value of type to, or an error if that would change it.
// Only a float32 is rounded, since a script has no other way to compute one.
func fromLua(v lua.LValue, to vqt.Type) (vqt.Value, error) {
	switch v := v.(type) {
	case *lua.LNilType:
		return vqt.Value{}, nil
	case lua.LBool:
		return vqt.BoolValue(bool(v)).Convert(to)
	case lua.LNumber:
		return fromNumber(v, to)
	case lua.LString:
		if to == vqt.Uint8|vqt.Array { // which shares its code with bytes
			to = vqt.Bytes
		}
		if to == vqt.String && !utf8.ValidString(string(v)) {
			return vqt.Value{}, errors.New("the string is not UTF-8: write it as bytes")
		}
		return vqt.StringValue(string(v)).Convert(to)
	case *lua.LTable:
		return fromList(v, to)
	}
	switch magnitude, negative, _, ok := lua53.Integer(v); {
	case !ok:
		return vqt.Value{}, fmt.Errorf("%s cannot be an item's value", describe(v))
	case to == vqt.DateTime:
		_, err := fromMilliseconds(v, 0)
		return vqt.Value{}, err
	case negative:
		return vqt.IntValue(-int64(magnitude)).Convert(to)
	default:
		return vqt.UintValue(magnitude).Convert(to)
	}
}

// Convert gives a value that a script wrote the type that its item declares, as
// if the script had named that type. Unlike in a push, a number is rounded to a
// float32, and as a datetime it counts milliseconds.
func Convert(v vqt.Value, declared vqt.Type) (vqt.Value, error) {
	switch {
	case v.Type == vqt.Float64:
		return fromNumber(lua.LNumber(v.Float()), declared)
	case v.Type != vqt.Float64|vqt.Array || !declared.IsArray():
		return v.Convert(declared)
	}
	var elements []vqt.Value
	for element := range v.Elements() {
		element, err := Convert(element, declared.Elem())
		if err != nil {
			return vqt.Value{}, err
		}
		elements = append(elements, element)
	}
	return vqt.ArrayValue(declared.Elem(), elements)
}

func fromNumber(n lua.LNumber, to vqt.Type) (vqt.Value, error) {
	f := float64(n)
	switch {
	case to == vqt.DateTime:
		time, err := fromMilliseconds(n, 0)
		return vqt.TimeValue(time), err
	case to == vqt.Float32 && math.Abs(f) <= math.MaxFloat32:
		return vqt.Float32Value(float32(f)), nil
	}
	return vqt.FloatValue(f).Convert(to)
}

func fromList(list *lua.LTable, to vqt.Type) (vqt.Value, error) {
	items, ok := lua53.List(list)
	switch {
	case !ok:
		return vqt.Value{}, errors.New("only a list can be an item's value: encode other tables as JSON")
	case !to.IsArray():
		return vqt.Value{}, fmt.Errorf("a list cannot become %s", to)
	}
	elements, size := make([]vqt.Value, 0, min(len(items), vqt.MaxValueSize/8)), 0
	for i, item := range items {
		element, err := fromLua(item, to.Elem())
		if err != nil {
			return vqt.Value{}, fmt.Errorf("element %d: %w", i+1, err)
		}
		// Elements may all be one long string, so the limit comes before the copy.
		if size += 8 + len(element.Data); size > vqt.MaxValueSize {
			return vqt.Value{}, errValueSize
		}
		elements = append(elements, element)
	}
	return vqt.ArrayValue(to.Elem(), elements)
}

var errValueSize = fmt.Errorf("the value is larger than the limit of %d MiB", vqt.MaxValueSize>>20)
