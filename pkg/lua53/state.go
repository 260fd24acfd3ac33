// Package lua53 runs sandboxed Lua 5.3 on gopher-lua. docs/lua-language.md is
// the manual of the dialect.
//
// The host works with gopher-lua's own values, with two exceptions. An integer
// from 2^53 on is boxed: see Integer. And LTable's methods are only for filling a new table.
// For one that a script or a decoder has held, use Get, Set, All and List.
package lua53

import (
	"context"
	"iter"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/json"
	"penstock/pkg/lua53/internal/machine"
	"penstock/pkg/lua53/internal/number"
	"penstock/pkg/lua53/internal/raw"
	"penstock/pkg/lua53/internal/stdlib"
	"penstock/pkg/lua53/internal/syntax"
)

// The errors of a call that a limit has ended. After ErrMemory the state may
// still be full, and then only a new one helps.
var (
	ErrTimeout = machine.ErrTimeout
	ErrStack   = machine.ErrStack
	ErrMemory  = machine.ErrMemory
)

// Program is compiled source. It is immutable, so states may share it.
type Program struct{ chunk *syntax.Chunk }

// Compile checks and compiles source. Errors read "name:LINE: ...".
func Compile(name, source string) (*Program, error) {
	chunk, err := syntax.Compile(name, source)
	if err != nil {
		return nil, err
	}
	return &Program{chunk}, nil
}

// Options sets a state's limits and its links to the host.
type Options struct {
	Timeout   time.Duration // of each call; 0 means none
	MaxMemory int64         // in bytes; 0 means 256 MiB

	Print   func(line string)                          // nil discards
	Library func(name string) (source string, ok bool) // for require; may be nil
}

// State is one Lua world, for one goroutine at a time.
type State struct {
	// L makes values and reaches the globals. Code runs on other threads, so a
	// Go function must use the one that it is given.
	L *lua.LState

	m    *machine.Machine
	json *json.Codec
}

// New returns a state with the standard libraries loaded.
func New(options Options) *State {
	m := machine.New(options.Timeout, options.MaxMemory)
	codec := json.New(m)
	stdlib.Open(m, stdlib.Host{
		Print:  options.Print,
		Source: options.Library,
		Native: map[string]func(*machine.Machine) *lua.LTable{"rapidjson": codec.RapidJSON, "dkjson": codec.DKJSON},
	})
	return &State{L: m.L, m: m, json: codec}
}

// Load returns the program's main function.
func (s *State) Load(p *Program) *lua.LFunction { return s.m.Load(p.chunk) }

// Call calls fn under the state's limits, and ends it if ctx ends. The state stays usable after an error.
func (s *State) Call(ctx context.Context, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	return s.m.Call(ctx, fn, args...)
}

// Ask is Wait for a Go function that scripts call for each point, and that seldom blocks.
// It is much faster, and takes the time of a wait only to within 10 ms.
func (s *State) Ask(f func(ctx context.Context)) { s.m.Ask(f) }

// Thread returns the thread that is running, on which an iterator raises its errors.
func (s *State) Thread() *lua.LState { return s.m.L }

// Main is a program that is called again and again. If its chunk returns a
// function, that is called at once, and in the chunk's place from then on.
type Main struct {
	s    *State
	fn   lua.LValue
	kept bool // fn is no longer the chunk
}

// NewMain loads a program, and runs none of it.
func (s *State) NewMain(p *Program) *Main { return &Main{s: s, fn: s.Load(p)} }

// Call is State.Call for the program.
func (m *Main) Call(ctx context.Context, args ...lua.LValue) ([]lua.LValue, error) {
	results, err := m.s.Call(ctx, m.fn, args...)
	if err != nil || m.kept || len(results) == 0 || results[0].Type() != lua.LTFunction {
		return results, err
	}
	m.fn, m.kept = results[0], true
	return m.s.Call(ctx, m.fn, args...)
}

// Wait runs f with the timeout clock stopped.
func (s *State) Wait(f func(ctx context.Context)) { s.m.Wait(f) }

