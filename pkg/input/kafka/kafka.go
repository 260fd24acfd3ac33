// Package kafka is the input that reads a Kafka topic, and produces to it what
// is written to its items. docs/kafka-input.md is its manual.
package kafka

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/input"
	"penstock/pkg/model"
	"penstock/pkg/store"
	"penstock/pkg/wake"
	api "penstock/proto/penstock/v1"
)

const (
	// retryDelay spaces the tries after a fault that someone must mend.
	retryDelay = time.Second
	// drainPatience is how long a rebalance or a stop waits for what was read to be synced.
	drainPatience = 3 * time.Second
)

// Input is an actor: an input for the topic's records, and a store for the writes.
type Input struct {
	*input.Input
	post   *store.Post
	gauges gauges

	mu sync.Mutex
	// desk joins the input's with postDesk.
	desk, postDesk *aside.Desk
}

// New makes the input with that id. State is the node's.
func New(env store.Env, id uint64, state *bbolt.DB) *Input {
	in := &Input{post: store.NewPost(env, id)}
	in.Input = input.New(input.Env{Router: env.Router, Shelf: env.Shelf, Log: env.Log}, id, func(o *model.Object) (input.Source, error) {
		return open(o, env.Router, state, &in.gauges)
	})
	return in
}

// Run reads and produces until ctx ends.
func (in *Input) Run(ctx context.Context, object *model.Object) {
	var reading sync.WaitGroup
	defer reading.Wait()
	if !specOf(object).WriteOnly {
		reading.Go(func() { in.read(ctx, object) })
	}
	produce(ctx, in.post, object)
}

// read rests while the input is being removed, when only its writes go on draining.
func (in *Input) read(ctx context.Context, object *model.Object) {
	for in.awaitRemoving(ctx, false) {
		run, stop := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			defer stop()
			in.awaitRemoving(run, true)
		})
		in.Input.Run(run, object)
		stop()
		watching.Wait()
		wake.After(ctx, retryDelay)
	}
}

// awaitRemoving reports whether the input came to be, or not to be, in removal before ctx ended.
func (in *Input) awaitRemoving(ctx context.Context, want bool) bool {
	live := in.post.Router.Model
	for tree := live.Tree(); ctx.Err() == nil; tree, _ = live.Await(ctx, tree.Version()+1) {
		if o := tree.ByID(in.post.ID); (o == nil || o.Removing) == want {
			return true
		}
	}
	return false
}

// Rest leaves the writes that are not produced to their journals.
func (in *Input) Rest() { in.post.Rest() }

// Desk implements aside.Store, for records and writes alike.
func (in *Input) Desk(object *model.Object) (*aside.Desk, error) {
	records, err := in.Input.Desk(object)
	if err != nil {
		return nil, err
	}
	writes, err := in.post.Desk(object)
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.postDesk != writes {
		in.postDesk, in.desk = writes, &aside.Desk{
			Control: writes.Control, Keeper: writes.Keeper, Model: writes.Model, Sink: writes.Sink, NewHandler: writes.NewHandler, Retake: records.Retake,
		}
	}
	return in.desk, nil
}

// Status implements actor.Actor.
func (in *Input) Status() *api.ObjectStatus {
	status, writes := in.Input.Status(), in.post.Status()
	var stalled error
	if status.Input.Kafka, stalled = in.gauges.report(); !status.Input.Connected {
		status.Input.Kafka.Lag = nil
	}
	switch {
	case status.State == actor.Bad:
	case stalled != nil:
		status.State, status.LastError = actor.Bad, aside.Brief(stalled.Error())
	case writes.State == actor.Bad:
		status.State, status.LastError = actor.Bad, writes.LastError
	}
	status.LastError = cmp.Or(status.LastError, writes.LastError)
	return status
}
