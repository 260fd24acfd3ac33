package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

type statuses struct {
	pb.UnimplementedStatusServiceServer
	*Node
}

func (s *statuses) Status(ctx context.Context, req *pb.StatusRequest) (*pb.StatusResponse, error) {
	tree := s.Model.Tree()
	path, _, err := viewed(ctx, tree, req.Path)
	if err != nil {
		return nil, err
	}
	objects := watchedWithin(tree, path)
	switch {
	case len(objects) == 0 && tree.Get(path) != nil && tree.Get(path).Kind == kind.TopicKind: // nothing runs for it
		objects = append(objects, tree.Get(path))
	case len(objects) == 0 && tree.Get(path) == nil:
		return nil, tree.Missing(path)
	case len(objects) == 0:
		advice := ""
		if owner := tree.Owner(path); owner != nil {
			advice = "; its points are in the ledger of " + owner.Path
		}
		return nil, model.Invalid("only components, stores and sources have a status, and there is none at or below %s%s", path, advice)
	case objects[0].Path == path && req.Path != "":
		objects = objects[:1]
	}
	return &pb.StatusResponse{Objects: s.survey(ctx, tree, objects)}, nil
}

// watchedWithin lists the objects at and below a path that have a status, by path.
func watchedWithin(tree *model.Tree, path string) []*model.Object {
	objects := slices.DeleteFunc(append(tree.Components(), tree.Actors()...), func(o *model.Object) bool { return !model.Within(o.Path, path) })
	slices.SortFunc(objects, func(a, b *model.Object) int { return strings.Compare(a.Path, b.Path) })
	return objects
}

func (n *Node) survey(ctx context.Context, tree *model.Tree, objects []*model.Object) (found []*pb.ObjectStatus) {
	if len(objects) == 1 {
		return []*pb.ObjectStatus{n.Surveyor.SurveyFor(ctx, tree, objects[0]).Of(objects[0])}
	}
	survey := n.Surveyor.Survey(ctx, tree)
	for _, o := range objects {
		found = append(found, survey.Of(o))
	}
	return found
}

func (s *statuses) WatchNodes(_ *pb.WatchNodesRequest, stream grpc.ServerStreamingServer[pb.WatchNodesResponse]) (err error) {
	var told []string
	ctx := stream.Context()
	for tree := s.Model.Tree(); err == nil; tree, err = s.Model.Await(ctx, tree.Version()+1) {
		if _, err := access.User(ctx, tree); err != nil || s.Self != model.MasterID {
			return err
		}
		if addresses := tree.Addresses(tree.ByID(model.MasterID)); !slices.Equal(addresses, told) {
			if err := stream.Send(&pb.WatchNodesResponse{Addresses: addresses}); err != nil {
				return err
			}
			told = addresses
		}
	}
	return err
}

func (s *statuses) Locate(ctx context.Context, req *pb.LocateRequest) (*pb.LocateResponse, error) {
	tree := s.Model.Tree()
	caller, err := access.User(ctx, tree)
	if err != nil {
		return nil, err
	}
	for _, name := range req.Names {
		path, owner, err := s.Router.Locate(tree, req.Under, name)
		if err == nil {
			err = caller.May(access.Push, path)
		}
		if err != nil || owner.ID == s.Self {
			return &pb.LocateResponse{AnyHere: true}, err
		}
	}
	return &pb.LocateResponse{}, nil
}

// store finds the store at a path. If another node hosts it, it gives the way there too.
func (n *Node) store(ctx context.Context, right access.Right, path string) (*model.Object, pb.StatusServiceClient, error) {
	tree := n.Model.Tree()
	switch o, _, err := permitted(ctx, tree, right, path); {
	case err != nil:
		return nil, nil, err
	case !o.Kind.IsStore() && !o.Kind.IsSource():
		return o, nil, model.Invalid("%s is not a store or source: its kind is %s", o.Path, o.Kind)
	case tree.Host(o).ID != n.Local.Self:
		return o, pb.NewStatusServiceClient(n.Conn(tree.Host(o).ID)), nil
	default:
		return o, nil, nil
	}
}

// ifComponent gives advice that holds only for a component.
func ifComponent(o *model.Object, advice string) string {
	if o == nil || !o.Kind.IsComponent() {
		return ""
	}
	return advice
}

func (s *statuses) Logs(ctx context.Context, req *pb.LogsRequest) (*pb.LogsResponse, error) {
	store, host, err := s.store(ctx, access.View, req.Path)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, ifComponent(store, "; a node logs to its standard error"))
	} else if host != nil {
		return host.Logs(access.OnBehalf(ctx), req)
	}
	if b, ok := s.Local.Troupe.All()[store.ID].(interface{ Logs() []*pb.LogLine }); ok {
		return &pb.LogsResponse{Lines: b.Logs()}, nil
	}
	return &pb.LogsResponse{}, nil
}
