// Package buffer is the store that hands points to a Lua script.
package buffer

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/script"
	"penstock/pkg/store"
	api "penstock/proto/penstock/v1"
)

// Buffer is an actor.
type Buffer struct {
	*store.Post
	logs  logRing
	waits waits
	spec  *kind.Buffer // of the latest Run

	recent sample
	trying sync.Mutex // held for a trial run
}

// New makes the buffer with that id.
func New(env store.Env, id uint64) *Buffer {
	return &Buffer{Post: store.NewPost(env, id), spec: &kind.Buffer{}}
}

// Check finds the faults in any object's scripts, which the model cannot see, and names their property.
func Check(spec kind.Spec) (property string, err error) {
	for name, source := range spec.Base().ScriptLibraries {
		if _, err := script.Compile(source); err != nil {
			return "script_libraries." + name, err
		}
	}
	if buffer, ok := spec.(*kind.Buffer); ok {
		if _, err := script.Compile(buffer.Script); err != nil {
			return "script", err
		}
	}
	return "", nil
}

// Run consumes points until ctx ends.
func (b *Buffer) Run(ctx context.Context, object *model.Object) {
	spec, log := object.Spec.(*kind.Buffer), b.Log.With("buffer", object.Path)
	if b.spec.Processing.SuppressAcks && !spec.Processing.SuppressAcks {
		b.Receiver.Detach(b.ID)
	}
	b.Adopt(object, spec.Script != b.spec.Script, func(err error) {
		log.Warn("the buffer failed, and holds its points", "error", err)
		b.logs.add(slog.LevelError, err.Error())
	})
	b.spec = spec

	var program *script.Program
	var outlet *store.Outlet
	open := func() (_ store.Connection, err error) {
		if program, err = script.Compile(spec.Script); err == nil && spec.Script == "" {
			err = errors.New("the buffer has no script, so it holds its points")
		}
		if err != nil || !spec.Sink.HasBroker() {
			return nil, err
		}
		outlet, err = store.OpenOutlet(spec.Sink, b.Router, b.ID, log)
		return outlet, err
	}
	processing := spec.Processing
	b.Serve(ctx, processing.RetryLatency, open, func() {
		work := store.Work{
			Config: consume.Config{
				Parallel: processing.Parallel, SuppressAcks: processing.SuppressAcks, RetryLatency: processing.RetryLatency, Crowd: b.Scripts,
			},
			Limits: spec.Limits, MaxSetAside: spec.MaxSetAside,
			NewHandler: func(k *aside.Keeper) consume.Handler { return newHandler(b, object, program, outlet, k) },
		}
		if outlet != nil {
			work.Sink, work.Check = outlet, newHandler(b, object, nil, nil, nil).checkShelved
		}
		b.Consume(ctx, work)
	})
}

// Desk implements aside.Store.
func (b *Buffer) Desk(object *model.Object) (*aside.Desk, error) {
	if object.Spec.(*kind.Buffer).Processing.SuppressAcks {
		return nil, errors.New("suppress_acks is on, so nothing that the script acknowledges counts")
	}
	return b.Post.Desk(object)
}

// Status implements actor.Actor.
func (b *Buffer) Status() *api.ObjectStatus {
	status := b.Post.Status()
	if waiting := b.waits.reason(); waiting != nil {
		status.State, status.LastError = actor.Bad, aside.Brief(waiting.Error())
	}
	return status
}

// Logs gives the latest lines of the script, oldest first.
func (b *Buffer) Logs() []*api.LogLine { return b.logs.list() }
