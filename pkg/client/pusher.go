package client

import (
	"cmp"
	"context"
	"sync"
	"time"
)

// DefaultRetryFor is how long a Pusher keeps trying unless it is told otherwise.
const DefaultRetryFor = 10 * time.Minute

// Pusher takes points one at a time, and sees to it that each is stored once, in order. It is
// safe for concurrent use.
//
// A point goes out at once if no request is under way. Otherwise it joins the next one, which goes
// at the answer or when it is full. So batches grow with the load, with no timer to tune. While the
// node is down or its journal is full, the Pusher holds up to 32 MiB and then blocks.
type Pusher struct {
	stream *Stream
	// added wakes the sender, and sent is closed when that has ended.
	added, sent chan struct{}

	mu     sync.Mutex
	writer *Writer
	closed bool
}

// NewPusher starts a Pusher, which must be closed. A RetryFor of zero means DefaultRetryFor.
// It picks its own Session, since another run would batch the same points differently.
func (c *Client) NewPusher(ctx context.Context, options StreamOptions) *Pusher {
	options.Session, options.RetryFor = "", cmp.Or(options.RetryFor, DefaultRetryFor)
	stream := NewStream(ctx, c.conn, options)
	p := &Pusher{stream: stream, writer: NewWriter(stream), added: make(chan struct{}, 1), sent: make(chan struct{})}
	go func() {
		defer close(p.sent)
		for {
			select {
			case <-p.added:
				_ = p.Sync(ctx) // a failure ends the stream, which keeps the cause
			case <-stream.Done():
				return
			}
		}
	}()
	return p
}

// Add queues a point, and does not wait for the node. If it cannot encode the point,
// the Pusher remains usable. Once the push has failed, Add gives the cause.
func (p *Pusher) Add(point Point) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	select {
	case <-p.stream.Done():
		return p.stream.Close()
	default:
	}
	select {
	case p.added <- struct{}{}:
	default:
	}
	return p.writer.Add(point)
}

// Sync returns nil once all points added so far are synced to their owners' disks.
func (p *Pusher) Sync(ctx context.Context) error {
	p.mu.Lock()
	err := p.writer.Flush()
	last := p.stream.Sent()
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return p.stream.Wait(ctx, last)
}

// Accepted is how many points the node has answered for. They are the first that were added.
func (p *Pusher) Accepted() uint64 {
	_, points := p.stream.Accepted()
	return points
}

// Doubtful is [Stream.Doubtful], the one exception to storing each point once.
func (p *Pusher) Doubtful() uint64 { return p.stream.Doubtful() }

// Close sends what is left, and returns nil once every point is accepted.
func (p *Pusher) Close() error {
	p.mu.Lock()
	p.closed = true
	err := p.writer.Flush()
	p.mu.Unlock()
	err = cmp.Or(p.stream.Close(), err)
	<-p.sent
	return err
}
