package api

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc"

	"penstock/pkg/broker"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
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
		for _, a := range s.Local.Troupe.All() {
			if b, ok := a.(*broker.Broker); ok {
				b.Settle(ctx)
			}
		}
		err = s.Ingest.Sync(ctx)
	}
	return &nodev1.AwaitModelResponse{}, err
}

func (s *peers) Identify(ctx context.Context, _ *nodev1.IdentifyRequest) (*nodev1.IdentifyResponse, error) {
	_, err := access.Component(ctx, s.Model.Tree())
	return &nodev1.IdentifyResponse{Epoch: s.Ingest.Journal.Epoch()}, err
}

func (s *peers) Inspect(ctx context.Context, _ *nodev1.InspectRequest) (*nodev1.InspectResponse, error) {
	if _, err := access.Component(ctx, s.Model.Tree()); err != nil {
		return nil, err
	}
	figures := s.Local.Inspect()
	for _, store := range slices.Sorted(maps.Keys(figures.Flows)) {
		if queued := figures.Flows[store].GetLedger().GetQueued(); queued > 0 && s.Model.Tree().Lost(store) {
			own := figures.Warnings[s.Local.Self]
			own.List = append(own.List, fmt.Sprintf("points wait (%d) for %s, which was created after the state that the master was restored to: "+
				"`ctl create KIND PATH --id %d` delivers them, and `ctl rm --force` after that drops them", queued, s.Ingest.StorePath(store), store))
		}
	}
	for _, id := range slices.Sorted(maps.Keys(figures.Shelf)) {
		if count := figures.Shelf[id].Entries; count > 0 && s.Model.Tree().Lost(id) {
			own := figures.Warnings[s.Local.Self]
			own.List = append(own.List, fmt.Sprintf("entries are set aside (%d) for an object that the restored master lacks: `ctl create KIND PATH --id %d` has them again", count, id))
		}
	}
	return figures, nil
}

func (s *peers) Lookup(req *nodev1.LookupRequest, stream grpc.ServerStreamingServer[nodev1.LookupResponse]) error {
	tree := s.newest()
	caller, err := access.Component(stream.Context(), tree)
	if err != nil {
		return err
	}
	var found []*model.Object
	switch object := req.Object.(type) {
	case *nodev1.LookupRequest_ChildrenOf:
		found = tree.Children(object.ChildrenOf)
	case *nodev1.LookupRequest_Id:
		found = append(found, tree.ByID(object.Id))
	case *nodev1.LookupRequest_Path:
		o := tree.Get(object.Path)
		if id := s.Ingest.LocalID(object.Path); id != 0 && o == nil { // the master has yet to list it
			o = &model.Object{ID: id, Path: object.Path, Kind: kind.ItemKind}
		}
		found = append(found, o)
	}
	found = slices.DeleteFunc(found, func(o *model.Object) bool { return o == nil || !tree.Reaches(caller, o.Path) })
	return sendObjects(tree, slices.Values(found), func(chunk []*pb.Object) error { return stream.Send(&nodev1.LookupResponse{Objects: chunk}) })
}
