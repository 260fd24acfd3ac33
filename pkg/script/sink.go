package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
	"penstock/pkg/sink"
)

// sender is the sink that a script receives. Its callbacks last as long as the instance.
type sender struct {
	in                                 *Instance
	onWrite, onSuccess, onError, onLog *lua.LFunction
}

func (in *Instance) newSink() lua.LValue {
	s := &sender{in: in}
	methods := map[string]lua.LGFunction{"SEND": s.send}
	for name, callback := range map[string]**lua.LFunction{
		"SETWRITECALLBACK":   &s.onWrite,
		"SETSUCCESSCALLBACK": &s.onSuccess,
		"SETERRORCALLBACK":   &s.onError,
		"SETLOGCALLBACK":     &s.onLog,
	} {
		methods[name] = func(l *lua.LState) int {
			checkSender(l)
			*callback = l.OptFunction(2, nil)
			anchor(l, name, l.Get(2))
			return 0
		}
	}
	metatable := in.newMetatable("sink", nil)
	metatable.RawSetString("__index", in.newTable(methods))
	return &lua.LUserData{Value: s, Metatable: metatable}
}

func checkSender(l *lua.LState) {
	if _, ok := unwrap[*sender](l.Get(1)); !ok {
		l.RaiseError("call the sink's methods with a colon, as in sink:SEND(messages)")
	}
}

func (s *sender) send(l *lua.LState) int {
	checkSender(l)
	if s.in.config.Sink == nil {
		l.RaiseError("this buffer has no sink to send to: set its sink.kafka or sink.mqtt")
	}
	if m, ok := unwrap[*encoded](l.Get(2)); ok {
		return s.sendEncoded(l, m)
	}
	list, ok := l.Get(2).(*lua.LTable)
	if !ok {
		if _, ok := s.in.text(l.Get(2)); !ok {
			l.RaiseError("SEND takes a string or a list of messages, not %s", describe(l.Get(2)))
		}
		list = l.CreateTable(1, 0)
		list.Append(l.Get(2))
	}
	// A callback may send too, so the spare memory is taken, not shared.
	messages := s.in.spare
	s.in.spare = nil
	messages, err := s.appendMessages(messages, list)
	if err != nil {
		l.RaiseError("SEND: %s", err)
	}
	acked, err := s.deliver(l, list, messages, func() (acked int, err error) {
		batch := sink.Batch{Messages: messages, Cluster: s.in.cluster}
		s.in.vm.Wait(func(ctx context.Context) { acked, err = s.in.config.Sink.Send(ctx, batch) })
		return acked, err
	})
	clear(messages)
	s.in.spare = messages[:0]
	return pushResult(l, acked, lua.LNil, err)
}

func (s *sender) sendEncoded(l *lua.LState, m *encoded) int {
	lastID := lua.LNil
	acked, err := s.deliver(l, l.Get(2), m.output(l).Messages, func() (int, error) {
		var result sink.Result
		out := m.output(l) // a callback may have encoded again
		s.in.vm.Wait(func(ctx context.Context) {
			result = s.in.config.Sink.SendEncoded(ctx, sink.Batch{Messages: out.Messages, Cluster: m.cluster})
		})
		m.setAside(l, out.PointsOf(result.Rejected))
		lastID = m.lastID(l, result.Settled)
		return result.Settled, result.Err
	})
	if m.count == 0 {
		lastID = m.lastID(l, 0)
	}
	return pushResult(l, acked, lastID, err)
}

func pushResult(l *lua.LState, acked int, lastID lua.LValue, err error) int {
	result := lua53.NewTable(lua.LString("acked"), lua.LNumber(acked), lua.LString("last_id"), lastID)
	if err != nil {
		return push(l, lua.LFalse, lua.LString(err.Error()), result)
	}
	return push(l, lua.LTrue, lua.LNil, result)
}

