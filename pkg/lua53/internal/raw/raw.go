// Package raw is the only code that knows gopher-lua's private layout.
//
// gopher-lua's tables pad their array up to any index, never forget a key and
// do not tell their size, and its API offers no way around that, nor to the
// registers of a running function. A test compares the layout assumed here with the library's.
package raw

import (
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// IsNil is v == lua.LNil, without a call into Go's runtime.
func IsNil(v lua.LValue) bool {
	_, is := v.(*lua.LNilType)
	return is
}

// PageSize is the size of the blocks in which gopher-lua and Numbers keep numbers.
// One number that is in use keeps its whole page alive.
const PageSize = 256

// box is an interface value.
type box struct{ kind, data unsafe.Pointer }

// Numbers turns floats into Lua values, with one allocation for a page of them.
type Numbers struct {
	page *[PageSize / 8]float64
	left uint
}

// Box gives f as a Lua value.
func (n *Numbers) Box(f float64) lua.LValue {
	if n.left == 0 {
		n.page, n.left = new([PageSize / 8]float64), PageSize/8
	}
	n.left--
	slot := &n.page[n.left%(PageSize/8)]
	*slot = f
	var v lua.LValue = lua.LNumber(0)
	(*box)(unsafe.Pointer(&v)).data = unsafe.Pointer(slot)
	return v
}

// Address identifies the memory behind a value: a number's page, a string's
// bytes, or the object itself.
func Address(v lua.LValue) uintptr {
	address := uintptr((*box)(unsafe.Pointer(&v)).data)
	switch v := v.(type) {
	case lua.LNumber:
		return address &^ (PageSize - 1)
	case lua.LString:
		return uintptr(unsafe.Pointer(unsafe.StringData(string(v))))
	}
	return address
}
