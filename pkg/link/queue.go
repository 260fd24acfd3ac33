package link

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/wake"
	pb "penstock/proto/penstock/node/v1"
)

// callRank is the rank of the lanes that carry no points. It is no priority.
const callRank = math.MinInt

// queue holds the frames waiting for one link. It never blocks a sender, so no
// flow holds up another: credit bounds what each can put here.
//
// Control frames go first, since a change of route must not be overtaken. Bulk frames wait in lanes.
// Calls alternate with the points of the highest priority, and lanes of one rank take turns.
type queue struct {
	woken chan struct{}

	mu        sync.Mutex
	control   []*pb.Frame
	lanes     map[laneKey]*lane
	turns     map[int][]*lane // by rank, and never empty
	priority  func(store uint64) int
	callsNext bool
	cut       uint64 // how many frames were cut in pieces
}

// laneKey names one flow's data, its reports, or the tunnels between two components.
type laneKey struct {
	from, to, store uint64
	points          bool
}

// lane sends backlog only while nothing else waits.
type lane struct {
	key           laneKey
	live, backlog line
}

// line is frames in order.
type line struct {
	frames []*pb.Frame
	// rest is what has yet to go of the frame before them, whose pieces carry id.
	rest []byte
	id   uint64
}

func (l *line) empty() bool { return len(l.frames)+len(l.rest) == 0 }

func newQueue() *queue {
	return &queue{woken: make(chan struct{}, 1), lanes: map[laneKey]*lane{}, turns: map[int][]*lane{}, priority: func(uint64) int { return 0 }}
}

func isBulk(frame *pb.Frame) bool {
	return frame.GetTunnel() != nil && !frame.GetTunnel().Echo || frame.GetFlow().GetData() != nil || frame.GetFlow().GetReport() != nil
}

func (q *queue) push(frame *pb.Frame) {
	defer q.wake()
	q.mu.Lock()
	defer q.mu.Unlock()
	if !isBulk(frame) {
		q.control = append(q.control, frame)
		return
	}
	flow := frame.GetFlow()
	key := laneKey{frame.From, frame.To, flow.GetStore(), flow.GetData() != nil}
	l := q.lanes[key]
	if l == nil {
		l = &lane{key: key}
		q.lanes[key] = l
		q.enlist(l)
	}
	switch {
	case flow.GetReport() != nil: // no credit bounds these, and the latest says it all
		l.live.frames = append(l.live.frames[:0], frame)
	case flow.GetData().GetBacklog():
		l.backlog.frames = append(l.backlog.frames, frame)
	default:
		l.live.frames = append(l.live.frames, frame)
	}
}

func (q *queue) wake() { wake.Signal(q.woken) }

func (q *queue) enlist(l *lane) {
	rank := callRank
	if l.key.points {
		rank = q.priority(l.key.store)
	}
	q.turns[rank] = append(q.turns[rank], l)
}

// rank orders the lanes by new priorities.
func (q *queue) rank(priority func(store uint64) int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.priority = priority
	q.relist()
}

// relist keeps the turns of the lanes that still exist.
func (q *queue) relist() {
	turns := q.turns
	q.turns = map[int][]*lane{}
	for _, rank := range slices.Sorted(maps.Keys(turns)) {
		for _, l := range turns[rank] {
			if q.lanes[l.key] == l {
				q.enlist(l)
			}
		}
	}
}

// pop waits for a whole frame.
func (q *queue) pop(ctx context.Context) (*pb.Frame, error) {
	return q.popWithin(ctx, func() int { return math.MaxInt })
}

// popWithin waits for a control frame, or for as much of a bulk frame as has room. Whoever makes room must wake it.
func (q *queue) popWithin(ctx context.Context, room func() int) (*pb.Frame, error) {
	for {
		if frame, err := q.take(room()); frame != nil || err != nil {
			return frame, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-q.woken:
		}
	}
}

func (q *queue) take(room int) (frame *pb.Frame, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.control) > 0 {
		frame, q.control = shift(q.control)
		return frame, nil
	} else if len(q.turns) == 0 || room == 0 {
		return nil, nil
	}
	rank := callRank
	if !q.callsNext || q.turns[callRank] == nil {
		for other := range q.turns {
			rank = max(rank, other)
		}
	}
	l, turns := shift(q.turns[rank])
	if l.live.empty() {
		frame, err = q.next(&l.backlog, room)
	} else {
		frame, err = q.next(&l.live, room)
	}
	if l.live.empty() && l.backlog.empty() {
		delete(q.lanes, l.key)
	} else {
		turns = append(turns, l)
	}
	if q.turns[rank], q.callsNext = turns, rank != callRank; len(turns) == 0 {
		delete(q.turns, rank)
	}
	return frame, err
}

// next takes a line's first frame or, if that is too large, a piece of it.
func (q *queue) next(l *line, room int) (frame *pb.Frame, err error) {
	if len(l.rest) == 0 {
		if frame, l.frames = shift(l.frames); room == math.MaxInt || proto.Size(frame) <= room {
			return frame, nil
		}
		if l.rest, err = proto.Marshal(frame); err != nil {
			return nil, err
		}
		q.cut++
		l.id = q.cut
	}
	size := min(room, len(l.rest))
	piece := &pb.Piece{Id: l.id, Data: l.rest[:size], Last: size == len(l.rest)}
	if l.rest = l.rest[size:]; piece.Last {
		l.rest = nil
	}
	return &pb.Frame{Body: &pb.Frame_Piece{Piece: piece}}, nil
}

func shift[T any](list []T) (first T, rest []T) {
	first, list[0] = list[0], first
	return first, list[1:]
}

// forget drops the bulk frames from senders whose route changed: they start over anyway.
func (q *queue) forget(senders map[uint64]uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.lanes)
	for key, l := range q.lanes {
		if _, changed := senders[key.from]; !changed {
			continue
		}
		delete(q.lanes, key)
		for _, begun := range []line{l.live, l.backlog} {
			if len(begun.rest) > 0 {
				q.control = append(q.control, &pb.Frame{Body: &pb.Frame_Piece{Piece: &pb.Piece{Id: begun.id, Abandoned: true}}})
			}
		}
	}
	if len(q.lanes) < before {
		q.relist()
	}
}
