// Package buffer is the store that hands points to a Lua script.
package buffer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/schema"
	"penstock/pkg/script"
	"penstock/pkg/sink"
	api "penstock/proto/penstock/v1"
)

// Env is what a node gives all its buffers.
type Env struct {
	Receiver *flow.Receiver
	Router   *push.Router
	Shelf    aside.Shelf
	Log      *slog.Logger
}

// Buffer is an actor.
type Buffer struct {
	env   Env
	id    uint64
	logs  logRing
	waits waits

	mu      sync.Mutex
	spec    *kind.Buffer // of the latest Run
	written kind.Buffer  // the same as the model has it, without the host's secrets
	health  *consume.Health
	sink    sink.Sink   // nil unless one is open
	broken  error       // why the latest Run could not start
	desk    *aside.Desk // nil unless it consumes
}

// New makes the buffer with that id.
func New(env Env, id uint64) *Buffer {
	return &Buffer{env: env, id: id, spec: &kind.Buffer{}, health: &consume.Health{}}
}

// Check finds the faults in any object's scripts and sink, which the model cannot see, and names their property.
func Check(spec kind.Spec) (property string, err error) {
	for name, source := range spec.Base().ScriptLibraries {
		if _, err := script.Compile(source); err != nil {
			return "script_libraries." + name, err
		}
	}
	buffer, ok := spec.(*kind.Buffer)
	if !ok {
		return "", nil
	}
	if _, err := script.Compile(buffer.Script); err != nil {
		return "script", err
	}
	return checkSink(buffer.Sink)
}

// Run consumes points until ctx ends.
func (b *Buffer) Run(ctx context.Context, object *model.Object) {
	spec, log := object.Spec.(*kind.Buffer), b.env.Log.With("buffer", object.Path)
	written, _ := schema.Decode(object.Kind, object.Properties) // the model has decoded them before
	health := b.adopt(spec, written.(*kind.Buffer), log)
	for ctx.Err() == nil {
		program, broker, err := b.open(spec, log)
		if err == nil {
			b.consume(ctx, spec, health, broker, func(k *aside.Keeper) consume.Handler { return newHandler(b, object, program, broker, k) })
			b.closeSink(log)
			return
		}
		// A certificate's file may yet appear.
		select {
		case <-ctx.Done():
		case <-time.After(spec.Processing.RetryLatency):
		}
	}
}

// adopt takes new settings, and gives the record of errors that goes with them.
func (b *Buffer) adopt(spec, written *kind.Buffer, log *slog.Logger) *consume.Health {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spec.Processing.SuppressAcks && !spec.Processing.SuppressAcks {
		b.env.Receiver.Detach(b.id)
	}
	if spec.Script != b.spec.Script {
		b.health = &consume.Health{}
	}
	b.spec, b.written, b.broken = spec, *written, nil
	b.health.Failed = func(err error) {
		log.Warn("the buffer failed, and holds its points", "error", err)
		b.logs.add(slog.LevelError, err.Error())
	}
	return b.health
}

func (b *Buffer) open(spec *kind.Buffer, log *slog.Logger) (program *script.Program, broker sink.Sink, err error) {
	if program, err = script.Compile(spec.Script); err == nil && spec.Script == "" {
		err = errors.New("the buffer has no script, so it holds its points")
	}
	if err == nil {
		broker, err = openSink(spec.Sink, log)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sink, b.broken = broker, err
	return program, broker, err
}

func (b *Buffer) closeSink(log *slog.Logger) {
	b.mu.Lock()
	broker := b.sink
	b.sink, b.desk = nil, nil
	b.mu.Unlock()
	if broker == nil {
		return
	}
	if err := broker.Close(); err != nil {
		log.Warn("cannot close the sink", "error", err)
	}
}

func (b *Buffer) consume(ctx context.Context, spec *kind.Buffer, health *consume.Health, broker sink.Sink, newHandler func(*aside.Keeper) consume.Handler) {
	limits, processing := spec.Limits, spec.Processing
	if limits.MinItems == 1 { // the default, which must not override min_size
		limits.MinItems = 0
	}
	consume.Run(ctx, b.env.Receiver, consume.Config{
		Store: b.id, Host: b.env.Router.Self,
		Window:    flow.Window{Points: int64(limits.MaxItems), Size: int64(limits.MaxSize)},
		MinPoints: int64(limits.MinItems), MinSize: int64(limits.MinSize), Latency: limits.Latency,
		CallPoints: max(limits.CallItems, limits.MinItems),
		Parallel:   processing.Parallel, SuppressAcks: processing.SuppressAcks, RetryLatency: processing.RetryLatency,
		NewHandler: func() consume.Handler { return newHandler(b.env.Shelf.Keeper(b.id, spec.MaxSetAside)) },
		Started: func(control consume.Control) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.desk = &aside.Desk{
				Control: control, Keeper: b.env.Shelf.Keeper(b.id, spec.MaxSetAside), Model: b.env.Router.Model, Sink: broker, NewHandler: newHandler,
			}
		},
		Gone: func(source uint64) bool { return b.env.Router.Model.Tree().ByID(source) == nil },
	}, health)
}

// Rest leaves all unacknowledged points to their journals.
func (b *Buffer) Rest() {
	b.env.Receiver.Detach(b.id)
	b.env.Shelf.Sweep(b.env.Router.Model.Tree()) // the last call may have outlasted the buffer
}

// Desk implements aside.Store.
func (b *Buffer) Desk(object *model.Object) (*aside.Desk, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	wanted := *object.Spec.(*kind.Buffer)
	wanted.Common = b.written.Common // a change of which restarts nothing
	switch {
	case !reflect.DeepEqual(wanted, b.written):
		return nil, aside.ErrStarting
	case b.spec.Processing.SuppressAcks:
		return nil, errors.New("suppress_acks is on, so nothing that the script acknowledges counts")
	case b.desk == nil:
		return nil, cmp.Or(b.broken, aside.ErrStarting)
	}
	return b.desk, nil
}

// Status implements actor.Actor.
func (b *Buffer) Status() *api.ObjectStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	report, trouble := b.health.Report(), b.broken
	status := &api.ObjectStatus{
		State: actor.Good, LastError: aside.Brief(report.LastError), ScriptErrorCount: report.Errors,
		LastExecutionTime: timestamp(report.LastSuccess), ScriptErrorTime: timestamp(report.LastFailure),
	}
	if b.sink != nil {
		trouble = b.sink.Trouble()
	}
	switch waiting := b.waits.reason(); {
	case waiting != nil:
		status.State, status.LastError = actor.Bad, aside.Brief(waiting.Error())
	case report.Bad:
		status.State = actor.Bad
	case trouble != nil:
		status.State, status.LastError = actor.Bad, aside.Brief(trouble.Error())
	}
	if report.Skippable {
		status.Warnings = append(status.Warnings, "if one point is the cause, `ctl aside skip` sets it aside and lets the rest flow")
	}
	return status
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// Logs gives the latest lines of the script, oldest first.
func (b *Buffer) Logs() []*api.LogLine { return b.logs.list() }
