// Package store is what buffers, publishers and archives share on their host: the sink, the
// record of errors, and the desk for what they set aside.
package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/schema"
	"penstock/pkg/sink"
	"penstock/pkg/timing"
	"penstock/pkg/wake"
)

// Env is what a node gives all its stores.
type Env struct {
	Receiver *flow.Receiver
	Router   *push.Router
	Shelf    aside.Shelf
	Log      *slog.Logger
	// Scripts is the crowd of all buffers' calls.
	Scripts *consume.Crowd
}

// Connection is an open sink.
type Connection interface {
	Trouble() error
	Close() error
}

// Post is one store on its host, across its Runs. An actor embeds it.
type Post struct {
	Env
	ID uint64

	calls      timing.Histogram
	sinkErrors atomic.Uint64

	mu         sync.Mutex
	written    *model.Object // of the latest Run, without the host's secrets
	health     *consume.Health
	connection Connection  // nil unless one is open
	broken     error       // why it cannot work, outside the handler's calls
	desk       *aside.Desk // nil unless it consumes
}

// NewPost makes the post of the store with that id.
func NewPost(env Env, id uint64) *Post { return &Post{Env: env, ID: id, health: &consume.Health{}} }

// Adopt begins a Run, which tells failed of each new error. With afresh, it forgets the earlier ones.
func (p *Post) Adopt(object *model.Object, afresh bool, failed func(error)) {
	written := *object
	written.Spec, _ = schema.Decode(object.Kind, object.Properties) // the model has decoded them before
	p.mu.Lock()
	defer p.mu.Unlock()
	if afresh {
		p.health = &consume.Health{}
	}
	p.written, p.broken, p.health.Failed = &written, nil, failed
}

// Serve runs work on what open gives, which may be nil, and closes that. It tries
// again until open succeeds, since a certificate's file may yet appear.
func (p *Post) Serve(ctx context.Context, retry time.Duration, open func() (Connection, error), work func()) {
	connection, err := open()
	for ; err != nil; connection, err = open() {
		if p.SetBroken(err); !wake.After(ctx, retry) {
			return
		}
	}
	p.SetBroken(nil)
	p.connect(connection)
	work()
	if p.connect(nil); connection == nil {
		return
	}
	if err := connection.Close(); err != nil {
		p.Log.Warn("cannot close the sink", "store", p.written.Path, "error", err)
	}
}

func (p *Post) connect(connection Connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connection = connection
}

// SetBroken says why the store cannot work, or with nil that it can.
func (p *Post) SetBroken(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && (p.broken == nil || p.broken.Error() != err.Error()) {
		p.health.Failed(err)
	}
	p.broken = err
}

// Work is what Consume needs to know of a store.
type Work struct {
	// Config needs only what the other fields do not say.
	consume.Config
	Limits      kind.Limits
	MaxSetAside int
	// Sink takes the replayed messages that pass Check. Either may be nil.
	Sink       sink.Sink
	Check      aside.Check
	NewHandler func(*aside.Keeper) consume.Handler
}

// Consume hands points to the store's handlers until ctx ends.
func (p *Post) Consume(ctx context.Context, w Work) {
	c, limits, live := w.Config, w.Limits, p.Router.Model
	if limits.MinItems == 1 { // the default, which must not override min_size
		limits.MinItems = 0
	}
	c.Store, c.Host, c.Window = p.ID, p.Router.Self, flow.Window{Points: int64(limits.MaxItems), Size: int64(limits.MaxSize)}
	c.MinPoints, c.MinSize, c.Latency = int64(limits.MinItems), int64(limits.MinSize), limits.Latency
	c.CallPoints = max(limits.CallItems, limits.MinItems)
	c.NewHandler = func() consume.Handler { return timed{w.NewHandler(p.Shelf.Keeper(p.ID, w.MaxSetAside)), &p.calls} }
	c.Gone = func(source uint64) bool { return live.Tree().ByID(source) == nil }
	c.Started = func(control consume.Control) {
		p.setDesk(&aside.Desk{Control: control, Keeper: p.Shelf.Keeper(p.ID, w.MaxSetAside), Model: live, Sink: w.Sink, Check: w.Check, NewHandler: w.NewHandler})
		if w.Started != nil {
			w.Started(control)
		}
	}
	consume.Run(ctx, p.Receiver, c, p.health)
	p.setDesk(nil)
}

type timed struct {
	consume.Handler
	calls *timing.Histogram
}

func (t timed) Handle(ctx context.Context, d *flow.Delivery) (flow.Outcome, error) {
	defer t.calls.Since(time.Now())
	return t.Handler.Handle(ctx, d)
}

// FromSink counts a sink's error, if it is one, and gives it back.
func (p *Post) FromSink(err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		p.sinkErrors.Add(1)
	}
	return err
}

func (p *Post) setDesk(desk *aside.Desk) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.desk = desk
}

// Rest leaves all unacknowledged points to their journals.
func (p *Post) Rest() {
	p.Receiver.Detach(p.ID)
	p.Shelf.Sweep(p.Router.Model.Tree()) // the last call may have outlasted the store
}

// Runs reports whether the latest Run has the settings of an object, which has its connection's properties.
func (p *Post) Runs(object *model.Object) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return actor.SameSettings(object, p.written)
}

// Desk implements aside.Store.
func (p *Post) Desk(object *model.Object) (*aside.Desk, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case !actor.SameSettings(object, p.written):
		return nil, aside.ErrStarting
	case p.desk == nil:
		return nil, cmp.Or(p.broken, aside.ErrStarting)
	}
	return p.desk, nil
}
