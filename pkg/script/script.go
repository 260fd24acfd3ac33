// Package script runs buffer scripts. It gives them the iterator, iter.state,
// the sink and syslib, on the language of package lua53. docs/lua.md is the
// manual for those who write them.
package script

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"time"

	lua "github.com/yuin/gopher-lua"

	"penstock/pkg/lua53"
	"penstock/pkg/model"
	"penstock/pkg/payload"
	"penstock/pkg/sink"
)

// Program is a compiled script. Instances may share it.
type Program struct{ code *lua53.Program }

// Compile checks and compiles a script. Errors read "script:LINE: ...".
func Compile(source string) (*Program, error) {
	code, err := lua53.Compile("script", source)
	if err != nil {
		return nil, err
	}
	return &Program{code}, nil
}

// Config is what an instance needs.
type Config struct {
	Self      *model.Object // the buffer
	Host      Host
	Sink      Sink // nil makes sink:SEND an error
	Timeout   time.Duration
	MaxMemory int64

	Now    func() time.Time // nil means time.Now
	Random io.Reader        // for syslib.uuid; nil means crypto/rand
}

// Instance is a running script, for one goroutine at a time.
type Instance struct {
	config Config
	vm     *lua53.State
	main   *lua53.Main

	iterators, objects, sections, messages *lua.LTable // metatables
	sink                                   lua.LValue
	codes                                  typeCodes

	buffer     object
	generation uint64 // rises whenever the model may have changed
	properties propertyCache
	scratch    []byte         // for encoding iter.state
	spare      []sink.Message // memory for the next SEND
	slept      time.Duration  // in this call
	reached    int            // in this call

	encoders map[string]*encoder // by their settings
	limits   payload.Limits
	// cluster has issued the schema ids of this call, which hold nowhere else, even in messages that the script has copied.
	cluster sink.Cluster
}

// Start makes an instance. No Lua runs before the first Call.
func (p *Program) Start(config Config) *Instance {
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Random == nil {
		config.Random = rand.Reader
	}
	in := &Instance{config: config, codes: newTypeCodes(), buffer: object{Object: config.Self}, encoders: map[string]*encoder{}}
	in.vm = lua53.New(lua53.Options{
		Timeout:   config.Timeout,
		MaxMemory: config.MaxMemory,
		Print:     func(line string) { config.Host.Log(slog.LevelInfo, line) },
		Library:   config.Host.Library,
	})
	in.main = in.vm.NewMain(p.code)
	in.iterators = in.iteratorMetatable()
	in.objects = in.objectMetatable()
	in.sections = in.sectionMetatable()
	in.messages = in.messagesMetatable()
	in.sink = in.newSink()
	in.openSyslib()
	return in
}

// Call runs the script once.
func (in *Instance) Call(ctx context.Context, c *Call) error {
	it, err := in.newIterator(c)
	if err != nil {
		return err
	}
	defer it.expire()
	if it.points.Len() == 0 {
		in.shrink()
	}
	in.generation++
	in.slept, in.reached, in.cluster = 0, 0, sink.AnyCluster

	iter := &lua.LUserData{Value: it, Metatable: in.iterators}
	if _, err := in.main.Call(ctx, iter, in.sink); err != nil {
		return err
	}
	if err := it.finish(); err != nil {
		return fmt.Errorf("script: %w", err)
	}
	return nil
}

// shrink drops the memory that busy calls pass on to each other.
func (in *Instance) shrink() {
	in.vm.Shrink()
	in.scratch, in.spare = nil, nil
	for _, e := range in.encoders {
		e.out = payload.Output{}
	}
}

// Reached is how many points the latest loop has yielded, in the present or the last call.
func (in *Instance) Reached() int { return in.reached }

// Close releases the instance.
func (in *Instance) Close() { in.vm.Close() }

// wait makes a call that may block, with the timeout clock stopped, and raises its error in the script.
func (in *Instance) wait(l *lua.LState, f func(context.Context) error) {
	var err error
	in.vm.Wait(func(ctx context.Context) { err = f(ctx) })
	check(l, err)
}

// ask is wait for a call that the host mostly answers from memory.
func (in *Instance) ask(l *lua.LState, f func(context.Context) error) {
	var err error
	in.vm.Ask(func(ctx context.Context) { err = f(ctx) })
	check(l, err)
}