// Number returns f as a Lua value, faster than a conversion does.
func (s *State) Number(f float64) lua.LValue { return s.m.Number(f) }

// Int returns n as a Lua value.
func (s *State) Int(n int64) lua.LValue { return s.m.Int(n) }

// Uint returns n as a Lua value.
func (s *State) Uint(n uint64) lua.LValue {
	if n < number.Limit {
		return s.m.Number(float64(n))
	}
	return number.Wide{Magnitude: n}
}

// Integer returns the exact value of a whole number or a boxed integer. A float
// from 2^53 on is no integer, since it may have been rounded.
func Integer(v lua.LValue) (magnitude uint64, negative, boxed, ok bool) {
	n, ok := number.Exact(v)
	_, boxed = v.(number.Wide)
	return n.Magnitude, n.Negative, boxed, ok
}

// Get is Lua's rawget.
func Get(t *lua.LTable, key lua.LValue) lua.LValue { return raw.Of(t).Get(key) }

// Set is Lua's rawset, for a key that is neither nil nor NaN.
func (s *State) Set(t *lua.LTable, key, value lua.LValue) { s.m.RawSet(t, key, value) }

// All yields what Lua's pairs does, without its metamethod. The table must not change meanwhile.
func All(t *lua.LTable) iter.Seq2[lua.LValue, lua.LValue] {
	// Unlike a method value, this is inlined, which keeps the loop's variables off the heap.
	return func(yield func(key, value lua.LValue) bool) { raw.Of(t).All(yield) }
}

// List returns the values from index 1 on, some of which may be nil. It is not ok if the table has other keys.
func List(t *lua.LTable) (items []lua.LValue, ok bool) {
	return raw.Of(t).Array(), !raw.Of(t).HasFields()
}

// NewTable returns a table of a few distinct string keys and their values, in turn. It is much
// smaller than gopher-lua's own, but cannot be filled by LTable's methods, nor be a metatable.
func NewTable(fields ...lua.LValue) *lua.LTable { return raw.NewRecord(fields...).Value() }

// NewIterator returns the function for a generic for. Each call of step gives the
// next values, which it may overwrite later, or none at the end.
func (s *State) NewIterator(step func(state, control lua.LValue) []lua.LValue) *lua.LFunction {
	return s.m.NewIterator("", step)
}

// ToString is Lua's tostring. During a call, it raises the error of a __tostring that fails.
func (s *State) ToString(v lua.LValue) string {
	if s.m.Running() {
		return s.m.ToString(v)
	}
	text, err := s.protect(func() lua.LValue { return lua.LString(s.m.ToString(v)) })
	if err != nil {
		return v.String()
	}
	return text.String()
}

// Null returns the value that both JSON modules have for null.
func (s *State) Null() lua.LValue { return s.json.Null() }

// EmptyArray returns a new table that both JSON modules encode as [].
func (s *State) EmptyArray() *lua.LTable { return s.json.EmptyArray() }

// EncodeJSON returns v as JSON, as rapidjson.encode does.
func (s *State) EncodeJSON(v lua.LValue) ([]byte, error) {
	text, err := s.protect(func() lua.LValue { return s.json.Encode(v) })
	if err != nil {
		return nil, err
	}
	return []byte(text.String()), nil
}

// DecodeJSON returns the value of a JSON text, with nil for null.
func (s *State) DecodeJSON(text []byte) (lua.LValue, error) {
	return s.protect(func() lua.LValue {
		v, err := s.json.Decode(string(text))
		s.m.Check(err)
		return v
	})
}

// protect returns the error that f raises.
func (s *State) protect(f func() lua.LValue) (lua.LValue, error) {
	results, err := s.m.Call(context.Background(), s.L.NewFunction(func(*lua.LState) int { return s.m.Return(f()) }))
	if err != nil {
		return nil, err
	}
	return results[0], nil
}

// Shrink releases, between calls, memory that only served to make the next call faster.
func (s *State) Shrink() { s.m.Shrink() }

// Close releases the state.
func (s *State) Close() { s.m.Shrink() }
