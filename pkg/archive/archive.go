package archive

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/store"
	"penstock/pkg/wake"
	api "penstock/proto/penstock/v1"
)

const (
	// retryDelay spaces the tries after a failed write, and openDelay those to open the back end.
	retryDelay = time.Second
	openDelay  = 250 * time.Millisecond
)

// Open gives the back end of an archive as its object describes it.
type Open func(context.Context, *model.Object) (Backend, error)

// Archive is an actor.
type Archive struct {
	*store.Post
	open Open
	now  func() time.Time

	mu      sync.Mutex
	session *session      // nil unless the back end is open
	opened  chan struct{} // closed and replaced when it opens
}

// session is one opening of the back end.
type session struct {
	Backend
	retention time.Duration
	// over ends the reads in progress, for which the back end stays open.
	over    context.Context
	readers sync.WaitGroup
}

// New makes the archive with that id.
func New(env store.Env, id uint64, open Open, now func() time.Time) *Archive {
	return &Archive{Post: store.NewPost(env, id), open: open, now: now, opened: make(chan struct{})}
}

// Run stores points until ctx ends.
func (a *Archive) Run(ctx context.Context, object *model.Object) {
	a.Adopt(object, false, func(err error) {
		if ctx.Err() == nil {
			a.Log.Warn("the archive failed, and its points wait", "archive", object.Path, "error", err)
		}
	})
	for ctx.Err() == nil {
		var backend Backend
		open := func() (_ store.Connection, err error) {
			backend, err = a.open(ctx, object)
			return backend, err
		}
		a.Serve(ctx, openDelay, open, func() { a.work(ctx, backend, object.Spec.(*kind.Archive)) })
	}
}

// work ends with ctx, or once the back end must be opened again.
func (a *Archive) work(ctx context.Context, backend Backend, spec *kind.Archive) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &session{Backend: backend, retention: spec.Retention, over: ctx}
	if s.retention > 0 {
		s.readers.Go(func() { a.expire(s) })
	}
	a.begin(s)
	a.Consume(ctx, store.Work{
		Config: consume.Config{RetryLatency: retryDelay}, Limits: spec.Limits,
		NewHandler: func(*aside.Keeper) consume.Handler { return &handler{backend: backend, reopen: stop} },
	})
	a.begin(nil)
	s.readers.Wait()
}

func (a *Archive) begin(s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.session = s
	close(a.opened)
	a.opened = make(chan struct{})
}

// oldest is the time before which points count as deleted.
func (a *Archive) oldest(s *session) int64 {
	if s.retention == 0 {
		return math.MinInt64
	}
	return a.now().Add(-s.retention).UnixNano()
}

// expire waits first, so that a slip in the retention, or in the clock at a start, can be put right.
func (a *Archive) expire(s *session) {
	for wake.After(s.over, kind.ExpiryDelay) {
		if err := s.Expire(s.over, a.oldest(s)); err != nil && s.over.Err() == nil {
			a.Log.Warn("cannot delete the archive's expired points", "archive", a.ID, "error", err)
		}
	}
}

// ErrClosed is wrapped by the error of a read that may succeed later.
var ErrClosed = errors.New("the archive is not open")

// use gives the open back end, for a read that must end with readers.Done. It waits out a start or a change of leader.
func (a *Archive) use(ctx context.Context) (*session, error) {
	const patience = 5 * time.Second
	for deadline := time.After(patience); ; {
		a.mu.Lock()
		s, opened := a.session, a.opened
		if s != nil && s.over.Err() == nil {
			s.readers.Add(1)
			a.mu.Unlock()
			return s, nil
		}
		a.mu.Unlock()
		select {
		case <-opened:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-deadline:
			return nil, model.Refuse(ErrClosed, "the archive is not open: %s", cmp.Or(a.Status().LastError, "it is starting"))
		}
	}
}

// Status implements actor.Actor. A back end may have Warnings.
func (a *Archive) Status() *api.ObjectStatus {
	status := a.Post.Status()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.session != nil {
		if backend, ok := a.session.Backend.(interface{ Warnings() []string }); ok {
			status.Warnings = append(status.Warnings, backend.Warnings()...)
		}
	}
	return status
}
