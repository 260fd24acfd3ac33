package buffer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/ingest"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/push"
	"penstock/pkg/script"
	"penstock/pkg/store"
	"penstock/pkg/vqt"
)

// A script's writes are passed on when they reach either limit, and at the end of its call.
const (
	batchPoints = 8192
	batchSize   = 1 << 20
)

// values reads and writes items for one instance of a script.
type values struct {
	router *push.Router
	stream *push.Stream // nil until the first write, and after a failure
	abort  context.CancelFunc
	waits  *waits

	tree     *model.Tree
	confined confinement // as of tree
	alone    bool        // as Router.Alone, as of tree
	via      []uint64
	targets  map[string]*target // by the name that the script used, and by path; as of tree and via
	paths    []string           // the stream's table of names
	indexes  map[string]uint64

	// Of the call in progress.
	call     uint64
	batch    vqt.Batch
	size     int
	receipts []push.Receipt
	failure  error
	reach
}

// target is an item that a script has named.
type target struct {
	path     string
	owner    uint64
	declared vqt.Type
	index    uint64
	writable bool // checked, and in the table of names
	// latest is the value that the script wrote or fetched in that call.
	latest   vqt.Point
	hasValue bool
	call     uint64
}

func newValues(router *push.Router, waits *waits) *values {
	return &values{router: router, waits: waits, indexes: map[string]uint64{}}
}

func (v *values) begin(tree *model.Tree, upstream []uint64, buffer uint64) {
	v.cutOff = false
	if v.call++; tree != v.tree || !slices.Equal(upstream, v.via[:len(v.via)-1]) {
		v.tree, v.via, v.targets = tree, append(slices.Clone(upstream), buffer), map[string]*target{}
		v.alone = v.router.Alone(tree)
	}
}

func (v *values) target(name string) (*target, error) {
	if t := v.targets[name]; t != nil {
		return t, nil
	}
	path, owner, err := v.router.Locate(v.tree, "", name)
	if err == nil {
		err = v.confined.check(path)
	}
	if err != nil {
		return nil, err
	}
	t := v.targets[path]
	if t == nil {
		t = &target{path: path, owner: owner.ID}
		if o := v.tree.Get(path); o != nil && o.Kind == kind.ItemKind {
			t.declared = o.Spec.(*kind.Item).Type
		}
	}
	v.targets[name], v.targets[path] = t, t
	return t, nil
}

// SetValue implements script.Host. It refuses what it can at once, so that the error has the script's line.
func (v *values) SetValue(ctx context.Context, name string, p vqt.Point) error {
	t, err := v.target(name)
	if err == nil && !t.writable {
		err = v.admit(t)
	}
	if err != nil {
		return err
	}
	if t.declared != vqt.Null && t.declared != p.Value.Type {
		if p.Value, err = script.Convert(p.Value, t.declared); err != nil {
			return fmt.Errorf("%s is declared as %s: %w", t.path, t.declared, err)
		}
	}
	p.Item = t.index
	t.latest, t.hasValue, t.call = p, true, v.call
	v.batch.Append(p)
	if v.size += p.Size(); v.batch.Len() >= batchPoints || v.size >= batchSize {
		v.flush(ctx)
	}
	return store.Plain(v.failure)
}

func (v *values) admit(t *target) error {
	name, self := t.path, v.tree.ByID(v.router.Self)
	err := v.tree.CanHoldItem(t.path)
	switch {
	case t.owner == self.ID:
		// If the component is renamed during the call, the old path is its parent's.
		name, err = strings.TrimPrefix(t.path, self.Path+"/"), v.router.Ingest.Check(v.ownPath(t), v.via)
	case err == nil && model.Within(t.path, self.Path): // of other items, only their owner knows the stores
		err = v.tree.CheckLoop(t.path, v.tree.Stores(t.path), v.via)
	}
	if err != nil {
		return err
	}
	var known bool
	if t.index, known = v.indexes[name]; !known {
		t.index, v.paths = uint64(len(v.paths)), append(v.paths, name)
		v.indexes[name] = t.index
	}
	t.writable = true
	return nil
}

// ownPath gives the path that one of this component's items has by now.
func (v *values) ownPath(t *target) string {
	if tree := v.router.Model.Tree(); tree != v.tree {
		return tree.ByID(t.owner).Path + strings.TrimPrefix(t.path, v.tree.ByID(t.owner).Path)
	}
	return t.path
}

func (v *values) flush(ctx context.Context) {
	if v.failure == nil && v.batch.Len() > 0 {
		if v.stream == nil {
			lasting, abort := context.WithCancel(context.WithoutCancel(ctx))
			v.stream, v.abort = v.router.NewStream(lasting, nil), abort
			v.stream.Resume(func(cause error) { v.waits.set(v, fmt.Errorf("setvalue is waiting: %w", store.Plain(cause))) })
		}
		defer context.AfterFunc(ctx, v.abort)()
		receipt, err := v.stream.Send(push.Request{Points: &v.batch, Names: v.paths, Origin: ingest.Origin{Via: v.via}})
		v.receipts, v.failure = append(v.receipts, receipt), err
	}
	v.batch.Reset()
	v.size = 0
}

// awaitWrites returns nil once the owners have synced all of the call's writes.
func (v *values) awaitWrites(ctx context.Context) error {
	defer v.waits.set(v, nil)
	v.flush(ctx)
	err := v.failure
	for i := 0; err == nil && i < len(v.receipts); i++ {
		err = v.receipts[i].Wait(ctx)
	}
	if v.receipts, v.failure = nil, nil; err != nil {
		v.closeStream()
		v.cutOff = v.cutOff || status.Code(err) != codes.InvalidArgument && !errors.Is(err, model.ErrInvalid)
		return fmt.Errorf("setvalue: %w", store.Plain(err))
	}
	return nil
}

func (v *values) closeStream() {
	if v.stream != nil {
		v.abort()
		v.stream.Close()
		v.stream = nil
	}
}

// GetValue implements script.Host. Another component's item is fetched once in a call.
func (v *values) GetValue(ctx context.Context, path string) (p vqt.Point, ok bool, err error) {
	t, err := v.target(path)
	switch {
	case err != nil:
		return p, false, err
	case t.call == v.call:
		return t.latest, t.hasValue, nil
	case t.owner == v.router.Self && v.alone:
		p, ok = v.router.Ingest.Read(v.ownPath(t))
		return p, ok, nil
	}
	if p, ok, err = v.router.Read(ctx, t.owner, t.path); err != nil {
		return p, false, v.plain(err)
	}
	t.latest, t.hasValue, t.call = p, ok, v.call
	return p, ok, nil
}
