package api

import (
	"iter"
	"slices"

	"google.golang.org/grpc"

	"penstock/pkg/broker"
	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

// models lists the model, and leaves changing it to the master.
type models struct {
	pb.ModelServiceServer
	*Node
}

// List answers from this node's slice when the master is out of reach and the slice has all that is asked for.
func (s *models) List(req *pb.ListRequest, stream grpc.ServerStreamingServer[pb.ListResponse]) error {
	ctx, tree := stream.Context(), s.Model.Tree()
	if s.Master != nil {
		if err := s.Master.Cluster.Verify(); err != nil {
			return err
		}
		tree = s.Master.Cluster.Tree()
	}
	path, _, err := viewedByUser(ctx, tree, req.Path)
	if err != nil {
		return err
	}
	partial := false
	if s.Master == nil {
		list, err := pb.NewModelServiceClient(s.Conn(model.MasterID)).List(access.OnBehalf(ctx), req)
		if err == nil {
			return pipe(list.Recv, stream.Send)
		} else if own := tree.ByID(s.Self).Path; s.Self != model.MasterID && !model.Within(path, own) {
			if partial = req.AllowPartial && model.Within(own, path); !partial {
				return err
			}
			path = own
		}
	}
	objects := tree.WalkTo(path, req.Depth)
	switch o := tree.Get(path); {
	case o == nil:
		return tree.Missing(path)
	case req.MqttTopic != "":
		found := broker.TopicsOf(tree, o).Find(req.MqttTopic)
		if found == nil {
			return nil
		}
		objects = slices.Values([]*model.Object{found})
	case !req.Recursive:
		objects = slices.Values([]*model.Object{o})
	}
	return sendObjects(tree, objects, func(chunk []*pb.Object) error { return stream.Send(&pb.ListResponse{Objects: chunk, Partial: partial}) })
}

func sendObjects(tree *model.Tree, objects iter.Seq[*model.Object], send func([]*pb.Object) error) error {
	public := tree.Lister()
	for chunk := range wire.Chunks(func(yield func(*pb.Object) bool) {
		objects(func(o *model.Object) bool { return yield(public(o)) })
	}) {
		if err := send(chunk); err != nil {
			return err
		}
	}
	return nil
}
