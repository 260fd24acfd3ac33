package api

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	"penstock/pkg/access"
	"penstock/pkg/actor"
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
	path, err := model.Clean(path)
	if err == nil {
		_, err = access.Check(ctx, tree, access.Edit, path)
	}
	switch o := tree.Get(path); {
	case err != nil:
		return nil, nil, err
	case o == nil:
		return nil, nil, tree.Missing(path)
	case o.Kind != kind.OpcUaInputKind:
		return nil, nil, model.Invalid("%s is not an OpcUaInput: its kind is %s", path, o.Kind)
	case tree.Owner(path).ID != s.Local.Self:
		return nil, pb.NewOpcUaServiceClient(s.Conn(tree.Owner(path).ID)), nil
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
	for err == nil {
		var part *pb.BrowseResponse
		if part, err = from.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = stream.Send(part)
		}
	}
	return err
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
