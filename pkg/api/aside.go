package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/identity/access"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	pb "penstock/proto/penstock/v1"
)

// shelves is one store's entries, on its host and on those that it had before.
type shelves struct {
	*Node
	store   *model.Object
	holders []*model.Object
	// missing says that a component out of reach may hold more.
	missing error
}

func (n *Node) shelves(ctx context.Context, store *model.Object) *shelves {
	holders, missing := n.Surveyor.Survey(ctx, n.Model.Tree()).Shelves(store)
	s := &shelves{Node: n, store: store, holders: holders}
	if len(missing) > 0 {
		s.missing = grpcstatus.Errorf(codes.Unavailable, "%s cannot be reached, and may hold entries of %s", missing[0].Path, store.Path)
	}
	return s
}

// asking gives the context of a call to a holder. Only the store's host may ask in its own name.
func (s *shelves) asking(ctx context.Context) context.Context {
	if s.Model.Tree().Owner(s.store.Path).ID == s.Self {
		return ctx
	}
	return access.OnBehalf(ctx)
}

// list yields the entries with those ids, or all. One that two hosts have set aside comes once.
func (s *shelves) list(ctx context.Context, ids []uint64, outline bool) iter.Seq2[*nodev1.ShelfEntry, error] {
	return func(yield func(*nodev1.ShelfEntry, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		req, seen := &nodev1.ListShelfRequest{Store: s.store.ID, Ids: ids, Outline: outline}, map[uint64]bool{}
		for _, holder := range s.holders {
			// A script's message may be larger than any request.
			stream, err := nodev1.NewPeerServiceClient(s.Conn(holder.ID)).ListShelf(s.asking(ctx), req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
			for err == nil {
				var entry *nodev1.ShelfEntry
				if entry, err = stream.Recv(); err == nil && !seen[entry.Aside.Id] {
					if seen[entry.Aside.Id] = true; !yield(entry, nil) {
						return
					}
				}
			}
			if !errors.Is(err, io.EOF) {
				yield(nil, err)
				return
			}
		}
	}
}

// check refuses ids that are not there, and a request for all while some may be out of reach.
func (s *shelves) check(ctx context.Context, ids []uint64) error {
	if len(ids) == 0 {
		return s.missing
	}
	found := map[uint64]bool{}
	for entry, err := range s.list(ctx, ids, true) {
		if err != nil {
			return err
		}
		found[entry.Aside.Id] = true
	}
	i := slices.IndexFunc(ids, func(id uint64) bool { return !found[id] })
	if i < 0 {
		return nil
	} else if s.missing != nil {
		return s.missing
	}
	return model.Refuse(model.ErrNotFound, "%s has set aside nothing with the id %d", s.store.Path, ids[i])
}

// clear takes entries off every shelf, and counts them.
func (s *shelves) clear(ctx context.Context, ids []uint64, replayed bool) (uint64, error) {
	var cleared []uint64
	for _, holder := range s.holders {
		req := &nodev1.ClearShelfRequest{Store: s.store.ID, Ids: ids, Replayed: replayed}
		answer, err := nodev1.NewPeerServiceClient(s.Conn(holder.ID)).ClearShelf(s.asking(ctx), req)
		if err != nil {
			return 0, err
		}
		cleared = append(cleared, answer.Ids...)
	}
	slices.Sort(cleared)
	return uint64(len(slices.Compact(cleared))), nil
}

func (s *statuses) ListAside(req *pb.ListAsideRequest, stream grpc.ServerStreamingServer[pb.Aside]) error {
	ctx := stream.Context()
	store, _, err := s.store(ctx, access.View, req.Path)
	if err != nil {
		return err
	}
	var ids []uint64
	if req.Id != 0 {
		ids = []uint64{req.Id}
	}
	shelves := s.shelves(ctx, store)
	for entry, err := range shelves.list(ctx, ids, !req.WithPayload) {
		shown := entry.GetAside()
		if err == nil && req.WithPayload {
			shown, err = aside.Show(entry)
		}
		if err != nil {
			return err
		}
		if err := stream.Send(shown); err != nil || req.Id != 0 {
			return err
		}
	}
	return shelves.missing
}

func (s *statuses) PurgeAside(ctx context.Context, req *pb.PurgeAsideRequest) (*pb.PurgeAsideResponse, error) {
	store, _, err := s.store(ctx, access.Edit, req.Path)
	if err != nil {
		return nil, err
	}
	shelves := s.shelves(ctx, store)
	if err := shelves.check(ctx, req.Ids); err != nil {
		return nil, err
	}
	purged, err := shelves.clear(ctx, req.Ids, false)
	return &pb.PurgeAsideResponse{Purged: purged}, err
}

func (s *statuses) ReplayAside(ctx context.Context, req *pb.ReplayAsideRequest) (*pb.ReplayAsideResponse, error) {
	store, host, err := s.store(ctx, access.Edit, req.Path)
	if err != nil {
		return nil, err
	} else if host != nil {
		return host.ReplayAside(access.OnBehalf(ctx), req)
	}
	desk, err := s.desk(ctx, store)
	if err != nil {
		return nil, err
	}
	shelves := s.shelves(ctx, store)
	if err := shelves.check(ctx, req.Ids); err != nil {
		return nil, err
	}
	answer, err := desk.Replay(ctx, shelves.list(ctx, req.Ids, false), func(ctx context.Context, ids []uint64) error {
		_, err := shelves.clear(ctx, ids, true)
		return err
	})
	return answer, refusal(store, err)
}

func (s *statuses) SkipPoint(ctx context.Context, req *pb.SkipPointRequest) (*pb.SkipPointResponse, error) {
	store, host, err := s.store(ctx, access.Edit, req.Path)
	if err != nil {
		return nil, err
	} else if host != nil {
		return host.SkipPoint(access.OnBehalf(ctx), req)
	}
	desk, err := s.desk(ctx, store)
	if err != nil {
		return nil, err
	}
	entry, err := desk.Skip(ctx)
	if err != nil {
		return nil, refusal(store, err)
	}
	s.Log.Warn("skipped a point", "store", store.Path, "item", entry.Item, "saf_id", entry.SafId, "reason", entry.Reason)
	return &pb.SkipPointResponse{Entry: entry}, nil
}

// desk waits for a store of this node that is starting, as it is just after an edit.
func (s *statuses) desk(ctx context.Context, store *model.Object) (*aside.Desk, error) {
	const startPatience = 10 * time.Second
	if !s.Model.Tree().Enabled(store.Path) {
		return nil, refusal(store, errors.New("it is disabled: enable it first"))
	}
	running := s.Local.Troupe.All()[store.ID]
	if waiting, ok := running.(*actor.Waiting); ok {
		return nil, refusal(store, waiting.Cause)
	}
	keeper, ok := running.(aside.Store)
	if !ok {
		return nil, refusal(store, errors.New("it sets nothing aside"))
	}
	whole, err := s.Model.Tree().Connected(store)
	if err != nil {
		return nil, refusal(store, err)
	}
	for deadline, tick := time.Now().Add(startPatience), time.Tick(10*time.Millisecond); ; <-tick {
		desk, err := keeper.Desk(whole)
		if !errors.Is(err, aside.ErrStarting) || ctx.Err() != nil || time.Now().After(deadline) {
			return desk, refusal(store, err)
		}
	}
}

// refusal keeps the code of another node's error.
func refusal(store *model.Object, err error) error {
	if _, coded := grpcstatus.FromError(err); coded {
		return err
	}
	return grpcstatus.Error(codes.FailedPrecondition, aside.Brief(fmt.Sprintf("%s: %v", store.Path, err)))
}

// shelved finds a store for a node that asks for a user with the right, or in whose subtree it is.
// It gives nil for a removed one, whose entries are swept.
func (s *peers) shelved(ctx context.Context, right access.Right, id uint64) (*model.Object, access.Caller, error) {
	tree := s.Model.Tree()
	caller, err := access.Identify(ctx, tree)
	switch store := tree.ByID(id); {
	case err != nil:
		return nil, caller, err
	case !caller.Relayed:
		return nil, caller, model.Refuse(model.ErrDenied, "only nodes may make this call")
	case store == nil:
		return nil, caller, nil
	case caller.Component != nil: // what its scripts may view does not count
		return store, caller, caller.May(access.Edit, store.Path)
	default:
		return store, caller, caller.May(right, store.Path)
	}
}

func (s *peers) ListShelf(req *nodev1.ListShelfRequest, stream grpc.ServerStreamingServer[nodev1.ShelfEntry]) error {
	if store, _, err := s.shelved(stream.Context(), access.View, req.Store); err != nil || store == nil {
		return err
	}
	for entry, err := range s.Shelf.List(req.Store, req.Ids) {
		if err == nil && req.Outline {
			entry, err = aside.Outline(entry)
		}
		if err == nil {
			err = stream.Send(entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *peers) ClearShelf(ctx context.Context, req *nodev1.ClearShelfRequest) (*nodev1.ClearShelfResponse, error) {
	answer := &nodev1.ClearShelfResponse{}
	store, caller, err := s.shelved(ctx, access.Edit, req.Store)
	switch {
	case err != nil, store == nil:
	case req.Replayed && caller.Component == nil:
		err = model.Refuse(model.ErrDenied, "only a store's host can say that entries were replayed")
	case req.Replayed:
		answer.Ids, err = s.Shelf.Replayed(store.ID, req.Ids)
	default:
		answer.Ids, err = s.Shelf.Purge(store.ID, store.Path, req.Ids)
	}
	return answer, err
}
