package api

import (
	"context"
	"errors"

	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/identity/access"
	"penstock/pkg/ingest"
	"penstock/pkg/model"
	"penstock/pkg/wire"
	pb "penstock/proto/penstock/v1"
)

type sessions struct {
	pb.UnimplementedSessionServiceServer
	*Node
}

func (s *sessions) EndSession(ctx context.Context, req *pb.EndSessionRequest) (*pb.EndSessionResponse, error) {
	p, err := s.newPusher(ctx)
	if err != nil {
		return nil, err
	}
	defer p.stream.Close()
	origin, err := p.origin(&pb.PushRequest{Session: req.Session, Batch: 1})
	if err != nil || origin.Session == "" {
		return nil, model.Invalid("give a session's name, of at most %d bytes", maxSession)
	}
	tree, byOwner := s.Model.Tree(), map[uint64]uint64{}
	answer := &pb.EndSessionResponse{Batches: make([]uint64, len(req.Names))}
	for i, name := range req.Names {
		path, owner, err := s.Locate(tree, req.Under, name)
		if err == nil {
			err = p.allow(path, owner.ID)
		}
		if err != nil {
			return nil, err
		}
		if _, asked := byOwner[owner.ID]; !asked {
			if byOwner[owner.ID], err = s.endAt(ctx, owner.ID, path, origin.Session); err != nil {
				return nil, err
			}
		}
		answer.Batches[i] = byOwner[owner.ID]
	}
	return answer, nil
}

func (s *sessions) endAt(ctx context.Context, owner uint64, path, session string) (batch uint64, err error) {
	if owner == s.Self {
		return s.Ingest.EndSession(ctx, session)
	}
	answer, err := pb.NewSessionServiceClient(s.Conn(owner)).EndSession(access.OnBehalf(ctx), &pb.EndSessionRequest{Session: session, Names: []string{path}})
	if len(answer.GetBatches()) == 0 {
		return 0, err
	}
	return answer.Batches[0], nil
}

// blame lets the client find the point that a request was refused for.
func blame(err error) error {
	if cause, ok := errors.AsType[*ingest.PointError](err); ok {
		return wire.Blame(grpcstatus.Convert(translate(err)), cause.Item, cause.Point)
	}
	return err
}
