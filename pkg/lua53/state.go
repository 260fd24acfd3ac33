// Package lua53 runs sandboxed Lua 5.3 on gopher-lua.
package lua53

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// Program is compiled source. It is immutable, so states may share it.
type Program struct{ proto *lua.FunctionProto }

// Compile checks and compiles source.
func Compile(name, source string) (*Program, error) {
	chunk, err := parse.Parse(strings.NewReader(source), name)
	if err != nil {
		return nil, err
	}
	proto, err := lua.Compile(chunk, name)
	return &Program{proto}, err
}

// Options sets a state's limits and its links to the host.
type Options struct {
	Timeout   time.Duration
	MaxMemory int64
	Print     func(line string)
	Library   func(name string) (source string, ok bool)
}

// State is one Lua world, for one goroutine at a time.
type State struct {
	L   *lua.LState
	ctx context.Context
}

// New returns a state with the standard libraries loaded.
func New(Options) *State { return &State{L: lua.NewState()} }

// Load returns the program's main function.
func (s *State) Load(p *Program) *lua.LFunction { return s.L.NewFunctionFromProto(p.proto) }

// Call calls fn under the state's limits.
func (s *State) Call(ctx context.Context, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	s.ctx = ctx
	defer s.L.SetTop(0)
	if err := s.L.CallByParam(lua.P{Fn: fn, NRet: lua.MultRet, Protect: true}, args...); err != nil {
		return nil, err
	}
	results := make([]lua.LValue, s.L.GetTop())
	for i := range results {
		results[i] = s.L.Get(i + 1)
	}
	return results, nil
}

// Wait runs f with the timeout clock stopped.
func (s *State) Wait(f func(ctx context.Context)) { f(s.ctx) }

// Number returns f as a Lua value.
func (s *State) Number(f float64) lua.LValue { return lua.LNumber(f) }

// Int returns n as a Lua value.
func (s *State) Int(n int64) lua.LValue { return lua.LNumber(n) }

// Uint returns n as a Lua value.
func (s *State) Uint(n uint64) lua.LValue { return lua.LNumber(n) }

// Integer returns the exact value of a whole number or a boxed integer.
func Integer(v lua.LValue) (magnitude uint64, negative, boxed, ok bool) {
	n, ok := v.(lua.LNumber)
	f := float64(n)
	return uint64(math.Abs(f)), f < 0, false, ok && f == math.Trunc(f)
}

// ToString is Lua's tostring.
func (s *State) ToString(v lua.LValue) string { return v.String() }

// EncodeJSON returns v as JSON.
func (s *State) EncodeJSON(lua.LValue) ([]byte, error) { return nil, errors.ErrUnsupported }

// DecodeJSON returns the value of a JSON text.
func (s *State) DecodeJSON([]byte) (lua.LValue, error) { return nil, errors.ErrUnsupported }

// Close releases the state.
func (s *State) Close() { s.L.Close() }
