package buffer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// fetchedFor is how long an object from another node's slice is trusted.
const fetchedFor = 5 * time.Second

// objects shows the model to one instance of a script.
type objects struct {
	router *push.Router
	// items are the definitions that came with the call's flow. They spare a script that enriches points any routed call.
	items   map[uint64]*nodev1.Item
	decoded map[uint64]*model.Object

	fetched   map[any]*model.Object // by path and by id; nil if there is none
	fetchedAt time.Time
	edited    map[string]bool // paths whose definitions in items are behind, until fetched expires

	reach
}

func newObjects(router *push.Router) *objects {
	return &objects{router: router, decoded: map[uint64]*model.Object{}}
}

func (o *objects) begin(items map[uint64]*nodev1.Item) {
	if o.items, o.cutOff = items, false; time.Since(o.fetchedAt) > fetchedFor {
		o.fetched, o.edited, o.fetchedAt = map[any]*model.Object{}, map[string]bool{}, time.Now()
	}
}

// Object finds an object here or at its owner.
func (o *objects) Object(ctx context.Context, path string) (*model.Object, error) {
	tree := o.router.Model.Tree()
	owner := tree.Owner(path)
	if found := tree.Get(path); found != nil || owner == nil {
		return found, nil
	}
	if o.edited[path] { // the master has the edit for certain
		owner = tree.ByID(model.MasterID)
	}
	return o.fetch(ctx, owner.ID, path, &nodev1.LookupRequest{Object: &nodev1.LookupRequest_Path{Path: path}})
}

// ObjectByID finds an object here, in the flow or at the master.
func (o *objects) ObjectByID(ctx context.Context, id uint64) (_ *model.Object, err error) {
	item := o.items[model.ValueID(id)]
	// An id in a backlog may since have been given to another item; the flow knows what it meant.
	if found := o.router.Model.Tree().ByID(id); found != nil && (item == nil || item.Path == found.Path) {
		return found, nil
	}
	if item == nil || o.edited[item.Path] {
		return o.fetch(ctx, model.MasterID, id, &nodev1.LookupRequest{Object: &nodev1.LookupRequest_Id{Id: id}})
	}
	if known := o.decoded[id]; known == nil || known.Path != item.Path || known.Properties != cmp.Or(item.Properties, schema.None) {
		o.decoded[id], err = model.NewObject(id, item.Path, kind.ItemKind, item.Properties)
	}
	return o.decoded[id], err
}

func (o *objects) fetch(ctx context.Context, from uint64, key any, req *nodev1.LookupRequest) (*model.Object, error) {
	if found, ok := o.fetched[key]; ok {
		return found, nil
	}
	found, err := o.lookUp(ctx, from, req)
	if err != nil {
		return nil, err
	}
	if o.fetched[key] = nil; len(found) > 0 {
		o.fetched[key] = found[0]
	}
	return o.fetched[key], nil
}

func (o *objects) lookUp(ctx context.Context, from uint64, req *nodev1.LookupRequest) (found []*model.Object, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := nodev1.NewPeerServiceClient(o.router.Conn(from)).Lookup(ctx, req)
	for err == nil {
		var answer *nodev1.LookupResponse
		answer, err = stream.Recv()
		for _, p := range answer.GetObjects() {
			object, err := model.NewObject(p.Id, p.Path, kind.Name(p.Kind), p.Properties)
			if err != nil {
				return nil, err
			}
			found = append(found, object)
		}
	}
	if errors.Is(err, io.EOF) {
		return found, nil
	}
	return nil, o.plain(err)
}

// Children asks their owner, unless they are in this slice.
func (o *objects) Children(ctx context.Context, path string) ([]*model.Object, error) {
	tree := o.router.Model.Tree()
	if owner := tree.Owner(path); owner != nil && !model.Within(path, tree.ByID(o.router.Self).Path) {
		return o.lookUp(ctx, owner.ID, &nodev1.LookupRequest{Object: &nodev1.LookupRequest_ChildrenOf{ChildrenOf: path}})
	}
	return tree.Children(path), nil
}

// Good asks for the status. An object with no state of its own is good while it is enabled.
func (o *objects) Good(ctx context.Context, path string) (bool, error) {
	tree := o.router.Model.Tree()
	if object := tree.Get(path); object == nil || !object.Kind.IsComponent() && !object.Kind.IsStore() && !object.Kind.IsSource() {
		return tree.Enabled(path), nil
	}
	answer, err := api.NewStatusServiceClient(o.router.Conn(o.router.Self)).Status(ctx, &api.StatusRequest{Path: path})
	return err == nil && answer.Objects[0].State == actor.Good, o.plain(err)
}

// SetProperties returns once the change is in effect here.
func (o *objects) SetProperties(ctx context.Context, path, patch string) error {
	master := nodev1.NewMasterServiceClient(o.router.Conn(model.MasterID))
	answer, err := master.SetCustom(ctx, &nodev1.SetCustomRequest{Path: path, Patch: patch})
	if err == nil {
		peer := nodev1.NewPeerServiceClient(o.router.Conn(o.router.Self))
		_, err = peer.AwaitModel(ctx, &nodev1.AwaitModelRequest{Version: answer.Version})
	}
	clear(o.fetched)
	o.edited[path] = true
	return o.plain(err)
}
