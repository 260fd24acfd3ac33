// Package machine runs compiled Lua 5.3 on gopher-lua, within limits of time,
// depth and memory. It has the operators, but none of the libraries.
package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/raw"
	"penstock/pkg/lua53/internal/syntax"
)

const (
	defaultMaxMemory = 256 << 20

	maxLevels     = 200     // of protected calls inside each other
	mostFrames    = 1 << 14 // on the first level; halved on every second one
	leastFrames   = 1 << 8
	slotsPerFrame = 32
	leastSlots    = 256
)

// Machine is one Lua world, for one goroutine at a time.
type Machine struct {
	// L is the thread that is running. Between calls it is one that runs nothing.
	L *lua.LState
	// Registry holds what the libraries keep, so that it counts as memory.
	Registry *lua.LTable
	// StringMetatable is shared by all strings.
	StringMetatable *lua.LTable

	guard
	memory
	numbers raw.Numbers
	scratch []byte

	// Each protected call runs on a thread of its own, since an error detaches
	// every closure on its thread from the variables that it shares.
	root    *lua.LState
	threads []*lua.LState // by level; each is made when it is needed
	level   int           // threads in use

	names map[*lua.LFunction]string
}

// New gives a machine with no globals. A timeout of 0 means none.
func New(timeout time.Duration, maxMemory int64) *Machine {
	root := lua.NewState(lua.Options{SkipOpenLibs: true, MinimizeStackMemory: true, CallStackSize: 8, RegistrySize: leastSlots})
	root.G.MainThread = root
	m := &Machine{L: root, root: root, Registry: root.G.Registry, names: map[*lua.LFunction]string{}}
	m.timeout, m.limit = timeout, cmp.Or(maxMemory, defaultMaxMemory)
	m.headroom = m.limit
	m.setTypeMetatables()
	return m
}

// Shrink releases, between calls, the stacks and buffers that earlier calls have grown.
func (m *Machine) Shrink() {
	m.scratch = nil
	if slices.ContainsFunc(m.threads, func(l *lua.LState) bool { return raw.ThreadOf(l).Stack().Size() > leastSlots }) {
		m.threads = nil
	}
}

// Load gives a chunk's main function.
func (m *Machine) Load(chunk *syntax.Chunk) *lua.LFunction {
	return m.root.NewFunctionFromProto(chunk.Link(m.newTraps))
}

// Function is a library function. It takes its arguments from the machine's
// stack, leaves its results there and gives their number.
type Function func(*Machine) int

// NewFunction makes f a Lua value, which errors know by name.
func (m *Machine) NewFunction(name string, f Function) *lua.LFunction {
	function := m.root.NewFunction(func(*lua.LState) int { return f(m) })
	m.names[function] = name
	return function
}

// Running reports whether a call is in progress.
func (m *Machine) Running() bool { return m.ctx != nil }

// Call calls fn under the limits. A call made during another shares its limits.
func (m *Machine) Call(ctx context.Context, fn lua.LValue, args ...lua.LValue) ([]lua.LValue, error) {
	if !m.Running() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m.begin(ctx)
		defer m.end()
	}
	results, failure := m.collect(fn, args...)
	if failure == nil {
		return results, m.stopped
	}
	message := m.describe(failure)
	if m.stopped != nil {
		return nil, m.stopped
	}
	return nil, errors.New(message)
}

func (m *Machine) collect(fn lua.LValue, args ...lua.LValue) ([]lua.LValue, *failure) {
	l, failure := m.protect(func(l *lua.LState) {
		l.Push(fn)
		for _, arg := range args {
			l.Push(arg)
		}
	})
	if failure != nil {
		return nil, failure
	}
	results := make([]lua.LValue, l.GetTop())
	for i := range results {
		results[i] = l.Get(i + 1)
	}
	l.SetTop(0)
	return results, nil
}

// Try calls the function at a place on the stack with the values above it, and
// puts the results in their place. It gives the error value, or Go's nil. It
// does not return if a limit has ended the call.
func (m *Machine) Try(at int) (thrown lua.LValue) {
	caller := m.L
	l, failure := m.protect(func(l *lua.LState) { caller.XMoveTo(l, caller.GetTop()-at+1) })
	if m.stopped != nil {
		m.stop(nil)
	}
	if failure != nil {
		return failure.value
	}
	l.XMoveTo(caller, l.GetTop())
	return nil
}

// protect makes a call on the next level's thread, whose stack then holds the results.
func (m *Machine) protect(push func(*lua.LState)) (l *lua.LState, f *failure) {
	caller, building := m.L, m.building
	l = m.nextThread()
	m.L = l
	m.level++
	defer func() {
		if r := recover(); r != nil {
			f = m.caught(r)
			unwind(l)
		}
		m.L, m.building = caller, building
		m.level--
	}()
	if m.level > maxLevels {
		m.stop(ErrStack)
	}
	push(l)
	l.Call(l.GetTop()-1, lua.MultRet)
	return l, nil
}

func (m *Machine) nextThread() *lua.LState {
	if m.level == len(m.threads) {
		frames := max(mostFrames>>(m.level/2), leastFrames)
		options := &m.root.Options
		options.CallStackSize, options.RegistryMaxSize = frames, frames*slotsPerFrame
		options.RegistryGrowStep = options.RegistryMaxSize / 16
		l, _ := m.root.NewThread()
		l.Panic = throwReworded
		m.threads = append(m.threads, l)
	}
	l := m.threads[m.level]
	l.SetTop(0)
	return l
}

// Invoke calls fn for one result.
func (m *Machine) Invoke(fn lua.LValue, args ...lua.LValue) lua.LValue {
	m.L.Push(fn)
	m.L.Call(m.Return(args...), 1)
	result := m.L.Get(-1)
	m.L.Pop(1)
	return result
}

// Return pushes values and gives their number.
func (m *Machine) Return(values ...lua.LValue) int {
	for _, v := range values {
		m.L.Push(v)
	}
	return len(values)
}
