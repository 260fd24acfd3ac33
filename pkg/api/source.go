package api

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/publisher"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// sources answers the hosts of publishers about this node's journal and items.
type sources struct {
	nodev1.UnimplementedSourceServiceServer
	*Node
}

// hosted gives a publisher that the caller runs.
func (s *sources) hosted(ctx context.Context, tree *model.Tree, id uint64) (*model.Object, error) {
	caller, err := access.Component(ctx, tree)
	if err != nil {
		return nil, err
	}
	o := tree.ByID(id)
	if o == nil || o.Kind != kind.PublisherKind || tree.Owner(o.Path).ID != caller.ComponentID() {
		return nil, model.Refuse(model.ErrDenied, "as far as this source knows, %s does not run that publisher", caller.Path)
	}
	return o, nil
}

func (s *sources) Pending(ctx context.Context, req *nodev1.PendingRequest) (*nodev1.PendingResponse, error) {
	if _, err := s.hosted(ctx, s.Model.Tree(), req.Store); err != nil {
		return nil, err
	}
	end := s.Ingest.Journal.Cursor(req.Store).Accepted
	first, _ := s.Ingest.Journal.Completed(req.Store, req.Seen).Gap(0)
	return &nodev1.PendingResponse{First: first, End: end}, nil
}

func (s *sources) Release(ctx context.Context, req *nodev1.ReleaseRequest) (*nodev1.ReleaseResponse, error) {
	if _, err := s.hosted(ctx, s.Model.Tree(), req.Store); err != nil {
		return nil, err
	}
	s.Ingest.Journal.Acknowledge(req.Store, req.Completed)
	return &nodev1.ReleaseResponse{}, s.Ingest.Journal.Flush()
}

// wanted gives a publisher's host only the items whose points it gets anyway.
func (s *sources) wanted(ctx context.Context, req *nodev1.CurrentRequest) (func(path string) bool, error) {
	tree := s.Model.Tree()
	if req.GetStore() == 0 {
		item, err := viewable(ctx, tree, req.GetPath())
		return func(path string) bool { return path == item }, err
	}
	o, err := s.hosted(ctx, tree, req.GetStore())
	if err != nil {
		return nil, err
	}
	tags := publisher.Select(o.Spec.(*kind.Publisher))
	return func(path string) bool {
		_, selected := tags.Find(path)
		return selected && slices.Contains(tree.Stores(path), o.ID) && tree.Enabled(path)
	}, nil
}

func (s *sources) Current(req *nodev1.CurrentRequest, stream grpc.ServerStreamingServer[nodev1.Values]) error {
	const chunkSize = 256 << 10
	wanted, err := s.wanted(stream.Context(), req)
	if err != nil {
		return err
	}
	var items []*nodev1.Item
	var points []vqt.Point
	size := 0
	for item, p := range s.Ingest.Current(wanted) {
		if items, points, size = append(items, item), append(points, p), size+proto.Size(item)+p.Size(); size >= chunkSize {
			if err := stream.Send(valuesOf(items, points)); err != nil {
				return err
			}
			items, points, size = nil, nil, 0
		}
	}
	return stream.Send(valuesOf(items, points))
}

func valuesOf(items []*nodev1.Item, points []vqt.Point) *nodev1.Values {
	if len(points) == 0 {
		return &nodev1.Values{}
	}
	var batch vqt.Batch
	for _, p := range points {
		batch.Append(p)
	}
	return &nodev1.Values{Items: items, Points: new(vqt.Codec).Encode(&batch)}
}

func (s *sources) Watch(req *nodev1.WatchRequest, stream grpc.ServerStreamingServer[nodev1.Values]) error {
	ctx, tree, path := stream.Context(), s.Model.Tree(), req.Path
	o, err := s.hosted(ctx, tree, req.Store)
	if err != nil {
		return err
	}
	switch spec := o.Spec.(*kind.Publisher); {
	case path == "" || path != spec.EnableTag && path != spec.TriggerTag():
		return model.Refuse(model.ErrDenied, "as far as its owner knows, the publisher does not follow that tag")
	case !model.Within(path, tree.Reach(o.Path)):
		return model.Refuse(model.ErrDenied, "the publisher is confined to %s", tree.Reach(o.Path))
	}
	tail, points := s.Ingest.Follow(path)
	defer tail.Close()
	for {
		if err := stream.Send(valuesOf(nil, points)); err != nil {
			return err
		}
		for points = nil; len(points) == 0; {
			seen, err := tail.Next(ctx)
			if err != nil {
				return err
			}
			for i, p := range seen.Points {
				if seen.Paths[i] == path { // and not an item below it
					points = append(points, p)
				}
			}
		}
	}
}
