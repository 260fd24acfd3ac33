package archive

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/aside"
	"penstock/pkg/consume"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/store"
	"penstock/pkg/vqt"
	"penstock/pkg/wake"
	api "penstock/proto/penstock/v1"
)

const (
	// retryDelay spaces the tries after a failed write, and those to open a database. A folder is tried each openDelay.
	retryDelay = time.Second
	openDelay  = 250 * time.Millisecond
	// patience is how long a read waits for the back end to open.
	patience = 5 * time.Second
)

// Open gives the back end of an archive as its object describes it.
type Open func(context.Context, *model.Object) (Backend, error)

// Turns keeps a node's archives from sharing a folder: one that an undo brings back may start before the removed one has stopped.
type Turns struct{ locks sync.Map }

func (t *Turns) take(folder uint64) (leave func()) {
	stored, _ := t.locks.LoadOrStore(folder, &sync.Mutex{})
	lock := stored.(*sync.Mutex)
	lock.Lock()
	return lock.Unlock
}

// Archive is an actor.
type Archive struct {
	*store.Post
	open  Open
	turns *Turns
	now   func() time.Time
	// asked is signalled by a read that finds the back end closed.
	asked chan struct{}

	mu      sync.Mutex
	session *session      // nil unless the back end is open
	opened  chan struct{} // closed and replaced when it opens
	// The tries to open it that failed, and when the last did.
	failures uint64
	failedAt time.Time
}

// session is one opening of the back end.
type session struct {
	Backend
	retention time.Duration
	// over ends the reads in progress, for which the back end stays open.
	over    context.Context
	end     context.CancelFunc
	readers sync.WaitGroup
}

// New makes the archive with that id.
func New(env store.Env, id uint64, open Open, turns *Turns, now func() time.Time) *Archive {
	return &Archive{Post: store.NewPost(env, id), open: open, turns: turns, now: now, asked: make(chan struct{}, 1), opened: make(chan struct{})}
}

// Run stores points until ctx ends.
func (a *Archive) Run(ctx context.Context, object *model.Object) {
	for a.adopt(ctx, object); ctx.Err() == nil; {
		a.serve(ctx, ctx, object, func(s *session) {
			if s.retention > 0 {
				s.readers.Go(func() { a.expire(s) })
			}
			a.Consume(s.over, store.Work{
				Config: consume.Config{RetryLatency: retryDelay}, Limits: limitsOf(object.Spec.(*kind.Archive)),
				NewHandler: func(*aside.Keeper) consume.Handler { return &handler{session: s} },
			})
		})
	}
}

// DatabaseCall is the most points in one write to a database, for which each write costs much, whatever its size.
const DatabaseCall = 4 * vqt.MaxBlockPoints

func limitsOf(spec *kind.Archive) kind.Limits {
	limits := spec.Limits
	if !spec.Embedded() && limits.CallItems == vqt.MaxBlockPoints { // the default
		limits.CallItems = DatabaseCall
	}
	return limits
}

// StandBy implements actor.Reader, and deletes nothing. A database is left alone until there is a read.
// A folder is opened at once, so that a node that joins the master gets its copy.
func (a *Archive) StandBy(ctx context.Context, object *model.Object) {
	idle := func(s *session) {
		for wake.After(s.over, retryDelay) {
			s.check()
		}
	}
	for a.adopt(ctx, object); ctx.Err() == nil; {
		if object.Spec.(*kind.Archive).Embedded() {
			a.serve(ctx, ctx, object, idle)
			continue
		}
		select {
		case <-ctx.Done():
		case <-a.asked:
			trying, stop := context.WithTimeout(ctx, patience)
			a.serve(ctx, trying, object, idle)
			stop()
		}
	}
}

func (a *Archive) adopt(ctx context.Context, object *model.Object) {
	a.Adopt(object, false, func(err error) {
		if ctx.Err() == nil {
			a.Log.Warn("the archive failed, and its points wait", "archive", object.Path, "error", err)
		}
	})
}

// serve tries to open the back end for as long as trying lasts, and has it open during work.
func (a *Archive) serve(ctx, trying context.Context, object *model.Object, work func(*session)) {
	defer a.turns.take(object.ArchiveFolder())()
	spec, delay := object.Spec.(*kind.Archive), retryDelay
	if spec.Embedded() {
		delay = openDelay
	}
	s := &session{retention: spec.Retention}
	s.over, s.end = context.WithCancel(ctx)
	defer s.end()
	a.Serve(trying, delay, func() (_ store.Connection, err error) {
		if s.Backend, err = a.open(ctx, object); err != nil && ctx.Err() == nil {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.failures, a.failedAt = a.failures+1, time.Now()
		}
		return s.Backend, err
	}, func() {
		a.begin(s)
		work(s)
		a.begin(nil)
		s.readers.Wait()
	})
}

// check ends a session whose back end must be opened again.
func (s *session) check() {
	if errors.Is(s.Trouble(), ErrReopen) {
		s.end()
	}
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

// reprieve is the time before which nothing is deleted, since a restore of the master may have undone a longer retention.
func (a *Archive) reprieve() time.Time {
	tree := a.Router.Model.Tree()
	if o := tree.ByID(a.ID); o != nil {
		return tree.InDoubt(o)
	}
	return time.Time{}
}

// expire waits first, so that a slip in the retention, or in the clock at a start, can be put right.
func (a *Archive) expire(s *session) {
	for wake.After(s.over, kind.ExpiryDelay) {
		if a.now().Before(a.reprieve()) {
			continue
		}
		if err := s.Expire(s.over, a.oldest(s)); err != nil && s.over.Err() == nil {
			a.Log.Warn("cannot delete the archive's expired points", "archive", a.ID, "error", err)
		}
	}
}

// ErrClosed is wrapped by the error of a read that may succeed later.
var ErrClosed = errors.New("the archive is not open")

// use gives the open back end, for a read that must end with readers.Done. It waits out a start or a change of leader.
func (a *Archive) use(ctx context.Context) (*session, error) {
	for deadline := time.After(patience); ; {
		a.mu.Lock()
		s, opened := a.session, a.opened
		if s != nil && s.over.Err() == nil {
			s.readers.Add(1)
			a.mu.Unlock()
			return s, nil
		}
		a.mu.Unlock()
		wake.Signal(a.asked)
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
	if status.ScriptErrorCount += a.failures; a.failures > 0 && a.failedAt.After(status.ScriptErrorTime.AsTime()) {
		status.ScriptErrorTime = timestamppb.New(a.failedAt)
	}
	if a.session != nil {
		if until := a.reprieve(); a.session.retention > 0 && a.now().Before(until) {
			status.Warnings = append(status.Warnings, "the master was restored, so points past the retention are hidden, and not deleted until "+
				until.UTC().Format(time.RFC3339)+" or an edit of the archive")
		}
		if backend, ok := a.session.Backend.(interface{ Warnings() []string }); ok {
			status.Warnings = append(status.Warnings, backend.Warnings()...)
		}
	}
	return status
}
