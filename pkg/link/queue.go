package link

import (
	"context"
	"slices"
	"sync"

	pb "penstock/proto/penstock/node/v1"
)

// queue holds the frames waiting for one link. It never blocks a sender, so no
// flow holds up another: credit bounds what each can put here.
//
// Control frames go first, since a change of route must not be overtaken. Bulk
// frames wait in lanes that take turns.
type queue struct {
	woken chan struct{}

	mu      sync.Mutex
	control []*pb.Frame
	lanes   map[lane][]*pb.Frame
	turns   []lane
}

// lane is one flow's data, or the tunnels between two components.
type lane struct{ from, to, store uint64 }

func newQueue() *queue { return &queue{woken: make(chan struct{}, 1), lanes: map[lane][]*pb.Frame{}} }

func (q *queue) push(frame *pb.Frame) {
	q.mu.Lock()
	if frame.GetTunnel() == nil && frame.GetFlow().GetData() == nil {
		q.control = append(q.control, frame)
	} else {
		key := lane{frame.From, frame.To, frame.GetFlow().GetStore()}
		if len(q.lanes[key]) == 0 {
			q.turns = append(q.turns, key)
		}
		q.lanes[key] = append(q.lanes[key], frame)
	}
	q.mu.Unlock()
	select {
	case q.woken <- struct{}{}:
	default:
	}
}

func (q *queue) pop(ctx context.Context) (*pb.Frame, error) {
	for {
		if frame := q.take(); frame != nil {
			return frame, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.woken:
		}
	}
}

func (q *queue) take() (frame *pb.Frame) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.control) > 0 {
		frame, q.control = shift(q.control)
	} else if len(q.turns) > 0 {
		var key lane
		key, q.turns = shift(q.turns)
		if frame, q.lanes[key] = shift(q.lanes[key]); len(q.lanes[key]) > 0 {
			q.turns = append(q.turns, key)
		} else {
			delete(q.lanes, key)
		}
	}
	return frame
}

func shift[T any](list []T) (first T, rest []T) {
	first, list[0] = list[0], first
	return first, list[1:]
}

// forget drops the bulk frames from senders whose route changed: they start over anyway.
func (q *queue) forget(senders map[uint64]uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns = slices.DeleteFunc(q.turns, func(key lane) bool {
		_, changed := senders[key.from]
		if changed {
			delete(q.lanes, key)
		}
		return changed
	})
}
