package api

import (
	"context"
	"slices"
	"strings"

	"penstock/pkg/access"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

type statuses struct {
	pb.UnimplementedStatusServiceServer
	*Node
}

func (s *statuses) Status(ctx context.Context, req *pb.StatusRequest) (*pb.StatusResponse, error) {
	tree := s.Model.Tree()
	path, _, err := s.viewed(ctx, tree, req.Path)
	if err != nil {
		return nil, err
	}
	objects := slices.DeleteFunc(append(tree.Components(), tree.Actors()...), func(o *model.Object) bool { return !model.Within(o.Path, path) })
	slices.SortFunc(objects, func(a, b *model.Object) int { return strings.Compare(a.Path, b.Path) })
	switch {
	case len(objects) == 0 && tree.Get(path) == nil:
		return nil, tree.Missing(path)
	case len(objects) == 0:
		return nil, model.Invalid("only components, stores and sources have a status, and there is none at or below %s", path)
	case objects[0].Path == path && req.Path != "":
		objects = objects[:1]
	}
	survey, answer := s.Surveyor.Survey(ctx, tree), &pb.StatusResponse{}
	for _, o := range objects {
		answer.Objects = append(answer.Objects, survey.Of(o))
	}
	return answer, nil
}

// store finds the store at a path. If another node hosts it, it gives the way there too.
func (s *statuses) store(ctx context.Context, right access.Right, path string) (*model.Object, pb.StatusServiceClient, error) {
	tree := s.Model.Tree()
	path, err := model.Clean(path)
	if err == nil {
		_, err = access.Check(ctx, tree, right, path)
	}
	switch o := tree.Get(path); {
	case err != nil:
		return nil, nil, err
	case o == nil:
		return nil, nil, tree.Missing(path)
	case !o.Kind.IsStore():
		return nil, nil, model.Invalid("%s is not a store: its kind is %s", path, o.Kind)
	case tree.Owner(path).ID != s.Local.Self:
		return o, pb.NewStatusServiceClient(s.Conn(tree.Owner(path).ID)), nil
	default:
		return o, nil, nil
	}
}

func (s *statuses) Logs(ctx context.Context, req *pb.LogsRequest) (*pb.LogsResponse, error) {
	store, host, err := s.store(ctx, access.View, req.Path)
	if err != nil {
		return nil, err
	} else if host != nil {
		return host.Logs(access.OnBehalf(ctx), req)
	}
	if b, ok := s.Local.Troupe.All()[store.ID].(interface{ Logs() []*pb.LogLine }); ok {
		return &pb.LogsResponse{Lines: b.Logs()}, nil
	}
	return &pb.LogsResponse{}, nil
}
