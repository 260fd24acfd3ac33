package client

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	penstockv1 "penstock/proto/penstock/v1"
)

// The window of unanswered requests. It is wide enough that neither small nor
// large requests wait for a sync at the node.
const (
	windowRequests = 8192
	windowBytes    = 32 << 20
)

// ErrClosed is the error of a Stream that is used after Close.
var ErrClosed = errors.New("the stream is closed")

// StreamOptions configure a Stream. With the zero value, requests go out
// untouched and the first failure is final.
type StreamOptions struct {
	// Under is the path that relative names start from, in requests that give none.
	Under string
	// Session, if set, goes on each request with the request's number as its
	// batch, so the node stores each once. A stream that retries picks a random
	// one by default.
	Session string
	// RetryFor is how long to keep trying, with no request accepted, while the
	// node is unavailable: down, or with a full journal.
	RetryFor time.Duration
	// OnRetry, if set, is told the cause before each new try. It runs on the
	// stream's goroutine, and must not wait for the stream.
	OnRetry func(error)
}

// Stream pushes requests in order, without waiting for each answer. Its methods
// are safe for concurrent use. Once it fails, they give the same error, which
// carries the node's gRPC status.
//
// When a node of the master is lost, it goes on through another: at once if other components own
// all its items, and otherwise after five seconds or half of RetryFor. See [Stream.Doubtful].
type Stream struct {
	conn grpc.ClientConnInterface
	// home is the address of the node that took the latest call, and written the last request
	// that may have reached it. Only run and its sender use them, in turn.
	home    string
	written uint64
	options StreamOptions
	// work tells the sender that there are new requests, or that closed is set.
	work chan struct{}
	done chan struct{}

	mu sync.Mutex
	// pending holds the unanswered requests; the first is number accepted+1.
	pending      []request
	pendingBytes int
	accepted     uint64
	points       uint64
	doubtful     uint64
	// names is the table that the accepted requests built, kept only for retries.
	names []string
	// untabled says that some request named items otherwise than in the table, under options.Under.
	untabled bool
	closed   bool
	// err is why the stream ended: ErrClosed if all went well.
	err error
	// changed, if anyone waits, is closed when accepted or err changes.
	changed chan struct{}
}

type request struct {
	message *penstockv1.PushRequest
	size    int
}

func (r request) points() uint64 {
	return uint64(len(r.message.GetPoints()) + len(r.message.GetColumns().GetItems()))
}

// NewStream makes a stream, which connects at its first request. It holds a
// goroutine until it fails, Close is called or ctx ends.
func NewStream(ctx context.Context, conn grpc.ClientConnInterface, options StreamOptions) *Stream {
	if options.RetryFor > 0 && options.Session == "" {
		options.Session = rand.Text()
	}
	s := &Stream{
		conn:    conn,
		options: options,
		work:    make(chan struct{}, 1),
		done:    make(chan struct{}),
	}
	go func() {
		defer close(s.done)
		err := s.run(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.err = err
		s.announce()
	}()
	return s
}

// Send queues a request and gives its number, counting from 1. It blocks only
// while the window of unanswered requests is full. The request, and all it
// points to, must not change until it is accepted.
func (s *Stream) Send(req *penstockv1.PushRequest) (n uint64, err error) {
	size := proto.Size(req)
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && s.full() {
		s.await(nil)
	}
	if s.err != nil {
		return 0, s.err
	}
	if s.closed {
		return 0, ErrClosed
	}
	s.untabled = s.untabled || len(req.GetPoints()) > 0 || req.GetUnder() != "" && req.GetUnder() != s.options.Under
	n = s.sent() + 1
	s.pending = append(s.pending, request{s.stamp(req, n), size})
	s.pendingBytes += size
	s.wakeSender()
	return n, nil
}

// stamp applies the options to a copy, since the caller may send req again.
func (s *Stream) stamp(req *penstockv1.PushRequest, n uint64) *penstockv1.PushRequest {
	if s.options.Under == "" && s.options.Session == "" {
		return req
	}
	stamped := &penstockv1.PushRequest{
		Points: req.GetPoints(), Columns: req.GetColumns(), Via: req.GetVia(), Sourced: req.GetSourced(), More: req.GetMore(),
		Under: req.GetUnder(), Session: req.GetSession(), Batch: req.GetBatch(),
	}
	if stamped.Under == "" {
		stamped.Under = s.options.Under
	}
	if s.options.Session != "" {
		stamped.Session, stamped.Batch = s.options.Session, n
	}
	return stamped
}

// Wait returns nil once request n is accepted, or else why it never will be.
func (s *Stream) Wait(ctx context.Context, n uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.accepted < n {
		if s.err != nil {
			return s.err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		s.await(ctx.Done())
	}
	return nil
}

// Sent is the number of the latest request.
func (s *Stream) Sent() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent()
}

// Accepted is how many requests, with how many points, the node has answered
// for. After a broken connection it may hold more.
func (s *Stream) Accepted() (requests, points uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted, s.points
}

// Done is closed when the stream has failed, or has finished after Close.
func (s *Stream) Done() <-chan struct{} { return s.done }

// Close waits for all answers. It returns nil if the stream did not fail, and
// then every request is accepted.
func (s *Stream) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.wakeSender()
	<-s.done
	if errors.Is(s.err, ErrClosed) {
		return nil
	}
	return s.err
}

func (s *Stream) wakeSender() {
	select {
	case s.work <- struct{}{}:
	default:
	}
}

// The methods below need mu held.

func (s *Stream) sent() uint64 { return s.accepted + uint64(len(s.pending)) }

// full leaves room for the rest of a request of several messages, which has no answer before its last.
func (s *Stream) full() bool {
	return (len(s.pending) >= windowRequests || s.pendingBytes >= windowBytes) && !s.pending[len(s.pending)-1].message.GetMore()
}

// await lets go of mu until the next announce, or until stop is closed.
func (s *Stream) await(stop <-chan struct{}) {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	changed := s.changed
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-changed:
	case <-stop:
	}
}

func (s *Stream) announce() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
