package input

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/sink"
	"penstock/pkg/wake"
	api "penstock/proto/penstock/v1"
)

// Env is what an input needs of its host.
type Env struct {
	Router *push.Router
	Shelf  aside.Shelf
	Log    *slog.Logger
}

// Source is one protocol, with one object's settings. It may also be a Decoder, a Prober and an io.Closer.
type Source interface {
	// Connect connects, calls feed.Connected, and feeds until ctx ends or the connection is lost, which it gives the cause of.
	// It is then called again after a pause, unless it gave nil.
	Connect(ctx context.Context, feed *Feed) error
}

// Prober is a Source that `ctl check` can try. Probe must leave a running input's session alone.
type Prober interface {
	Probe(ctx context.Context) []sink.Finding
}

// Opener makes a Source without connecting, from an object that has its connection's properties and its secrets.
// Each run, replay and probe has a Source of its own.
type Opener func(*model.Object) (Source, error)

// Input is the actor of a Source.
type Input struct {
	// Gaps are shown in the status.
	Gaps Gaps

	env  Env
	id   uint64
	open Opener
	desk aside.Desk
	// replayed is the object as of the latest request for the desk.
	replayed atomic.Pointer[model.Object]
	// live has the names that had a point since they were last marked bad. It is the feed's goroutine's.
	live map[string]bool

	// unkept has the points that were received, and neither written nor set aside.
	unkept Gaps

	mu       sync.Mutex
	counts   *api.InputStatus
	lastTime time.Time
	// down is why there is no connection, and held why nothing is being written.
	down, held, lastError string
	warnings              map[string]string
}

// New makes the actor of the object with that id.
func New(env Env, id uint64, open Opener) *Input {
	in := &Input{env: env, id: id, open: open, live: map[string]bool{}, counts: &api.InputStatus{}, warnings: map[string]string{}}
	in.desk.Retake = in.retake
	return in
}

// Run implements actor.Actor: it connects again and again, until ctx ends.
func (in *Input) Run(ctx context.Context, object *model.Object) {
	pauses := newPauses(10 * time.Second)
	source, err := in.open(object)
	for ; err != nil; source, err = in.open(object) {
		if in.fail(&in.down, err); !pause(ctx, pauses) {
			return
		}
	}
	defer release(source)
	decoder, _ := source.(Decoder)
	feed := in.Open(ctx, object, decoder)
	defer feed.Close()
	for {
		began := time.Now()
		err := source.Connect(ctx, feed)
		if err == nil || ctx.Err() != nil {
			return
		}
		// One that fails as soon as it is made goes on backing off.
		if in.Status().Input.Connected && time.Since(began) > pauses.MaxInterval {
			pauses.Reset()
		}
		if feed.Lost(err); feed.Sync(ctx) != nil || !pause(ctx, pauses) {
			return
		}
	}
}

func release(source Source) {
	if closer, ok := source.(io.Closer); ok {
		_ = closer.Close() // nothing depends on it any more
	}
}

func newPauses(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: longest}
}

// pause reports whether it ended before ctx did.
func pause(ctx context.Context, pauses backoff.BackOff) bool {
	return wake.After(ctx, pauses.NextBackOff())
}

// Rest implements actor.Actor.
func (in *Input) Rest() {}

// Probe implements `ctl check`, for an object that has its connection's properties and its secrets.
func (in *Input) Probe(ctx context.Context, object *model.Object) []sink.Finding {
	source, err := in.open(object)
	if err != nil {
		return []sink.Finding{{Subject: object.Path, Err: err}}
	}
	defer release(source)
	if prober, ok := source.(Prober); ok {
		return prober.Probe(ctx)
	}
	return []sink.Finding{{Subject: object.Path, Err: errors.New("it has no connection to try")}}
}

// fail sets or clears a trouble, and logs each new one.
func (in *Input) fail(trouble *string, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if err == nil {
		*trouble = ""
	} else if text := aside.Brief(grpcstatus.Convert(err).Message()); text != *trouble {
		*trouble, in.lastError = text, text
		in.log().Warn("an input is held up", "error", text)
	}
}

func (in *Input) log() *slog.Logger { return in.env.Log.With("source", in.path()) }

func (in *Input) path() string {
	if o := in.env.Router.Model.Tree().ByID(in.id); o != nil {
		return o.Path
	}
	return ""
}

// Status implements actor.Actor.
func (in *Input) Status() *api.ObjectStatus {
	in.mu.Lock()
	defer in.mu.Unlock()
	status := &api.ObjectStatus{State: actor.Good, LastError: cmp.Or(in.down, in.held, in.lastError), Input: proto.CloneOf(in.counts)}
	if in.down != "" || in.held != "" {
		status.State = actor.Bad
	}
	if !in.lastTime.IsZero() {
		status.LastExecutionTime = timestamppb.New(in.lastTime)
	}
	for _, subject := range slices.Sorted(maps.Keys(in.warnings)) {
		status.Warnings = append(status.Warnings, in.warnings[subject])
	}
	status.Warnings = slices.Concat(status.Warnings, in.Gaps.Warnings(), in.unkept.Warnings())
	return status
}
