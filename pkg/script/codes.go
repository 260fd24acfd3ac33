package script

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
	"penstock/pkg/vqt"
)

// Type codes are those of COM's VARENUM.
const (
	codeNull    = 1
	codeVariant = 12
	codeUI1     = 17
	codeArray   = 0x2000
)

// code is a member of a group in syslib.model.codes.
type code struct {
	tag     string
	number  int64
	meaning string
}

// variantTypes is indexed by scalar type. COM has no code for bytes but that of
// an array of UI1, so an array of bytes values is one of VARIANT.
var variantTypes = [...]code{
	vqt.Null:     {"EMPTY", 0, "no value"},
	vqt.Bool:     {"BOOL", 11, "boolean"},
	vqt.Int8:     {"I1", 16, "8-bit signed integer"},
	vqt.Int16:    {"I2", 2, "16-bit signed integer"},
	vqt.Int32:    {"I4", 3, "32-bit signed integer"},
	vqt.Int64:    {"I8", 20, "64-bit signed integer"},
	vqt.Uint8:    {"UI1", codeUI1, "8-bit unsigned integer"},
	vqt.Uint16:   {"UI2", 18, "16-bit unsigned integer"},
	vqt.Uint32:   {"UI4", 19, "32-bit unsigned integer"},
	vqt.Uint64:   {"UI8", 21, "64-bit unsigned integer"},
	vqt.Float32:  {"R4", 4, "32-bit float"},
	vqt.Float64:  {"R8", 5, "64-bit float"},
	vqt.String:   {"BSTR", 8, "string"},
	vqt.Bytes:    {"VARIANT", codeVariant, "bytes, as an element of an array"},
	vqt.DateTime: {"DATE", 7, "date and time"},
}

func codeOf(t vqt.Type) int64 {
	switch {
	case t == vqt.Bytes:
		return codeArray | codeUI1
	case t.IsArray():
		return codeArray | variantTypes[t.Elem()].number
	}
	return variantTypes[t].number
}

// typeOf undoes codeOf. The code that bytes share gives an array of uint8.
func typeOf(number int64) (t vqt.Type, ok bool) {
	if number == codeNull {
		return vqt.Null, true
	}
	for i := range variantTypes {
		if variantTypes[i].number == number&^codeArray {
			if t = vqt.Type(i); number&codeArray != 0 {
				t |= vqt.Array
			}
			return t, t.Valid()
		}
	}
	return 0, false
}

// typeCodes holds each type's code ready boxed.
type typeCodes [2 * vqt.Array]lua.LValue

func newTypeCodes() (codes typeCodes) {
	for t := range vqt.Type(len(codes)) {
		if t.Valid() {
			codes[t] = lua.LNumber(codeOf(t))
		}
	}
	return codes
}

// newCodeGroups makes syslib.model.codes.
func newCodeGroups(l *lua.LState) *lua.LTable {
	groups := l.CreateTable(0, 3)
	groups.RawSetString("VariantTypes", newCodeGroup(l, append(variantTypes[:len(variantTypes):len(variantTypes)],
		code{"NULL", codeNull, "no value"},
		code{"ARRAY", codeArray, "added to an element's code for an array"},
	)))
	groups.RawSetString("Quality", newCodeGroup(l, []code{
		{"GOOD", int64(vqt.Good), "good"},
		{"UNCERTAIN", int64(vqt.Uncertain), "uncertain"},
		{"BAD", int64(vqt.Bad), "bad"},
	}))
	return groups
}

// newCodeGroup maps tags to numbers. Numbers are looked up on demand, so that
// pairs lists each code once.
func newCodeGroup(l *lua.LState, codes []code) *lua.LTable {
	group, byNumber := l.CreateTable(0, len(codes)), map[lua.LValue]code{}
	for _, c := range codes {
		group.RawSetString(c.tag, lua.LNumber(c.number))
		byNumber[lua.LNumber(c.number)] = c
	}
	_, hasArrays := byNumber[lua.LNumber(codeArray)]
	metatable := l.CreateTable(0, 1)
	metatable.RawSetString("__index", l.NewFunction(func(l *lua.LState) int {
		c, ok := byNumber[l.Get(2)]
		if n, isNumber := l.Get(2).(lua.LNumber); !ok && isNumber && hasArrays && n > codeArray {
			c, ok = byNumber[n-codeArray]
			c.tag, c.meaning = "ARRAY_"+c.tag, "array of "+c.meaning
		}
		if !ok {
			return push(l, lua.LNil)
		}
		return push(l, lua53.NewTable(lua.LString("tag"), lua.LString(c.tag), lua.LString("meaning"), lua.LString(c.meaning)))
	}))
	group.Metatable = metatable
	return group
}
