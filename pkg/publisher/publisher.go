// Package publisher is the store that sends points to a broker in a known format, with no script.
package publisher

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/store"
	"penstock/pkg/wake"
	api "penstock/proto/penstock/v1"
)

// Publisher is an actor.
type Publisher struct {
	*store.Post
	// These outlast an edit.
	held   lastValues
	agenda *agenda

	mu sync.Mutex
	// idle says why a publisher that is enabled sends nothing, and idleState is its state meanwhile.
	idle, idleState string
	unwatched       map[string]error // by tag
	// silentTrigger is the trigger tag, until it has a value.
	silentTrigger string
}

// run is one Run.
type run struct {
	*Publisher
	spec *kind.Publisher
	log  *slog.Logger
}

// New makes the publisher with that id.
func New(env store.Env, id uint64) *Publisher {
	return &Publisher{Post: store.NewPost(env, id), held: lastValues{}, agenda: newAgenda(), unwatched: map[string]error{}}
}

// Run publishes until ctx ends.
func (p *Publisher) Run(ctx context.Context, object *model.Object) {
	r := &run{p, object.Spec.(*kind.Publisher), p.Log.With("publisher", object.Path)}
	p.Adopt(object, false, func(err error) { r.log.Warn("the publisher failed", "error", err) })
	if !r.spec.BadQuality.Holds() {
		clear(p.held) // it would miss the points meanwhile
	}
	switch {
	case r.spec.Simulate:
		r.pause(ctx, "simulate is on", actor.Good)
	case r.spec.EnableTag != "":
		r.followEnableTag(ctx)
	default:
		r.publish(ctx)
	}
}

func (r *run) followEnableTag(ctx context.Context) {
	tag, off := r.spec.EnableTag, actor.Disabled
	if r.spec.GoodQualityWhenDisabled {
		off = actor.Good
	}
	// Nothing is discarded for want of a value.
	r.setIdle("the enable_tag "+tag+noValue, off)
	stop, known, on := func() {}, false, false
	for reading := range r.watch(ctx, tag) {
		if known && on == reading.isSet() {
			continue
		}
		stop()
		if known, on = true, reading.isSet(); on {
			stop = start(ctx, r.publish)
		} else {
			stop = start(ctx, func(ctx context.Context) { r.pause(ctx, "the enable_tag "+tag+" is off", off) })
		}
	}
	stop()
}

// start runs work beside its caller. The function that it gives ends the work and waits for it.
func start(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// pause does with the points what disabled_saf_mode says, until ctx ends.
func (r *run) pause(ctx context.Context, reason, state string) {
	if r.setIdle(reason, state); r.spec.DisabledSafMode == kind.Discard {
		r.Receiver.Meter(r.ID, false)
		r.Consume(ctx, store.Work{Limits: r.spec.Limits, NewHandler: func(*aside.Keeper) consume.Handler { return filterAll{} }})
		r.Receiver.Detach(r.ID)
	}
}

type filterAll struct{}

func (filterAll) Handle(_ context.Context, d *flow.Delivery) (flow.Outcome, error) {
	return flow.Outcome{Count: d.Points.Len(), Filtered: d.Points.Len()}, nil
}

func (filterAll) Close() {}

func (r *run) publish(ctx context.Context) {
	r.setIdle("", "")
	if r.spec.Schedule != nil {
		defer start(ctx, r.keepTime)()
	}
	var out *outlet
	open := func() (_ store.Connection, err error) {
		out, err = r.open()
		return out, err
	}
	retry := r.spec.Processing.RetryLatency
	r.Serve(ctx, retry, open, func() {
		for err := r.session(ctx, out); ctx.Err() == nil; err = r.session(ctx, out) {
			if r.SetBroken(err); !wake.After(ctx, retry) {
				return
			}
		}
	})
}

// session consumes points until ctx ends, or until a transaction fails and so leaves in doubt what was published.
func (r *run) session(ctx context.Context, out *outlet) (doubt error) {
	if err := out.resume(ctx, r.Receiver, r.ID); err != nil {
		return err
	}
	r.SetBroken(nil)
	// The loop takes a cause for a reason to hurry, so the doubt is none.
	ctx, end := context.WithCancel(ctx)
	defer end()
	s := &session{run: r, outlet: out, doubted: func(err error) { doubt = err; end() }}
	work := store.Work{
		Config: consume.Config{NewestFirst: r.spec.Order == kind.NewestFirst, SuppressAcks: s.acksItself(), RetryLatency: r.spec.Processing.RetryLatency},
		Limits: r.spec.Limits, MaxSetAside: r.spec.MaxSetAside, NewHandler: s.newHandler,
	}
	if r.spec.ExactlyOnce && r.spec.Batched { // whose few messages take less time than their commit
		work.Limits.CallItems *= 2
	}
	var serving sync.WaitGroup
	if r.spec.Schedule != nil {
		work.Limits.MinItems, work.Limits.MinSize = 0, 0
		work.Started = func(control consume.Control) { serving.Go(func() { s.serveAgenda(ctx, control) }) }
	}
	r.Receiver.Meter(r.ID, r.spec.Schedule != nil)
	r.Consume(ctx, work)
	serving.Wait()
	r.Receiver.Detach(r.ID)
	return doubt
}

func (p *Publisher) setIdle(reason, state string) {
	p.SetBroken(nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle, p.idleState = reason, state
}

// Desk implements aside.Store.
func (p *Publisher) Desk(object *model.Object) (*aside.Desk, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if spec := object.Spec.(*kind.Publisher); p.idle != "" && (spec.Simulate || spec.EnableTag != "") {
		return nil, errors.New(p.idle)
	} else if p.idle != "" {
		return nil, aside.ErrStarting
	}
	return p.Post.Desk(object)
}

// Status implements actor.Actor.
func (p *Publisher) Status() *api.ObjectStatus {
	status := p.Post.Status()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != "" {
		status.State, status.Warnings = p.idleState, append(status.Warnings, p.idle+", so nothing is published")
	}
	if p.silentTrigger != "" {
		status.Warnings = append(status.Warnings, "the trigger_tag "+p.silentTrigger+noValue+", so the points wait")
	}
	for tag, err := range p.unwatched {
		status.Warnings = append(status.Warnings, aside.Brief(fmt.Sprintf("it is not following %s: %v", tag, err)))
	}
	return status
}
