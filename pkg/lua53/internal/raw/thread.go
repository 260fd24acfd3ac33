package raw

import (
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// Thread is the start of a lua.LState.
type Thread struct {
	_            [4]unsafe.Pointer
	_            bool
	_            lua.Options
	_            int32
	reg          *Stack
	stack        interface{ Sp() int } // of another type, so only good for a type assertion
	_            unsafe.Pointer
	currentFrame *Frame
}

// ThreadOf opens a thread.
func ThreadOf(l *lua.LState) *Thread { return (*Thread)(unsafe.Pointer(l)) }

// Stack gives the thread's registers.
func (t *Thread) Stack() *Stack { return t.reg }

// Frame gives the running call.
func (t *Thread) Frame() *Frame { return t.currentFrame }

// Unwind drops the calls that an error has left on the thread.
func (t *Thread) Unwind() {
	any(t.stack).(interface{ SetSp(int) }).SetSp(0)
	t.currentFrame = nil
}

// Frame is the start of gopher-lua's record of a call.
type Frame struct {
	_         int
	_         [2]unsafe.Pointer
	Pc        int // the index of the next instruction
	_         int
	LocalBase int // the place of register 0 in the stack
}

// Stack is the start of gopher-lua's registry. It has room for all the registers of the running function.
type Stack struct {
	array []lua.LValue
	top   int // a call starts here, so no register in use is beyond it
}

// Values gives all that is on the stack, until the next call moves it. Some are Go's nil.
func (s *Stack) Values() []lua.LValue { return s.array[:s.top] }

// Size gives the registers for which there is room.
func (s *Stack) Size() int { return len(s.array) }

// Get gives a register.
func (s *Stack) Get(i int) lua.LValue { return s.array[i] }

// Set writes a register.
func (s *Stack) Set(i int, v lua.LValue) { s.array[i], s.top = v, max(s.top, i+1) }

// Fill writes count registers, with nil for missing values.
func (s *Stack) Fill(first, count int, values []lua.LValue) {
	registers := s.array[first : first+count]
	for i := range registers {
		if i < len(values) {
			registers[i] = values[i]
		} else {
			registers[i] = lua.LNil
		}
	}
	s.top = max(s.top, first+count)
}

// Cut drops the registers from i on.
func (s *Stack) Cut(i int) {
	for ; s.top > i; s.top-- {
		s.array[s.top-1] = nil
	}
}
