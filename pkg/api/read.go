package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/access"
	"penstock/pkg/ingest"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

func (s *points) Read(ctx context.Context, req *pb.ReadRequest) (*pb.ReadResponse, error) {
	tree := s.Model.Tree()
	caller, err := access.Identify(ctx, tree)
	if err != nil {
		return nil, err
	}
	path, owner, err := s.Locate(tree, "", req.Path)
	if err == nil {
		err = caller.May(access.View, path)
	}
	switch {
	case err != nil:
		return nil, err
	case owner.ID != s.Self && !caller.Relayed:
		return pb.NewPointServiceClient(s.Conn(owner.ID)).Read(access.OnBehalf(ctx), &pb.ReadRequest{Path: path})
	case owner.ID != s.Self:
		return nil, fmt.Errorf("%w: they differ on who owns %s", ingest.ErrNotOwner, path)
	}
	var absent []string
	p, ok := s.Ingest.Read(path)
	if caller.Component == nil || caller.Component.Member == 0 { // one of the master's nodes asks only for this one's value
		if p, ok, absent = s.Latest(ctx, path); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	if ok {
		return &pb.ReadResponse{Point: wire.ToPoint(path, p)}, nil
	}
	switch o := tree.Get(path); {
	case o == nil:
		return nil, tree.Missing(path)
	case o.Kind != kind.ItemKind:
		return nil, model.Refuse(model.ErrNotFound, "the kind of %s is %s, and only an item has a value", path, o.Kind)
	case len(absent) > 0:
		return nil, model.Refuse(model.ErrNotFound, "%s has no value on the nodes in reach, and may have one on %s", path, strings.Join(absent, " or "))
	}
	return nil, model.Refuse(model.ErrNotFound, "%s has no value yet", path)
}

// Tail follows every owner at or below the path for a user, and only this node for another that passes the call on. The path need not exist yet.
func (s *points) Tail(req *pb.TailRequest, stream grpc.ServerStreamingServer[pb.TailResponse]) error {
	tree := s.Model.Tree()
	path, err := model.Resolve(tree.ByID(s.Self).Path, req.Path)
	if err != nil {
		return err
	}
	path, caller, err := s.viewed(stream.Context(), tree, path)
	if err == nil {
		_, err = access.User(stream.Context(), tree)
	}
	switch {
	case err != nil:
		return err
	case caller.Relayed:
		return s.tailOwn(path, stream)
	case !model.Within(path, model.MasterPath) && path != model.SystemPath:
		return tree.Missing(path)
	}

	var branches []*branch
	group, ctx := errgroup.WithContext(access.OnBehalf(stream.Context()))
	for _, c := range tree.Nodes() {
		owns := tree.Owner(path) != nil && c.ComponentID() == tree.Owner(path).ID
		if c.Left() || !owns && (!c.Joined() || !model.Within(c.Path, path)) {
			continue
		}
		b := &branch{name: tree.Label(c), points: pb.NewPointServiceClient(s.Conn(c.ID)), path: path}
		branches = append(branches, b)
	}
	var opening sync.WaitGroup
	for _, b := range branches {
		opening.Go(func() { b.open(ctx) })
	}
	opening.Wait()
	if !slices.ContainsFunc(branches, func(b *branch) bool { return b.err == nil }) && len(branches) > 0 {
		return branches[0].err
	}
	if err := stream.Send(&pb.TailResponse{}); err != nil {
		return err
	}
	var sending sync.Mutex
	for _, b := range branches {
		group.Go(func() error {
			return b.follow(ctx, len(branches) > 1, func(points *pb.TailResponse) error {
				sending.Lock()
				defer sending.Unlock()
				return stream.Send(points)
			})
		})
	}
	return group.Wait()
}

// branch is one node's share of a tail.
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

func (s *points) tailOwn(path string, stream grpc.ServerStreamingServer[pb.TailResponse]) error {
	tail := s.Ingest.Tail(path)
	defer tail.Close()
	if err := stream.Send(&pb.TailResponse{}); err != nil {
		return err
	}
	for {
		seen, err := tail.Next(stream.Context())
		if err != nil {
			return err
		}
		rows := make([]*pb.Point, len(seen.Points))
		for i, p := range seen.Points {
			rows[i] = wire.ToPoint(seen.Paths[i], p)
		}
		for chunk := range wire.Chunks(slices.Values(rows)) {
			if err := stream.Send(&pb.TailResponse{Points: chunk, Skipped: seen.Skipped}); err != nil {
				return err
			}
			seen.Skipped = 0
		}
	}
}
