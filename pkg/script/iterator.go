package script

import (
	"bytes"
	"context"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
	"penstock/pkg/vqt"
)

// leastID is below every saf_id. It keeps a count or an index that is passed
// to iter:ack by mistake from looking like an id acknowledged long ago.
const leastID = 1 << 32

// iterator is the iter of one call. A script may keep it, so each call has its own.
type iterator struct {
	in     *Instance
	call   *Call // nil once the call has ended
	points vqt.Batch
	size   int // of points, once it is asked for, since it takes a pass over them

	read  int // points that the furthest loop has yielded
	acked int
	aside map[int]bool

	// Where the last id was found. Searching from the start for each ack would take quadratic time.
	run, runStart int

	state *lua.LTable // nil until the script touches it
	saved []byte      // the state that the host has
}

func (in *Instance) newIterator(c *Call) (*iterator, error) {
	it := &iterator{in: in, call: c, saved: c.State}
	if c.Points != nil {
		it.points = *c.Points
	}
	ids := 0
	for _, run := range c.IDs {
		ids += run.Count
	}
	if ids != it.points.Len() {
		return nil, fmt.Errorf("the call has %d ids for %d points", ids, it.points.Len())
	}
	return it, nil
}

func (it *iterator) expire() {
	anchor(it.in.vm.L, "iter.state", lua.LNil)
	*it = iterator{}
}

func (it *iterator) setState(l *lua.LState, state *lua.LTable) {
	it.state = state
	anchor(l, "iter.state", state)
}

func (it *iterator) checkLive(l *lua.LState) {
	if it.call == nil {
		l.RaiseError("this iterator belongs to an earlier call: use the one that each call receives")
	}
}

func checkIterator(l *lua.LState) *iterator {
	it, ok := unwrap[*iterator](l.Get(1))
	if !ok {
		l.RaiseError("call the iterator's methods with a colon, as in iter:ack(saf_id)")
	}
	it.checkLive(l)
	return it
}

func (in *Instance) iteratorMetatable() *lua.LTable {
	method := func(f func(*iterator, *lua.LState) int) lua.LGFunction {
		return func(l *lua.LState) int { return f(checkIterator(l), l) }
	}
	methods := in.newTable(map[string]lua.LGFunction{
		"ack":        method((*iterator).ack),
		"deleteupto": method((*iterator).ack),
		"encode":     method((*iterator).encode),
		"setaside":   method((*iterator).setAside),
	})
	return in.newMetatable("iterator", map[string]lua.LGFunction{
		"__call":     method((*iterator).loop),
		"__newindex": method((*iterator).assign),
		"__len":      method(func(it *iterator, l *lua.LState) int { return push(l, it.field(l, "length")) }),
		"__index": method(func(it *iterator, l *lua.LState) int {
			name := l.ToString(2)
			if v := methods.RawGetString(name); v != lua.LNil {
				return push(l, v)
			}
			return push(l, it.field(l, name))
		}),
	})
}

func (it *iterator) field(l *lua.LState, name string) lua.LValue {
	vm := it.in.vm
	switch name {
	case "length":
		return vm.Int(int64(it.points.Len()))
	case "size":
		if it.size == 0 {
			it.size = it.points.Size()
		}
		return vm.Int(int64(it.size))
	case "compoid", "sendercompoid", "senderoid", "senderaddr":
		return vm.Uint(it.call.Source)
	case "consumeraddr":
		return vm.Uint(it.in.config.Self.ID)
	case "epoch":
		return vm.Uint(it.call.Epoch)
	case "replay":
		return lua.LBool(it.call.Replay)
	case "state":
		if it.state == nil {
			state, err := decodeState(vm, it.saved)
			check(l, err)
			it.setState(l, state)
		}
		return it.state
	}
	return lua.LNil
}

func (it *iterator) assign(l *lua.LState) int {
	if name := l.ToString(2); name != "state" {
		l.RaiseError("iter.%s cannot be set; only iter.state can", name)
	}
	switch v := l.Get(3).(type) {
	case *lua.LTable:
		it.setState(l, v)
	case *lua.LNilType:
		it.setState(l, lua53.NewTable())
	default:
		l.RaiseError("iter.state must be a table, not %s", describe(v))
	}
	return 0
}

// loop is iter(). Every loop starts at the call's first point.
func (it *iterator) loop(l *lua.LState) int {
	if l.GetTop() > 1 {
		l.RaiseError("the iterator takes no arguments: write 'for ... in iter() do'")
	}
	c := &cursor{it: it, vm: it.in.vm, runs: it.call.IDs}
	return push(l, it.in.vm.NewIterator(c.next))
}

// cursor is one loop's place in the call.
type cursor struct {
	it    *iterator
	vm    *lua53.State // which outlasts the call
	index int
	id    uint64 // of the point at index, while left > 0
	left  int    // points left in id's run
	runs  []Run  // the runs after that

	// Neighbours mostly share their quality and time, so their boxes are reused.
	quality uint32
	time    int64
	point   [7]lua.LValue // saf_id, prp_id, v, q, t, d, ns
}

