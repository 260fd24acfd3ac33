package link

import (
	"context"
	"errors"
	"math"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/node/v1"
)

const (
	// envelope is what gRPC, HTTP/2 and TLS add to a frame.
	envelope = 5 + 9 + 22
	// leastPiece keeps the envelopes from taking most of a slow link.
	leastPiece = 512
	// maxFrame is well above the largest block with its definitions.
	maxFrame = 64 << 20
)

var errBadPieces = errors.New("the other end sent pieces that make no frame of points or of a call")

// Policy is how a link is shared.
type Policy struct {
	// Cap is in bytes a second. With 0 there is none.
	Cap      int64
	Priority func(store uint64) int
}

// PolicyOf gives the policy of the link from a node to its parent. The master's nodes have no cap between them.
func PolicyOf(tree *model.Tree, child uint64) Policy {
	policy := Policy{Priority: func(store uint64) int {
		if o := tree.ByID(store); o != nil {
			return kind.PriorityOf(o.Spec)
		}
		return 0
	}}
	if o := tree.ByID(child); o != nil && o.Member == 0 {
		policy.Cap = int64(o.Component().Link.MaxBandwidth)
	}
	return policy
}

// Wire is a Stream over a network, for one Serve. Nothing can overtake what is in gRPC's and the sockets'
// buffers, so it keeps little there, and cuts large frames in pieces for others to pass between.
type Wire struct {
	Stream
	queue   *queue
	limiter *rate.Limiter
	flight  *flight
	begun   map[uint64][]byte // the pieces so far, by id
}

// NewWire wraps either end of a link.
func NewWire(stream Stream, policy Policy) *Wire {
	w := &Wire{Stream: stream, queue: newQueue(), flight: newFlight(), limiter: rate.NewLimiter(rate.Inf, math.MaxInt32), begun: map[uint64][]byte{}}
	w.SetPolicy(policy)
	return w
}

// SetPolicy also holds for the frames that wait.
func (w *Wire) SetPolicy(policy Policy) {
	limit, burst := rate.Inf, int64(math.MaxInt32)
	if policy.Cap > 0 {
		limit, burst = rate.Limit(policy.Cap), min(burst, max(leastPiece, policy.Cap/10))
	}
	w.limiter.SetLimit(limit)
	w.limiter.SetBurst(int(burst))
	w.queue.rank(policy.Priority)
}

// sendNext pays for a frame after it has gone, so that the next is chosen as late as can be.
func (w *Wire) sendNext(ctx context.Context) error {
	frame, err := w.queue.popWithin(ctx, func() int { return min(w.flight.room(), w.limiter.Burst()) })
	if err != nil {
		return err
	}
	size := proto.Size(frame) + envelope
	if w.flight.depart(size, time.Now()) {
		frame = &pb.Frame{From: frame.From, To: frame.To, Body: frame.Body, Marked: true}
	}
	if err := w.Send(frame); err != nil {
		return err
	}
	for size > 0 && ctx.Err() == nil {
		// It fails if the burst has just shrunk.
		if part := min(size, w.limiter.Burst()); w.limiter.WaitN(ctx, part) == nil {
			size -= part
		}
	}
	return ctx.Err()
}

// Recv gives the next whole frame.
func (w *Wire) Recv() (*pb.Frame, error) {
	for {
		frame, err := w.Stream.Recv()
		if err != nil {
			return nil, err
		}
		if frame.Marked {
			frame.Marked = false
			w.queue.push(&pb.Frame{Body: &pb.Frame_Echo{Echo: &pb.Echo{}}})
		}
		switch body := frame.Body.(type) {
		case *pb.Frame_Echo:
			w.flight.echo(time.Now())
			w.queue.wake()
		case *pb.Frame_Piece:
			if whole, err := w.join(body.Piece); whole != nil || err != nil {
				return whole, err
			}
		default:
			return frame, nil
		}
	}
}

func (w *Wire) join(piece *pb.Piece) (*pb.Frame, error) {
	data := w.begun[piece.Id]
	data = append(data, piece.Data...)
	delete(w.begun, piece.Id)
	switch {
	case piece.Abandoned:
		return nil, nil
	case len(data) > maxFrame:
		return nil, errBadPieces
	case !piece.Last:
		w.begun[piece.Id] = data
		return nil, nil
	}
	// Routes in pieces would pass a Stream that checks them.
	frame := &pb.Frame{}
	if proto.Unmarshal(data, frame) != nil || !isBulk(frame) {
		return nil, errBadPieces
	}
	return frame, nil
}
