// Package actor runs a component's stores and sources as the model says, and
// restarts each when its settings change.
package actor

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"sync"
	"sync/atomic"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	api "penstock/proto/penstock/v1"
)

// The states of an object.
const (
	Good     = "good"
	Bad      = "bad"
	Disabled = "disabled"
	Offline  = "offline"
)

// Actor is a store or a source on its host. It outlasts changes of its settings.
// Run and Rest never overlap.
type Actor interface {
	// Run works until ctx ends, or its work is done.
	Run(ctx context.Context, object *model.Object)
	// Rest lets go of what Run left for the next one, when the object is disabled or gone.
	Rest()
	// Status gives the state and errors, for an object that is enabled.
	Status() *api.ObjectStatus
}

// Reader is an actor that answers reads even while it is disabled. StandBy follows Rest, and lasts until ctx ends.
type Reader interface {
	StandBy(ctx context.Context, object *model.Object)
}

// Troupe is the actors of one component.
type Troupe struct {
	term      context.Context
	component uint64
	cast      func(*model.Object) Actor

	mu      sync.Mutex
	roles   map[uint64]*role
	applied *model.Tree
}

// role is an actor with its latest Run or Rest.
type role struct {
	actor Actor
	part
	stop    context.CancelFunc
	done    chan struct{}
	waiting atomic.Pointer[Waiting]
}

// part is what the model wants of an actor.
type part struct {
	object  *model.Object // with its connection's properties; nil at rest
	held    string        // why it must rest although it is enabled
	standby bool          // it is a disabled archive
}

func partOf(tree *model.Tree, o *model.Object) part {
	if o.Kind == kind.ArchiveKind {
		return part{object: o, standby: !tree.Enabled(o.Path)}
	}
	whole, err := tree.Connected(o)
	if err != nil {
		return part{held: err.Error()}
	} else if connection := o.Connection(); connection != "" && !tree.Enabled(connection) {
		return part{held: "the connection " + connection + " is disabled, so the points wait"}
	}
	return part{object: whole}
}

// NewTroupe makes actors with cast, which gives nil for an object that needs none. The end of term ends every Run.
func NewTroupe(term context.Context, component uint64, cast func(*model.Object) Actor) *Troupe {
	return &Troupe{term: term, component: component, cast: cast, roles: map[uint64]*role{}}
}

// Apply puts a version of the model into effect, without waiting: an actor whose
// settings changed takes on no new work, and starts again once it has stopped.
func (t *Troupe) Apply(tree *model.Tree) {
	t.mu.Lock()
	defer t.mu.Unlock()
	former := t.applied
	if t.applied = tree; former != nil && tree.SameActors(former) { // there may be thousands
		return
	}
	wanted := map[uint64]part{}
	for _, o := range tree.Actors() {
		if o.Kind != kind.ArchiveKind { // which stands by while it is disabled
			o = tree.Performing(o)
		}
		if o == nil || tree.Host(o).ID != t.component {
			continue
		}
		if wanted[o.ID] = partOf(tree, o); t.roles[o.ID] == nil {
			if actor := t.cast(o); actor != nil {
				t.roles[o.ID] = &role{actor: actor, stop: func() {}, done: make(chan struct{})}
				close(t.roles[o.ID].done)
			}
		}
	}
	for id, r := range t.roles {
		if !SameSettings(r.object, wanted[id].object) || r.held != wanted[id].held || r.standby != wanted[id].standby {
			r.restart(t.term, wanted[id])
		}
	}
	maps.DeleteFunc(t.roles, func(id uint64, r *role) bool {
		select {
		case <-r.done:
			return tree.ByID(id) == nil
		default:
			return false
		}
	})
}

// SameSettings reports whether an actor can go on from one version of its object to another. Either may be nil.
func SameSettings(a, b *model.Object) bool {
	if a == nil || b == nil || a == b {
		return a == b
	}
	return a.Path == b.Path && reflect.DeepEqual(ownSettings(a), ownSettings(b))
}

// ownSettings leaves out what all kinds have, so that a script can write its custom properties without being restarted.
// So it does the properties tagged live, which the actor follows in the model.
func ownSettings(o *model.Object) any {
	spec := reflect.New(reflect.TypeOf(o.Spec).Elem()).Elem()
	spec.Set(reflect.ValueOf(o.Spec).Elem())
	for field, value := range spec.Fields() {
		if field.Name == "Common" || field.Tag.Get("live") == "true" {
			value.SetZero()
		}
	}
	return spec.Interface()
}

func (r *role) restart(term context.Context, p part) {
	r.stop()
	ctx, stop := context.WithCancel(term)
	previous, done := r.done, make(chan struct{})
	r.part, r.stop, r.done = p, stop, done
	go func() {
		defer close(done)
		defer r.waiting.Store(nil)
		if <-previous; p.object != nil && !p.standby {
			r.run(ctx, p.object, r.actor.Run)
			return
		}
		r.actor.Rest()
		if reader, ok := r.actor.(Reader); ok && p.standby {
			r.run(ctx, p.object, reader.StandBy)
		} else if p.held != "" {
			r.waiting.Store(&Waiting{r.actor, errors.New(p.held)})
			<-ctx.Done()
		}
	}()
}

// Understudy makes an actor that the troupe does not run, or nil, so that even a disabled object can be tried.
func (t *Troupe) Understudy(o *model.Object) Actor { return t.cast(o) }

// All gives the actors by their objects' ids, those at rest too.
func (t *Troupe) All() map[uint64]Actor {
	t.mu.Lock()
	defer t.mu.Unlock()
	actors := map[uint64]Actor{}
	for id, r := range t.roles {
		actors[id] = r.actor
		if waiting := r.waiting.Load(); waiting != nil {
			actors[id] = waiting
		}
	}
	return actors
}

// Stop ends every Run and waits for them. Only an Apply that changes an actor starts it again.
func (t *Troupe) Stop() {
	t.mu.Lock()
	roles := maps.Clone(t.roles)
	t.mu.Unlock()
	for _, r := range roles {
		r.stop()
	}
	for _, r := range roles {
		<-r.done
	}
}