// next yields a point. It is the hottest code of a buffer.
func (c *cursor) next(_, _ lua.LValue) []lua.LValue {
	it, vm, i := c.it, c.vm, c.index
	points := &it.points
	if i >= len(points.Items) { // an expired iterator has no points
		it.checkLive(vm.Thread())
		return nil
	}
	if i == it.read {
		if i == it.acked && i > 0 {
			check(vm.Thread(), it.saveState())
		}
		it.read++
	}
	for c.left == 0 {
		c.id, c.left, c.runs = c.runs[0].FirstID, c.runs[0].Count, c.runs[1:]
	}
	p := &c.point
	p[0], p[1] = vm.Number(float64(c.id)), vm.Number(float64(points.Items[i]))
	p[2], p[5] = ToLua(vm, points.Value(i)), it.in.codes[points.Types[i]]
	if quality := points.Qualities[i]; quality != c.quality || i == 0 {
		c.quality, p[3] = quality, vm.Number(float64(quality))
	}
	if time := points.Times[i]; time != c.time || i == 0 {
		ms, ns := splitTime(time)
		c.time, p[4], p[6] = time, vm.Number(float64(ms)), vm.Number(float64(ns))
	}
	c.index, c.id, c.left = i+1, c.id+1, c.left-1
	it.in.reached = c.index
	return p[:]
}

// checkID gives the index of the point whose saf_id is the first argument, or
// -1 for one that an earlier call acknowledged.
func (it *iterator) checkID(l *lua.LState) int {
	id, negative, _, ok := lua53.Integer(l.Get(2))
	if !ok || negative {
		l.RaiseError("a saf_id is expected, not %s", describe(l.Get(2)))
	}
	runs := it.call.IDs
	if it.run > 0 && id < runs[it.run].FirstID {
		it.run, it.runStart = 0, 0
	}
	for i, index := it.run, it.runStart; i < len(runs) && runs[i].FirstID <= id; i++ {
		if offset := id - runs[i].FirstID; offset < uint64(runs[i].Count) {
			it.run, it.runStart = i, index
			return index + int(offset)
		}
		index += runs[i].Count
	}
	if id < leastID || id > it.call.Acked {
		l.RaiseError("saf_id %d was never delivered to this script", id)
	}
	return -1
}

func (it *iterator) ack(l *lua.LState) int {
	if count := it.checkID(l) + 1; count > it.acked {
		// The state goes first: if it cannot be saved, nothing is acknowledged.
		check(l, it.saveState())
		it.acked = count
		it.in.config.Host.Ack(count)
	}
	return 0
}

func (it *iterator) setAside(l *lua.LState) int {
	index := it.checkID(l)
	if index < it.acked {
		l.RaiseError("the point is already acknowledged, so it cannot be set aside")
	}
	reason := "set aside by the script"
	if v := l.Get(3); v != lua.LNil {
		reason = it.in.vm.ToString(v)
	}
	it.shelve(l, index, reason)
	return 0
}

// shelve sets a point aside, unless it is so already or is acknowledged.
func (it *iterator) shelve(l *lua.LState, index int, reason string) {
	if it.aside[index] || index < it.acked {
		return
	}
	it.in.wait(l, func(ctx context.Context) error { return it.in.config.Host.SetAside(ctx, index, reason) })
	if it.aside == nil {
		it.aside = map[int]bool{}
	}
	it.aside[index] = true
}

// lastID gives the saf_id that acknowledges that many of the call's points, or nil for none.
func (it *iterator) lastID(count int) lua.LValue {
	for _, run := range it.call.IDs {
		if count > 0 && count <= run.Count {
			return it.in.vm.Uint(run.FirstID + uint64(count-1))
		}
		count -= run.Count
	}
	return lua.LNil
}

// saveState hands iter.state to the host, if it has changed.
//
// Unacknowledged points come again, so a saved state must count every
// acknowledged point and no other. It is therefore saved with each ack. If that
// ack covers all that the script has read, later changes can only stem from
// acknowledged points, so it is saved again when the script reads on or returns.
// An error leaves changes half made, and saves nothing.
func (it *iterator) saveState() error {
	if it.state == nil {
		return nil
	}
	encoded, err := appendState(it.in.scratch[:0], it.state)
	if err != nil {
		return err
	}
	it.in.scratch = encoded
	if bytes.Equal(encoded, it.saved) || len(it.saved) == 0 && string(encoded) == emptyState {
		return nil
	}
	it.saved = bytes.Clone(encoded)
	it.in.config.Host.SetState(it.saved)
	return nil
}

// finish follows a call that returned without an error.
func (it *iterator) finish() error {
	if it.points.Len() == 0 || it.acked > 0 && it.acked >= it.read {
		return it.saveState()
	}
	return nil
}
