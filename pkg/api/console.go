package api

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"penstock/pkg/aside"
	"penstock/pkg/identity/access"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

const (
	usualPage   = 100
	largestPage = 1000
	maxSearch   = 256 // bytes
)

type consoles struct {
	pb.UnimplementedConsoleServiceServer
	*Node
}

func (s *consoles) Introduce(ctx context.Context, _ *pb.IntroduceRequest) (*pb.IntroduceResponse, error) {
	tree := s.Model.Tree()
	root, caller, err := viewedByUser(ctx, tree, "")
	if err != nil {
		return nil, err
	}
	return &pb.IntroduceResponse{User: caller.User.Name, Role: caller.User.Role, Root: root, Node: tree.Label(tree.ByID(s.Local.Self))}, nil
}

// Explore asks the master, since a slice lacks other sites' items, and does without it when it is out of reach.
func (s *consoles) Explore(ctx context.Context, req *pb.ExploreRequest) (*pb.ExploreResponse, error) {
	tree := s.Model.Tree()
	path, caller, err := viewedByUser(ctx, tree, req.Path)
	if err != nil {
		return nil, err
	}
	answer := &pb.ExploreResponse{}
	if s.Self != model.MasterID && !caller.Relayed {
		whole, err := pb.NewConsoleServiceClient(s.Conn(model.MasterID)).Explore(access.OnBehalf(ctx), req)
		if answer.CutOff = grpcstatus.Code(err) == codes.Unavailable; !answer.CutOff {
			return whole, err
		}
	}
	matches, err := matcher(ctx, tree, req)
	switch {
	case err != nil:
		return nil, err
	case tree.Get(path) == nil:
		return nil, tree.Missing(path)
	case req.After != "" && (!model.Within(req.After, path) || req.After == path || matches == nil && model.Dir(req.After) != path):
		return nil, model.Invalid("after must be the path of an entry from the page before")
	}
	objects := tree.ChildrenAfter(path, req.After)
	if matches != nil {
		objects = tree.WalkAfter(path, req.After)
	}
	answer.Object = entryOf(tree, tree.Get(path))
	for o := range objects {
		if matches != nil && !matches(o) {
			continue
		}
		if answer.More = len(answer.Entries) == int(min(cmp.Or(req.Limit, usualPage), largestPage)); answer.More {
			break
		}
		answer.Entries = append(answer.Entries, entryOf(tree, o))
	}
	return answer, nil
}

// matcher gives nil for a request that searches for nothing.
func matcher(ctx context.Context, tree *model.Tree, req *pb.ExploreRequest) (func(*model.Object) bool, error) {
	if len(req.Search) > maxSearch {
		return nil, model.Invalid("a search may be %d bytes long", maxSearch)
	}
	var store *model.Object
	if req.Store != "" {
		var err error
		if store, _, err = permitted(ctx, tree, access.View, req.Store); err != nil {
			return nil, err
		}
	}
	words := strings.Fields(strings.ToLower(req.Search))
	if len(words) == 0 && store == nil {
		return nil, nil
	}
	return func(o *model.Object) bool {
		text := strings.ToLower(o.Path + " " + o.Spec.Base().DisplayAlias + " " + o.Spec.Base().Description)
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) &&
			(store == nil || o.Kind == kind.ItemKind && slices.Contains(tree.Stores(o.Path), store.ID))
	}, nil
}

func entryOf(tree *model.Tree, o *model.Object) *pb.ExploreEntry {
	place := tree.Place(o.Path)
	entry := &pb.ExploreEntry{
		Path: o.Path, Kind: string(o.Kind), DisplayAlias: aside.Brief(o.Spec.Base().DisplayAlias),
		HasChildren: tree.HasChildren(o.Path), Enabled: place.Enabled, Archive: place.Archive,
	}
	if item, ok := o.Spec.(*kind.Item); ok {
		entry.Units = aside.Brief(item.Units)
	}
	return entry
}

// scripted is a store that can try a script.
type scripted interface {
	Try(ctx context.Context, source, under string) (*pb.TryScriptResponse, error)
}

func (s *consoles) TryScript(ctx context.Context, req *pb.TryScriptRequest) (*pb.TryScriptResponse, error) {
	store, elsewhere, err := s.store(ctx, access.Edit, req.Path)
	switch {
	case err != nil:
		return nil, err
	case store.Kind != kind.BufferKind:
		return nil, model.Invalid("%s is not a buffer: its kind is %s", store.Path, store.Kind)
	case len(req.Script) > model.MaxProperties:
		return nil, model.Invalid("the script takes %d bytes, and the limit is %s", len(req.Script), kind.Size(model.MaxProperties))
	}
	tree := s.Model.Tree()
	if elsewhere != nil {
		return pb.NewConsoleServiceClient(s.Conn(tree.Host(store).ID)).TryScript(access.OnBehalf(ctx), req)
	}
	caller, err := access.User(ctx, tree)
	if err != nil {
		return nil, err
	}
	buffer, ok := s.Local.Troupe.All()[store.ID].(scripted)
	if !ok { // it has not run yet
		buffer = s.Local.Troupe.Understudy(store).(scripted)
	}
	return buffer.Try(ctx, req.Script, caller.User.Under)
}
