package api

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc"

	"penstock/pkg/access"
	"penstock/pkg/kind"
	"penstock/pkg/link"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

type peers struct {
	nodev1.UnimplementedPeerServiceServer
	*Node
}

func (s *peers) AwaitModel(ctx context.Context, req *nodev1.AwaitModelRequest) (*nodev1.AwaitModelResponse, error) {
	_, err := access.Component(ctx, s.Model.Tree())
	if err == nil {
		_, err = s.Applied.Await(ctx, req.Version)
	}
	if err == nil {
		err = s.Ingest.Sync(ctx)
	}
	return &nodev1.AwaitModelResponse{}, err
}

func (s *peers) Inspect(ctx context.Context, _ *nodev1.InspectRequest) (*nodev1.InspectResponse, error) {
	if _, err := access.Component(ctx, s.Model.Tree()); err != nil {
		return nil, err
	}
	return s.Local.Inspect(), nil
}

func (s *peers) Lookup(req *nodev1.LookupRequest, stream grpc.ServerStreamingServer[nodev1.LookupResponse]) error {
	tree := s.Model.Tree()
	if s.Master != nil {
		tree = s.Master.Cluster.Tree()
	}
	if _, err := access.Component(stream.Context(), tree); err != nil {
		return err
	}
	var found []*model.Object
	switch object := req.Object.(type) {
	case *nodev1.LookupRequest_ChildrenOf:
		found = tree.Children(object.ChildrenOf)
	case *nodev1.LookupRequest_Id:
		found = append(found, tree.ByID(object.Id))
	case *nodev1.LookupRequest_Path:
		if id := s.Ingest.LocalID(object.Path); id != 0 && tree.Get(object.Path) == nil {
			unlisted := &pb.Object{Id: id, Path: object.Path, Kind: string(kind.ItemKind)}
			return stream.Send(&nodev1.LookupResponse{Objects: []*pb.Object{unlisted}})
		}
		found = append(found, tree.Get(object.Path))
	}
	found = slices.DeleteFunc(found, func(o *model.Object) bool { return o == nil })
	return sendObjects(slices.Values(found), func(chunk []*pb.Object) error { return stream.Send(&nodev1.LookupResponse{Objects: chunk}) })
}

type links struct {
	nodev1.UnimplementedLinkServiceServer
	*Node
}

// Link serves a child for as long as the model has its node below this one.
func (s *links) Link(stream grpc.BidiStreamingServer[nodev1.Frame, nodev1.Frame]) error {
	tree := s.Model.Tree()
	child, err := s.child(stream.Context(), tree)
	if err == nil {
		err = stream.SendHeader(nil)
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(stream.Context())
	defer stop(nil)
	go func() {
		var err error
		for err == nil {
			if tree, err = s.Model.Await(ctx, tree.Version()+1); err == nil {
				_, err = s.child(ctx, tree)
			}
		}
		stop(err)
	}()
	s.Log.Info("linked", "child", child.Path)
	err = s.Links.Serve(ctx, child.ID, childStream{stream, s.Model, child.ID})
	s.Log.Info("the link ended", "child", child.Path, "cause", err)
	return err
}

func (s *links) child(ctx context.Context, tree *model.Tree) (*model.Object, error) {
	child, err := access.Component(ctx, tree)
	if err == nil && (child.ID == model.MasterID || tree.Parent(child).ID != s.Self) {
		err = model.Refuse(model.ErrDenied, "%s is not the parent of %s", tree.ByID(s.Self).Path, child.Path)
	}
	return child, err
}

// childStream lets a child claim only its own subtree, so that it cannot take and acknowledge others' points.
type childStream struct {
	link.Stream
	model *model.Live
	child uint64
}

func (c childStream) Recv() (*nodev1.Frame, error) {
	frame, err := c.Stream.Recv()
	if routes := frame.GetRoutes(); routes != nil {
		tree := c.model.Tree()
		child := tree.ByID(c.child)
		// A component that is too new for this node's model has no points to take.
		maps.DeleteFunc(routes.Stamps, func(id, _ uint64) bool {
			claimed := tree.ByID(id)
			return child == nil || claimed != nil && !model.Within(claimed.Path, child.Path)
		})
	}
	return frame, err
}
