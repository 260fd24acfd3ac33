package api

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/identity/access"
	"penstock/pkg/ingest"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

// Tail follows every owner at or below the path for a user, and only this node for another that passes the call on. The path need not exist yet.
func (s *points) Tail(req *pb.TailRequest, stream grpc.ServerStreamingServer[pb.TailResponse]) error {
	tree := s.Model.Tree()
	path, err := model.Resolve(tree.ByID(s.Self).Path, req.Path)
	if err != nil {
		return err
	}
	path, caller, err := viewedByUser(stream.Context(), tree, path)
	if err != nil {
		return err
	} else if !caller.Relayed && !model.Within(path, model.MasterPath) && path != model.SystemPath {
		return tree.Missing(path)
	}
	here, branches := true, []*branch(nil)
	if !caller.Relayed {
		here, branches = s.branches(tree, path)
	}
	group, ctx := errgroup.WithContext(access.OnBehalf(stream.Context()))
	var opening sync.WaitGroup
	for _, b := range branches {
		opening.Go(func() { b.open(ctx) })
	}
	opening.Wait()
	var own *ingest.Tail
	if here {
		own = s.Ingest.Tail(path)
		defer own.Close()
	} else if len(branches) > 0 && !slices.ContainsFunc(branches, func(b *branch) bool { return b.err == nil }) {
		return branches[0].err
	}
	if err := stream.Send(&pb.TailResponse{}); err != nil {
		return err
	}
	var sending sync.Mutex
	send := func(points *pb.TailResponse) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(points)
	}
	if here {
		group.Go(func() error { return followOwn(ctx, own, send) })
	}
	for _, b := range branches {
		group.Go(func() error { return b.follow(ctx, here || len(branches) > 1, send) })
	}
	return group.Wait()
}

// branches says whether this node may accept points at or below a path, and gives the others that may.
func (s *points) branches(tree *model.Tree, path string) (here bool, others []*branch) {
	owner := tree.Owner(path)
	for _, c := range tree.Nodes() {
		switch owns := owner != nil && c.ComponentID() == owner.ID; {
		case c.Left() || !owns && (!c.Joined() || !model.Within(c.Path, path)):
		case c.ID == s.Router.Node:
			here = true
		default:
			others = append(others, &branch{name: tree.Label(c), points: pb.NewPointServiceClient(s.Conn(c.ID)), path: path})
		}
	}
	return here, others
}

// branch is another node's share of a tail.
type branch struct {
	name, path string
	points     pb.PointServiceClient
	tail       grpc.ServerStreamingClient[pb.TailResponse]
	err        error
}

func (b *branch) open(ctx context.Context) {
	if b.tail, b.err = b.points.Tail(ctx, &pb.TailRequest{Path: b.path}); b.err == nil {
		_, b.err = b.tail.Recv()
	}
}

// follow passes points on. If there are other branches, it outlasts its node's absence, and says so.
func (b *branch) follow(ctx context.Context, others bool, send func(*pb.TailResponse) error) error {
	absent := func() bool { return others && grpcstatus.Code(b.err) == codes.Unavailable && ctx.Err() == nil }
	for {
		if b.err == nil {
			b.err = pipe(b.tail.Recv, send)
		}
		if !absent() {
			return b.err
		}
		if err := send(&pb.TailResponse{Lost: b.name}); err != nil {
			return err
		}
		for absent() {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
				b.open(ctx)
			}
		}
		if b.err == nil {
			b.err = send(&pb.TailResponse{Regained: b.name})
		}
	}
}

func followOwn(ctx context.Context, tail *ingest.Tail, send func(*pb.TailResponse) error) error {
	for {
		seen, err := tail.Next(ctx)
		if err != nil {
			return err
		}
		rows := make([]*pb.Point, len(seen.Points))
		for i, p := range seen.Points {
			rows[i] = wire.ToPoint(seen.Paths[i], p)
		}
		for chunk := range wire.Chunks(slices.Values(rows)) {
			if err := send(&pb.TailResponse{Points: chunk, Skipped: seen.Skipped}); err != nil {
				return err
			}
			seen.Skipped = 0
		}
	}
}
