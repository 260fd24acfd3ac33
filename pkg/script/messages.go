package script

import (
	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
)

// encoded is the result of iter:encode. To a script it is a list of messages, each made only when it is read.
type encoded struct {
	it      *iterator
	encoder *encoder
	first   int // the index in the call of the first point that was encoded
	count   int // of messages
	cluster sink.Cluster
}

func (m *encoded) output(l *lua.LState) *payload.Output {
	switch {
	case m.it.call == nil:
		l.RaiseError("these messages belong to an earlier call: encode the points again")
	case m.encoder.latest != m:
		l.RaiseError("a later iter:encode with the same settings has replaced these messages")
	}
	return &m.encoder.out
}

func (m *encoded) setAside(l *lua.LState, points []payload.Rejection) {
	for _, p := range points {
		m.it.shelve(l, m.first+p.Index, p.Reason)
	}
}

// lastID gives the saf_id to acknowledge once that many leading messages are settled, or nil.
func (m *encoded) lastID(l *lua.LState, settled int) lua.LValue {
	return m.it.lastID(m.first + m.output(l).Done(settled))
}

// at gives nil for what is not the index of a message.
func (m *encoded) at(l *lua.LState, index lua.LNumber) lua.LValue {
	messages := m.output(l).Messages
	if index < 1 || index > lua.LNumber(m.count) || index != lua.LNumber(int(index)) {
		return lua.LNil
	}
	message, topic, key := messages[int(index)-1], lua.LNil, lua.LNil
	if message.Topic != "" {
		topic = lua.LString(message.Topic)
	}
	if message.Key != nil {
		key = lua.LString(message.Key)
	}
	return lua53.NewTable(lua.LString("payload"), lua.LString(message.Payload), lua.LString("topic"), topic, lua.LString("key"), key)
}

func (in *Instance) messagesMetatable() *lua.LTable {
	method := func(f func(*encoded, *lua.LState) int) lua.LGFunction {
		return func(l *lua.LState) int {
			m, ok := unwrap[*encoded](l.Get(1))
			if !ok {
				l.RaiseError("call the messages' methods with a colon, as in messages:lastid(count)")
			}
			return f(m, l)
		}
	}
	methods := in.newTable(map[string]lua.LGFunction{"lastid": method(func(m *encoded, l *lua.LState) int {
		return push(l, m.lastID(l, int(checkInteger(l, 2, "the count of messages", 0, int64(m.count)))))
	})})
	next := in.vm.L.NewFunction(method(func(m *encoded, l *lua.LState) int {
		index := l.OptNumber(2, 0) + 1
		if message := m.at(l, index); message != lua.LNil {
			return push(l, index, message)
		}
		return push(l, lua.LNil)
	}))
	return in.newMetatable("messages", map[string]lua.LGFunction{
		"__len":   method(func(m *encoded, l *lua.LState) int { return push(l, lua.LNumber(m.count)) }),
		"__pairs": func(l *lua.LState) int { return push(l, next, l.Get(1), lua.LNil) },
		"__index": method(func(m *encoded, l *lua.LState) int {
			if index, ok := l.Get(2).(lua.LNumber); ok {
				return push(l, m.at(l, index))
			}
			return push(l, methods.RawGetString(l.ToString(2)))
		}),
		"__newindex": func(l *lua.LState) int {
			l.RaiseError("encoded messages cannot be changed: put those that you want in a list of your own")
			return 0
		},
	})
}
