package api

import (
	"context"

	"google.golang.org/grpc"

	"penstock/pkg/actor"
	"penstock/pkg/identity/access"
	"penstock/pkg/input/opcua"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

type opcUaInputs struct {
	pb.UnimplementedOpcUaServiceServer
	*Node
}

// find gives an input with its secrets, or else the way to its host.
func (s *opcUaInputs) find(ctx context.Context, path string) (*model.Object, pb.OpcUaServiceClient, error) {
	tree := s.Model.Tree()
	switch o, _, err := permitted(ctx, tree, access.Edit, path); {
	case err != nil:
		return nil, nil, err
	case o.Kind != kind.OpcUaInputKind:
		return nil, nil, model.Invalid("%s is not an OpcUaInput: its kind is %s", o.Path, o.Kind)
	case tree.Owner(o.Path).ID != s.Local.Self:
		return nil, pb.NewOpcUaServiceClient(s.Conn(tree.Owner(o.Path).ID)), nil
	default:
		whole, err := actor.WithSecrets(o)
		return whole, nil, refusal(o, err)
	}
}

func (s *opcUaInputs) Browse(req *pb.BrowseRequest, stream grpc.ServerStreamingServer[pb.BrowseResponse]) error {
	ctx := stream.Context()
	o, host, err := s.find(ctx, req.Path)
	if err != nil {
		return err
	} else if host == nil {
		return refusal(o, s.Local.Troupe.Understudy(o).(*opcua.Input).Browse(ctx, o, req, stream.Send))
	}
	from, err := host.Browse(access.OnBehalf(ctx), req)
	if err != nil {
		return err
	}
	return pipe(from.Recv, stream.Send)
}

func (s *opcUaInputs) ClientCertificate(ctx context.Context, req *pb.ClientCertificateRequest) (*pb.ClientCertificateResponse, error) {
	o, host, err := s.find(ctx, req.Path)
	if err != nil {
		return nil, err
	} else if host != nil {
		return host.ClientCertificate(access.OnBehalf(ctx), req)
	}
	der, err := s.Local.Troupe.Understudy(o).(*opcua.Input).ClientCertificate(o)
	return &pb.ClientCertificateResponse{Der: der}, refusal(o, err)
}
