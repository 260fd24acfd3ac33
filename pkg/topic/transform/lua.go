package transform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/kind"
	"penstock/pkg/lua53"
	pb "penstock/proto/penstock/v1"
)

// script is a Lua step. One state serves all messages in turn, so that max_memory bounds the step.
type script struct {
	program *lua53.Program
	options lua53.Options

	mu   sync.Mutex
	vm   *lua53.State // nil until the first message, and after it ran out of memory
	main *lua53.Main
}

func newScript(spec kind.LuaStep, library Library) (run func(*message) error, err error) {
	s := &script{options: lua53.Options{Timeout: spec.Timeout, MaxMemory: int64(spec.MaxMemory), Library: library}}
	s.program, err = lua53.Compile("script", spec.Script)
	return s.run, err
}

func (s *script) run(m *message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.vm == nil {
		s.vm = lua53.New(s.options)
		s.main = s.vm.NewMain(s.program)
	}
	result, err := s.call(m)
	if err == nil {
		err = s.collect(result, m)
	}
	if errors.Is(err, lua53.ErrMemory) {
		s.vm.Close()
		s.vm = nil
	}
	return err
}

func (s *script) call(m *message) (_ lua.LValue, err error) {
	fields := lua53.NewTable()
	for _, f := range m.fields {
		var value lua.LValue = lua.LString(f.GetText())
		if f.GetJson() != "" {
			if value, err = s.vm.DecodeJSON([]byte(f.GetJson())); err != nil {
				return nil, fmt.Errorf("%s: %w", f.Name, err)
			}
		}
		s.vm.Set(fields, lua.LString(f.Name), value)
	}
	results, err := s.main.Call(context.Background(), fields, lua.LString(m.topic))
	return append(results, lua.LNil)[0], err
}

// collect adds the fields of a script's table, by name.
func (s *script) collect(result lua.LValue, m *message) (err error) {
	table, ok := result.(*lua.LTable)
	if !ok && result != lua.LNil {
		return fmt.Errorf("the script must return a table of fields, not a %s", result.Type())
	} else if !ok {
		return nil
	}
	var names []string
	for key := range lua53.All(table) {
		name, ok := key.(lua.LString)
		if !ok || !utf8.ValidString(string(name)) {
			return errors.New("the keys of the script's table must be the names of fields")
		}
		names = append(names, string(name))
	}
	slices.Sort(names)
	for i := 0; i < len(names) && err == nil; i++ {
		var f *pb.MessageField
		if f, err = s.field(names[i], lua53.Get(table, lua.LString(names[i]))); err == nil {
			err = cmp.Or(kind.CheckFieldName(f.Name), m.add(f))
		}
	}
	return err
}

func (s *script) field(name string, value lua.LValue) (*pb.MessageField, error) {
	if written, ok := value.(lua.LString); ok {
		return text(name, []byte(written)), nil
	}
	written, err := s.vm.EncodeJSON(value)
	if err != nil {
		return nil, fmt.Errorf("%.64s: %w", name, err)
	}
	return encoded(name, string(written)), nil
}