// deliver sends the messages, if there are any, between their callbacks.
func (s *sender) deliver(l *lua.LState, list lua.LValue, messages []sink.Message, send func() (int, error)) (acked int, err error) {
	if len(messages) == 0 {
		return 0, nil
	}
	callBack(l, s.onWrite, list)
	start := s.in.config.Now()
	acked, err = send()
	if err == nil && acked < len(messages) {
		err = errors.New("the broker did not confirm every message")
	}
	if s.onSuccess == nil && s.onError == nil && s.onLog == nil {
		return acked, err
	}

	perf := newPerf(messages, acked, s.in.config.Now().Sub(start))
	line := fmt.Sprintf("sent %d of %d messages", acked, len(messages))
	if err != nil {
		callBack(l, s.onLog, lua.LString(line+": "+err.Error()), perf)
		callBack(l, s.onError, list, perf, lua.LString(err.Error()))
	} else {
		callBack(l, s.onLog, lua.LString(line), perf)
		callBack(l, s.onSuccess, list, perf)
	}
	return acked, err
}

func callBack(l *lua.LState, callback *lua.LFunction, args ...lua.LValue) {
	if callback != nil {
		l.Push(callback)
		l.Call(push(l, args...), 0)
	}
}

func newPerf(messages []sink.Message, acked int, took time.Duration) *lua.LTable {
	size := 0
	for i := range messages {
		size += len(messages[i].Payload)
	}
	return lua53.NewTable(
		lua.LString("count"), lua.LNumber(len(messages)),
		lua.LString("acked"), lua.LNumber(acked),
		lua.LString("bytes"), lua.LNumber(size),
		lua.LString("duration"), lua.LNumber(toMilliseconds(int64(took))),
	)
}

func (s *sender) appendMessages(messages []sink.Message, list *lua.LTable) ([]sink.Message, error) {
	items, ok := lua53.List(list)
	if !ok {
		return nil, errors.New("the table is not a list; a single message goes in one too, as in {{payload = ...}}")
	}
	messages = slices.Grow(messages, len(items))[:len(items)]
	for i := range messages {
		if err := s.readMessage(&messages[i], items[i]); err != nil {
			return nil, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	return messages, nil
}

func (s *sender) readMessage(m *sink.Message, v lua.LValue) (err error) {
	fields, ok := v.(*lua.LTable)
	if !ok {
		m.Payload, err = s.bytes("it", v)
		return err
	}
	for key, v := range lua53.All(fields) {
		switch name, _ := key.(lua.LString); name {
		case "payload":
			m.Payload, err = s.bytes("the payload", v)
		case "key":
			m.Key, err = s.bytes("the key", v)
		case "topic":
			m.Topic, err = s.text("the topic", v)
		case "headers":
			m.Headers, err = s.headers(v)
		default:
			err = fmt.Errorf("unknown field %s: use payload, topic, key and headers", describe(key))
		}
		if err != nil {
			return err
		}
	}
	if m.Payload == nil {
		return errors.New("it has no payload")
	}
	return nil
}

func (s *sender) headers(v lua.LValue) (headers []sink.Header, err error) {
	table, ok := v.(*lua.LTable)
	if !ok {
		return nil, fmt.Errorf("headers must be a table of names and values, not %s", describe(v))
	}
	for key, v := range lua53.All(table) {
		name, ok := key.(lua.LString)
		if !ok {
			return nil, fmt.Errorf("a header's name must be a string, not %s", describe(key))
		}
		value, err := s.bytes("its value", v)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", describe(key), err)
		}
		headers = append(headers, sink.Header{Key: string(name), Value: value})
	}
	slices.SortFunc(headers, func(a, b sink.Header) int { return cmp.Compare(a.Key, b.Key) })
	return headers, nil
}

func (s *sender) text(what string, v lua.LValue) (string, error) {
	text, ok := s.in.text(v)
	if !ok {
		return "", fmt.Errorf("%s must be a string or a number, not %s", what, describe(v))
	}
	return text, nil
}

// bytes shares the string's memory, which Sink promises not to change. It is
// never nil, which Kafka would take for a tombstone.
func (s *sender) bytes(what string, v lua.LValue) ([]byte, error) {
	text, err := s.text(what, v)
	if text == "" {
		return []byte{}, err
	}
	return unsafe.Slice(unsafe.StringData(text), len(text)), nil
}
