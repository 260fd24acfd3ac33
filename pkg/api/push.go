package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"

	"penstock/pkg/access"
	"penstock/pkg/ingest"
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
	caller   access.Caller
	now      func() time.Time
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
	return &pusher{caller: caller, now: n.Now, stream: n.NewStream(ctx, func(path string, owner uint64) error {
		// Nodes that disagree about the owner would pass a push back and forth.
		if caller.Component != nil && owner != n.Self {
			return fmt.Errorf("%w: they differ on who owns %s", ingest.ErrNotOwner, path)
		}
		return caller.May(access.Push, path)
	})}, nil
}

func (p *pusher) take(req *pb.PushRequest) taken {
	origin, err := p.origin(req)
	if p.batch.Reset(); err == nil {
		err = wire.Decode(req, p.now().UnixNano(), &p.batch, &p.names)
	}
	if err != nil {
		return taken{err: model.Invalid("%w", err)}
	}
	p.requests, p.points = p.requests+1, p.points+uint64(p.batch.Len())
	receipt, err := p.stream.Send(push.Request{Points: &p.batch, Names: p.names.List, Under: req.Under, Origin: origin})
	return taken{receipt, p.requests, p.points, err}
}

// origin keeps each user's sessions apart from the others'.
func (p *pusher) origin(req *pb.PushRequest) (ingest.Origin, error) {
	switch {
	case p.caller.User == nil:
		return ingest.Origin{Session: req.Session, Batch: req.Batch, Via: req.Via}, nil
	case req.Session == "":
		return ingest.Origin{}, nil
	case len(req.Session) > maxSession:
		return ingest.Origin{}, fmt.Errorf("the session's name is longer than %d bytes", maxSession)
	case req.Batch == 0:
		return ingest.Origin{}, errors.New("a request with a session needs a batch number, from 1 up")
	}
	return ingest.Origin{Session: p.caller.User.Name + "/" + req.Session, Batch: req.Batch}, nil
}

func (t taken) wait(ctx context.Context) error {
	if t.err != nil {
		return t.err
	}
	return t.Wait(ctx)
}

func (s *points) Push(ctx context.Context, req *pb.PushRequest) (*pb.PushResponse, error) {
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
			if req, err := stream.Recv(); err != nil {
				t.err = err
			} else {
				t = p.take(req)
			}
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
		if len(queue) == 0 {
			flush()
		}
		select {
		case next = <-queue:
		case <-ctx.Done():
			return ctx.Err()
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
