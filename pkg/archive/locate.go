package archive

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Describe answers for a path that is in a tree's own subtree.
func Describe(tree *model.Tree, req *nodev1.LocateRequest) *nodev1.LocateResponse {
	place := &nodev1.LocateResponse{Set: tree.Archive(req.Path), Stores: tree.Stores(req.Path)}
	switch o := tree.Get(req.Path); {
	case o == nil:
		place.Absence = tree.Missing(req.Path).Error()
	case o.Kind != kind.ItemKind:
		place.Absence = fmt.Sprintf("the kind of %s is %s, and only an item has a history", o.Path, o.Kind)
	default:
		for _, id := range o.IDs() {
			place.Ids = append(place.Ids, model.ValueID(id))
		}
	}
	for _, name := range req.Names {
		if home(tree, name) == req.Path {
			place.Series = append(place.Series, name.Series)
		}
	}
	return place
}

// locate asks the nearest component, from this one upward, whose slice has the path.
func locate(ctx context.Context, r *push.Router, path string, names []Name) (*nodev1.LocateResponse, error) {
	tree, req := r.Model.Tree(), &nodev1.LocateRequest{Path: path, Names: Protos(names)}
	c := tree.ByID(r.Self)
	for c.ID != model.MasterID && !model.Within(path, c.Path) {
		c = tree.Parent(c)
	}
	if c.ID == r.Self {
		return Describe(tree, req), nil
	}
	return nodev1.NewCatalogServiceClient(r.Conn(c.ID)).Locate(ctx, req)
}

// Find gives an archive by its path.
func Find(tree *model.Tree, path string) (*model.Object, error) {
	path, err := model.Clean(path)
	switch o := tree.Get(path); {
	case err != nil:
		return nil, err
	case o == nil:
		return nil, model.Refuse(model.ErrNotFound, "there is no archive at %s", path)
	case o.Kind != kind.ArchiveKind:
		return nil, model.Invalid("%s is not an archive: its kind is %s", path, o.Kind)
	default:
		return o, nil
	}
}

// Route asks the host of the archive that is named, or else those of the item's archives in turn, until one can answer.
// The nearest comes first, and one that is disabled last, since it lacks the latest points.
func Route(ctx context.Context, r *push.Router, item, named string, ask func(host uint64, archive string) error) (err error) {
	tree, archives := r.Model.Tree(), []string{named}
	if named == "" {
		if archives, err = archivesOf(ctx, r, item); err != nil {
			return err
		}
	}
	var first error
	for _, path := range archives {
		if _, err = Find(tree, path); err == nil {
			err = ask(tree.Owner(path).ID, path)
		}
		if code := status.Code(err); code != codes.Unavailable && code != codes.FailedPrecondition {
			return err
		}
		first = cmp.Or(first, err)
	}
	return first
}

func archivesOf(ctx context.Context, r *push.Router, item string) (archives []string, err error) {
	place, err := locate(ctx, r, item, nil)
	if err != nil {
		return nil, err
	}
	tree := r.Model.Tree()
	for _, id := range place.Stores {
		if o := tree.ByID(id); o != nil && o.Kind == kind.ArchiveKind {
			archives = append(archives, o.Path)
		}
	}
	switch {
	case len(archives) > 0:
	case place.Absence != "":
		return nil, model.Refuse(model.ErrNotFound, "%s", place.Absence)
	default:
		return nil, status.Errorf(codes.FailedPrecondition, "the points of %s go to the data store set %q, which has no archive: "+
			"add one to the set, or name the archive that has its earlier points", item, place.Set)
	}
	here := tree.ByID(r.Self)
	distance := func(path string) int {
		if !tree.Enabled(path) {
			return math.MaxInt
		}
		return hops(tree, here, tree.Owner(path))
	}
	slices.SortStableFunc(archives, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	return archives, nil
}

// hops counts the links between two components.
func hops(tree *model.Tree, a, b *model.Object) (count int) {
	for ; a.ID != b.ID; count++ {
		if len(a.Path) > len(b.Path) {
			a = tree.Parent(a)
		} else {
			b = tree.Parent(b)
		}
	}
	return count
}

// history gives that of a path. Cut off from the item's part of the model, it goes by the paths that the points came with.
func (a *Archive) history(ctx context.Context, backend Backend, path string) (History, error) {
	place, unreached := locate(ctx, a.Router, path, nil)
	names, err := backend.Names(ctx, path, place.GetIds())
	switch {
	case err != nil:
	case unreached == nil:
		place, err = locate(ctx, a.Router, path, names)
	case status.Code(unreached) == codes.Unavailable && len(names) > 0:
		place = Describe(model.Empty(), &nodev1.LocateRequest{Path: path, Names: Protos(names)})
	default:
		err = unreached
	}
	if err == nil && len(place.Series) == 0 && place.Absence != "" {
		err = model.Refuse(model.ErrNotFound, "%s", place.Absence)
	}
	h := History{backend, slices.Sorted(slices.Values(place.GetSeries()))}
	slices.Reverse(h.Series)
	return h, err
}
