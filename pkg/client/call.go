package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	penstockv1 "penstock/proto/penstock/v1"
)

// The pause between tries doubles from the first to the longest.
const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
)

// run makes one PushStream call after another, and gives the reason to stop.
func (s *Stream) run(ctx context.Context) error {
	var deadline time.Time
	var pause time.Duration
	for {
		// An idle stream needs no call, so an outage then does not count.
		if _, err := s.next(ctx, s.acceptedRequests()+1); err != nil {
			return err
		}
		before := s.acceptedRequests()
		err := s.call(ctx, deadline.IsZero() || s.options.RetryFor-time.Until(deadline) < min(homePatience, s.options.RetryFor/2))
		if status.Code(err) != codes.Unavailable || s.options.RetryFor <= 0 {
			return err
		}
		if deadline.IsZero() || s.acceptedRequests() > before {
			deadline, pause = time.Now().Add(s.options.RetryFor), firstPause
		}
		if s.acceptedRequests() == s.Sent() {
			deadline = time.Time{}
			continue
		}
		left := time.Until(deadline)
		if left <= 0 {
			return err
		}
		if s.options.OnRetry != nil {
			s.options.OnRetry(err)
		}
		select {
		case <-time.After(min(pause, left)):
			pause = min(2*pause, longestPause)
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (s *Stream) acceptedRequests() uint64 {
	n, _ := s.Accepted()
	return n
}

// next waits for request n, and gives ErrClosed if there will be none.
func (s *Stream) next(ctx context.Context, n uint64) (*penstockv1.PushRequest, error) {
	for {
		var req *penstockv1.PushRequest
		s.mu.Lock()
		// Only a faulty node answers for requests that it was not sent yet.
		overtaken, ready, closed := n <= s.accepted, n <= s.sent(), s.closed
		if ready && !overtaken {
			req = s.pending[n-s.accepted-1].message
		}
		s.mu.Unlock()
		switch {
		case overtaken:
			return nil, errOverAnswered
		case ready:
			return req, nil
		case closed:
			return nil, ErrClosed
		}
		select {
		case <-s.work:
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

var errOverAnswered = status.Error(codes.Internal, "the server answered more requests than it was sent")

// call sends the table of names, then the unanswered requests and all later
// ones, until the call ends. It gives ErrClosed if there is nothing left to do.
func (s *Stream) call(ctx context.Context, patient bool) error {
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	call, err := s.open(ctx, patient)
	if err != nil {
		return err
	}
	s.mu.Lock()
	before, table := s.accepted, s.tableRequests(s.names)
	s.mu.Unlock()

	// A failed Send ends the call, and Recv then gives the cause. Only a failure
	// on this side, such as a request that cannot be encoded, is the sender's to tell.
	sendErr := make(chan error, 1)
	sender.Go(func() {
		if err := s.send(ctx, call, table, before+1); err != nil && !errors.Is(err, io.EOF) && ctx.Err() == nil {
			sendErr <- err
			cancel()
		}
	})
	for err == nil {
		var resp *penstockv1.PushResponse
		if resp, err = call.Recv(); err == nil && resp.Requests > uint64(len(table)) {
			err = s.accept(before + resp.Requests - uint64(len(table)))
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed && len(s.pending) == 0:
		return ErrClosed
	case status.Code(err) == codes.Canceled && len(sendErr) > 0:
		return <-sendErr
	case errors.Is(err, io.EOF):
		return status.Error(codes.Unavailable, "the server ended the stream")
	}
	return err
}

func (s *Stream) send(ctx context.Context, call penstockv1.PointService_PushStreamClient, table []*penstockv1.PushRequest, first uint64) error {
	for _, req := range table {
		if err := call.Send(req); err != nil {
			return err
		}
	}
	for n := first; ; n++ {
		req, err := s.next(ctx, n)
		if errors.Is(err, ErrClosed) {
			return call.CloseSend()
		}
		if err == nil {
			s.written = max(s.written, n)
			err = call.Send(req)
		}
		if err != nil {
			return err
		}
	}
}

// tableRequests carry names, such as those that a new call must know before the
// unanswered requests. They hold no points, so they need no session.
func (s *Stream) tableRequests(names []string) []*penstockv1.PushRequest {
	var table []*penstockv1.PushRequest
	for len(names) > 0 {
		count := 0
		for size := 0; count < len(names) && size < splitSize; count++ {
			size += len(names[count]) + maxVarintSize
		}
		table = append(table, &penstockv1.PushRequest{
			Under: s.options.Under, Columns: &penstockv1.Columns{Names: names[:count:count]},
		})
		names = names[count:]
	}
	return table
}

// accept takes the answer for all requests up to number n.
func (s *Stream) accept(n uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > s.sent() {
		return errOverAnswered
	}
	for ; s.accepted < n; s.accepted++ {
		req := s.pending[0]
		s.pending[0] = request{}
		s.pending = s.pending[1:]
		s.pendingBytes -= req.size
		s.points += req.points()
		if s.options.RetryFor > 0 {
			s.names = append(s.names, req.message.GetColumns().GetNames()...)
		}
	}
	s.announce()
	return nil
}
