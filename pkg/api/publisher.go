package api

import (
	"context"

	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/publisher"
	pb "penstock/proto/penstock/v1"
)

type publishers struct {
	pb.UnimplementedPublisherServiceServer
	*Node
}

func (s *publishers) find(ctx context.Context, path string) (*model.Object, error) {
	tree := s.Model.Tree()
	o, _, err := permitted(ctx, tree, access.View, path)
	if err != nil {
		return nil, err
	} else if o.Kind != kind.PublisherKind {
		return nil, model.Invalid("%s is not a publisher: its kind is %s", o.Path, o.Kind)
	}
	return tree.Connected(o)
}

func (s *publishers) Preview(ctx context.Context, req *pb.PreviewRequest) (*pb.PreviewResponse, error) {
	object, err := s.find(ctx, req.Path)
	if err != nil {
		return nil, err
	}
	item, err := viewable(ctx, s.Model.Tree(), req.Item)
	if err != nil {
		return nil, err
	}
	return publisher.Preview(access.OnBehalf(ctx), s.Router, object, item)
}

func (s *publishers) Schema(ctx context.Context, req *pb.SchemaRequest) (*pb.SchemaResponse, error) {
	object, err := s.find(ctx, req.Path)
	if err != nil {
		return nil, err
	}
	schema, err := publisher.Schema(object)
	return &pb.SchemaResponse{Schema: schema}, err
}
