package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc"

	"penstock/pkg/identity/access"
	"penstock/pkg/ingest"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/vqt"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

const (
	maxSession = 200
	// unanswered is how many requests of a stream may wait for their sync.
	unanswered = 4096
)

type points struct {
	pb.UnimplementedPointServiceServer
	*Node
}

// pusher takes the requests of one call.
type pusher struct {
	*Node
	caller   access.Caller
	prefix   string // keeps each user's and each component's sessions apart from the others'
	buffer   uint64 // whose script the latest request of a component is for, if any
	stream   *push.Stream
	names    wire.Names
	batch    vqt.Batch
	requests uint64
	points   uint64
}

// taken is a request on its way to the disk, or why it is not.
type taken struct {
	push.Receipt
	requests, points uint64
	err              error
}

func (n *Node) newPusher(ctx context.Context) (*pusher, error) {
	caller, err := access.Identify(ctx, n.Model.Tree())
	if err != nil {
		return nil, err
	}
	p := &pusher{Node: n, caller: caller, prefix: caller.User.GetName() + "/"}
	if caller.Component != nil {
		p.prefix = fmt.Sprint(caller.Component.ComponentID(), ":")
	}
	p.stream = n.NewStream(access.OnBehalf(ctx), p.allow)
	return p, nil
}

func (p *pusher) allow(path string, owner uint64) error {
	// Nodes that disagree about the owner would pass a push back and forth.
	if p.caller.Relayed && owner != p.Self {
		return fmt.Errorf("%w: they differ on who owns %s", ingest.ErrNotOwner, path)
	}
	if tree := p.Model.Tree(); p.buffer != 0 && tree.ByID(p.buffer) != nil && model.Within(path, tree.Reach(tree.ByID(p.buffer).Path)) {
		return nil
	}
	return p.caller.May(access.Push, path)
}

// noteBuffer refuses a component's write for a script that it does not run.
func (p *pusher) noteBuffer(via []uint64) error {
	if p.buffer = 0; len(via) == 0 {
		return nil
	}
	tree := p.Model.Tree()
	b := tree.ByID(via[len(via)-1])
	if b == nil || b.Kind != kind.BufferKind || tree.Owner(b.Path).ID != p.caller.Component.ComponentID() {
		return fmt.Errorf("%w: they differ on whether %s runs the buffer that writes", ingest.ErrNotOwner, p.caller.Component.Path)
	}
	p.buffer = b.ID
	return nil
}

// add decodes one message of a request.
func (p *pusher) add(req *pb.PushRequest) error {
	if req.More && !p.caller.Relayed {
		return errMore
	}
	var now int64
	if len(req.GetColumns().GetTimesNs()) == 0 { // the clock is dear beside a request of one point
		now = p.Now().UnixNano()
	}
	if err := wire.Decode(req, now, &p.batch, &p.names); err != nil {
		return model.Invalid("%w", err)
	}
	p.requests++
	return nil
}

var errMore = model.Invalid("the field more is for streams between nodes")

// take passes on a request, given its last message.
func (p *pusher) take(req *pb.PushRequest) taken {
	defer p.batch.Reset()
	origin, err := p.origin(req)
	if err == nil {
		err = p.add(req)
	}
	if err == nil {
		err = p.noteBuffer(origin.Via)
	}
	if err != nil {
		return taken{err: err}
	}
	p.points += uint64(p.batch.Len())
	receipt, err := p.stream.Send(push.Request{Points: &p.batch, Names: p.names.List, Under: req.Under, Origin: origin})
	return taken{receipt, p.requests, p.points, blame(err)}
}

// receive takes a stream's next request.
func (p *pusher) receive(stream grpc.BidiStreamingServer[pb.PushRequest, pb.PushResponse]) taken {
	for {
		req, err := stream.Recv()
		if err == nil && !req.More {
			return p.take(req)
		} else if err == nil {
			err = p.add(req)
		}
		if err != nil {
			return taken{err: err}
		}
	}
}

func (p *pusher) origin(req *pb.PushRequest) (origin ingest.Origin, err error) {
	session := req.Session
	if p.caller.Component != nil {
		origin.Via, origin.Sourced = req.Via, req.Sourced
	} else if p.caller.Relayed {
		session = strings.TrimPrefix(session, p.prefix)
	}
	switch {
	case session == "":
	case len(session) > maxSession:
		err = model.Invalid("the session's name is longer than %d bytes", maxSession)
	case req.Batch == 0:
		err = model.Invalid("a request with a session needs a batch number, from 1 up")
	default:
		origin.Session, origin.Batch = p.prefix+session, req.Batch
	}
	return origin, err
}

func (t taken) wait(ctx context.Context) error {
	if t.err != nil {
		return t.err
	}
	return t.Wait(ctx)
}

func (s *points) Push(ctx context.Context, req *pb.PushRequest) (*pb.PushResponse, error) {
	if req.More {
		return nil, errMore
	}
	p, err := s.newPusher(ctx)
	if err != nil {
		return nil, err
	}
	defer p.stream.Close()
	t := p.take(req)
	return &pb.PushResponse{Requests: t.requests, Points: t.points}, t.wait(ctx)
}

// PushStream reads on a goroutine of its own, which only the end of the call can stop.
func (s *points) PushStream(stream grpc.BidiStreamingServer[pb.PushRequest, pb.PushResponse]) error {
	ctx := stream.Context()
	p, err := s.newPusher(ctx)
	if err != nil {
		return err
	}
	queue := make(chan taken, unanswered)
	go func() {
		defer p.stream.Close()
		for t := (taken{}); t.err == nil; {
			t = p.receive(stream)
			select {
			case queue <- t:
			case <-ctx.Done():
				return
			}
		}
		<-ctx.Done()
	}()
	if err := answer(stream, queue); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// answer sends one answer for all the requests that are synced, whenever it would otherwise wait.
func answer(stream grpc.BidiStreamingServer[pb.PushRequest, pb.PushResponse], queue <-chan taken) error {
	ctx := stream.Context()
	var synced, next taken
	var answered uint64
	flush := func() {
		if synced.requests > answered {
			answered = synced.requests
			_ = stream.Send(&pb.PushResponse{Requests: synced.requests, Points: synced.points}) // a failure ends ctx
		}
	}
	defer flush()
	for {
		select {
		case next = <-queue:
		default:
			flush()
			select {
			case next = <-queue:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if !next.Ready() {
			flush()
		}
		if err := next.wait(ctx); err != nil {
			return err
		}
		synced = next
	}
}
