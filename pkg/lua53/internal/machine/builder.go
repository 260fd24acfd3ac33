package machine

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/number"
)

const (
	maxScratch = 64 << 10 // the largest buffer that is kept for the next Builder
	spare      = 512      // enough for any number
)

// Builder builds a string within the memory limit.
type Builder struct {
	// Bytes is the text so far. After Reserve, it may be appended to directly.
	Bytes []byte
	m     *Machine
	held  int // its part of Machine.building
}

// NewBuilder gives an empty builder. Metamethods may start others while it is in use.
func (m *Machine) NewBuilder() Builder {
	b := Builder{Bytes: m.scratch[:0], m: m}
	m.scratch = nil
	return b
}

// Reserve makes room for n more bytes, and for a number after them.
func (b *Builder) Reserve(n int) {
	if n+spare > cap(b.Bytes)-len(b.Bytes) {
		b.grow(n)
	}
}

func (b *Builder) grow(n int) {
	capacity := len(b.Bytes) + max(n, len(b.Bytes)/2) + 2*spare
	b.m.Charge(capacity)
	b.m.building, b.held = b.m.building+capacity-b.held, capacity
	b.Bytes = append(make([]byte, 0, capacity), b.Bytes...)
}

// Add appends text.
func (b *Builder) Add(text string) {
	b.Reserve(len(text))
	b.Bytes = append(b.Bytes, text...)
}

// AddValue appends a string or a number, and refuses anything else.
func (b *Builder) AddValue(v lua.LValue) (ok bool) {
	if text, ok := v.(lua.LString); ok {
		b.Add(string(text))
		return true
	} else if !number.Is(v) {
		return false
	}
	b.Reserve(0)
	b.Bytes = number.Append(b.Bytes, v)
	return true
}

// Finish gives the string, and ends the builder's use.
func (b *Builder) Finish() lua.LValue {
	text := String(b.m, b.Bytes)
	if b.m.building -= b.held; cap(b.Bytes) <= maxScratch {
		b.m.scratch = b.Bytes
	}
	return text
}
