package machine

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53/internal/raw"
)

// memory enforces the limit without a hook in Go's allocator. Whatever allocates
// is charged first. Most of that soon becomes garbage, so only when the charges
// could have filled the limit is the memory in use measured.
type memory struct {
	limit      int64
	headroom   int64 // that may be charged before the next measurement
	building   int   // bytes in unfinished builders, which no value refers to
	nextSurvey time.Time
	worked     time.Duration // the Clock from which a survey costs less than the work since the last
}

const (
	leastSurveyInterval = 50 * time.Millisecond
	surveyShare         = 30 // surveys take at most one part in this many of the time

	functionSize = 8 * raw.WordSize
	upvalueSize  = 7 * raw.WordSize
	stringSize   = 16  // beside its text: a header, and the room that it was given to spare
	sharedLength = 128 // shorter strings are cheaper to count again than to remember
)

// Charge ends the call unless there is room for that many more bytes.
func (m *Machine) Charge(bytes int) {
	if m.headroom -= int64(bytes); m.headroom < 0 {
		m.makeRoom(int64(bytes))
	}
}

func (m *Machine) makeRoom(bytes int64) {
	if m.headroom = 0; !m.Running() {
		return
	}
	m.Poll()
	free := m.limit - m.measure() - bytes
	if free < 0 {
		m.outOfMemory()
	}
	m.headroom = max(free, m.limit/8) // or a nearly full state would do nothing but measure
}

// survey finds what no charge announces, such as strings from the host. It leaves
// a small excess to the next charge, whose line says more.
func (m *Machine) survey() {
	free := m.limit - m.measure()
	if m.headroom = min(m.headroom, free); free < -m.limit/4 {
		m.outOfMemory()
	}
}

func (m *Machine) outOfMemory() {
	m.stop(fmt.Errorf("%w: the limit is %s", ErrMemory, humanize.IBytes(uint64(m.limit))))
}

// measure estimates the bytes of all that the script can reach.
func (m *Machine) measure() int64 {
	start := time.Now()
	c := census{bytes: int64(m.building), seen: map[uintptr]struct{}{}}
	c.add(m.root.G.Global, m.Registry, m.StringMetatable)
	for _, l := range m.threads[:m.level] {
		c.add(raw.ThreadOf(l).Stack().Values()...)
	}
	for len(c.pending) > 0 {
		last := len(c.pending) - 1
		object := c.pending[last]
		c.pending = c.pending[:last]
		c.open(object)
	}
	took := time.Since(start)
	m.nextSurvey, m.worked = start.Add(max(leastSurveyInterval, surveyShare*took)), m.Clock()+took
	return c.bytes
}

type census struct {
	bytes   int64
	seen    map[uintptr]struct{}
	last    uintptr // neighbours mostly share a page of numbers
	pending []lua.LValue
}

func (c *census) isNew(v lua.LValue) bool {
	address, before := raw.Address(v), len(c.seen)
	if address != c.last {
		c.last, c.seen[address] = address, struct{}{}
	}
	return len(c.seen) > before
}

func (c *census) add(values ...lua.LValue) {
	for _, v := range values {
		switch typed := v.(type) {
		case nil, *lua.LNilType, lua.LBool:
		case lua.LNumber:
			if c.isNew(v) {
				c.bytes += raw.PageSize
			}
		case lua.LString:
			if c.bytes += stringSize; len(typed) < sharedLength || c.isNew(v) {
				c.bytes += int64(len(typed))
			}
		case *lua.LTable, *lua.LFunction, *lua.LUserData:
			if c.isNew(v) {
				c.pending = append(c.pending, v)
			}
		default:
			c.bytes += raw.SlotSize
		}
	}
}

func (c *census) open(object lua.LValue) {
	switch object := object.(type) {
	case *lua.LTable:
		t := raw.Of(object)
		c.bytes += int64(t.Size())
		c.add(t.Metatable)
		c.add(t.Array()...)
		for key, value := range t.Slots {
			c.add(key, value)
		}
	case *lua.LFunction:
		c.bytes += functionSize + upvalueSize*int64(len(object.Upvalues))
		for _, upvalue := range object.Upvalues {
			c.add(upvalue.Value())
		}
	case *lua.LUserData:
		c.bytes += functionSize
	}
}
