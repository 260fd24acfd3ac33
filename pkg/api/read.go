package api

import (
	"context"
	"fmt"
	"strings"

	"penstock/pkg/identity/access"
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
