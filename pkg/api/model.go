package api

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"google.golang.org/grpc"

	"penstock/pkg/access"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

// models lists the model, and leaves changing it to the master or a relay.
type models struct {
	pb.ModelServiceServer
	*Node
}

// List answers from this node's slice when the master is out of reach and the slice has all that is asked for.
func (s *models) List(req *pb.ListRequest, stream grpc.ServerStreamingServer[pb.ListResponse]) error {
	ctx, tree := stream.Context(), s.Model.Tree()
	if s.Master != nil {
		tree = s.Master.Cluster.Tree()
	}
	path, _, err := s.viewed(ctx, tree, req.Path)
	if err != nil {
		return err
	}
	if s.Master == nil && (s.Links.Reaches(model.MasterID) || !model.Within(path, tree.ByID(s.Self).Path)) {
		list, err := pb.NewModelServiceClient(s.Conn(model.MasterID)).List(access.OnBehalf(ctx), req)
		if err != nil {
			return err
		}
		return pipe(list.Recv, stream.Send)
	}
	objects := tree.Walk(path)
	switch o := tree.Get(path); {
	case o == nil:
		return tree.Missing(path)
	case !req.Recursive:
		objects = slices.Values([]*model.Object{o})
	}
	return sendObjects(objects, func(chunk []*pb.Object) error { return stream.Send(&pb.ListResponse{Objects: chunk}) })
}

func sendObjects(objects iter.Seq[*model.Object], send func([]*pb.Object) error) error {
	for chunk := range wire.Chunks(func(yield func(*pb.Object) bool) {
		objects(func(o *model.Object) bool { return yield(o.Public()) })
	}) {
		if err := send(chunk); err != nil {
			return err
		}
	}
	return nil
}

// relay passes calls on to the master, which checks their callers.
type relay struct {
	pb.UnimplementedModelServiceServer
	nodev1.UnimplementedJoinServiceServer
	*Node
}

func (s *relay) master() pb.ModelServiceClient {
	return pb.NewModelServiceClient(s.Conn(model.MasterID))
}

func (s *relay) Change(stream grpc.BidiStreamingServer[pb.ChangeRequest, pb.ChangeResponse]) error {
	change, err := s.master().Change(access.OnBehalf(stream.Context()))
	if err != nil {
		return err
	}
	// Sending fails with EOF when the master has refused, and then receiving gives its cause.
	if err := pipe(stream.Recv, change.Send); err != nil {
		return err
	}
	if err := change.CloseSend(); err != nil {
		return err
	}
	return pipe(change.Recv, stream.Send)
}

func (s *relay) CreateJoinToken(ctx context.Context, req *pb.CreateJoinTokenRequest) (*pb.TokenResponse, error) {
	return s.master().CreateJoinToken(access.OnBehalf(ctx), req)
}

func (s *relay) AddUser(ctx context.Context, req *pb.AddUserRequest) (*pb.TokenResponse, error) {
	return s.master().AddUser(access.OnBehalf(ctx), req)
}

// Join ends only once this node knows the new one, which dials it next.
func (s *relay) Join(req *nodev1.JoinRequest, stream grpc.ServerStreamingServer[nodev1.JoinResponse]) error {
	join, err := nodev1.NewJoinServiceClient(s.Conn(model.MasterID)).Join(stream.Context(), req)
	if err != nil {
		return err
	}
	return pipe(join.Recv, func(answer *nodev1.JoinResponse) error {
		if _, err := s.Applied.Await(stream.Context(), answer.Delta.GetVersion()); err != nil {
			return err
		}
		return stream.Send(answer)
	})
}

// pipe copies messages until either side ends.
func pipe[M any](receive func() (M, error), send func(M) error) error {
	for {
		message, err := receive()
		if err == nil {
			err = send(message)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
