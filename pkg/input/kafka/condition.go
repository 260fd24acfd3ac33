package kafka

import (
	"context"
	"log/slog"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/input"
	"penstock/pkg/lua53"
	"penstock/pkg/script"
	"penstock/pkg/vqt"
)

const (
	conditionTimeout = time.Second
	conditionMemory  = 64 << 20
	// conditionLocals shares the source's first line, so that errors name the user's lines.
	conditionLocals = "local value, text, key, count, partition, offset, time, headers = ...; "
)

// condition is Lua that says whether a record closes its collection.
type condition struct {
	vm   *lua53.State
	main *lua.LFunction
}

// compileCondition takes an expression or a chunk.
func compileCondition(source string) (*lua53.Program, error) {
	if program, err := lua53.Compile("condition", conditionLocals+"return "+source); err == nil {
		return program, nil
	}
	return lua53.Compile("condition", conditionLocals+source)
}

func newCondition(source string, log *slog.Logger) (*condition, error) {
	program, err := compileCondition(source)
	if err != nil {
		return nil, err
	}
	vm := lua53.New(lua53.Options{
		Timeout: conditionTimeout, MaxMemory: conditionMemory,
		Print: func(line string) { log.Info("the condition printed", "line", line) },
	})
	return &condition{vm, vm.Load(program)}, nil
}

func (c *condition) close() { c.vm.Close() }

// test takes a record, its text and its points, and how many records its collection has with it.
func (c *condition) test(ctx context.Context, m *input.Message, text []byte, points *vqt.Batch, count int) (bool, error) {
	key, headers := lua.LNil, c.vm.L.NewTable()
	if m.Key != nil {
		key = lua.LString(m.Key)
	}
	for _, h := range m.Headers {
		c.vm.Set(headers, lua.LString(h.Key), lua.LString(h.Value))
	}
	results, err := c.vm.Call(ctx, c.main, c.value(text, points), lua.LString(text), key, c.vm.Int(int64(count)),
		c.vm.Int(int64(m.Partition)), c.vm.Int(m.Offset), c.vm.Int(m.Time/int64(time.Millisecond)), headers)
	return err == nil && len(results) > 0 && lua.LVAsBool(results[0]), err
}

// value is a table for a JSON object, and otherwise the value of the record's only point.
func (c *condition) value(text []byte, points *vqt.Batch) lua.LValue {
	only := points.Len() == 1
	if isObject(text) && (!only || points.Value(0).Data != string(text)) {
		if table, err := c.vm.DecodeJSON(text); err == nil {
			return table
		}
	}
	if only {
		return script.ToLua(c.vm, points.Value(0))
	}
	return lua.LNil
}
