package node

import (
	"context"
	"slices"

	"penstock/pkg/actor"
	"penstock/pkg/buffer"
	"penstock/pkg/flow"
	"penstock/pkg/input/simulator"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// followCluster puts each change into effect on the master.
func (n *Node) followCluster(ctx context.Context) error {
	for {
		changed, tree := n.cluster.Changed(), n.cluster.Tree()
		if tree != n.model.Tree() {
			n.apply(tree)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

// followMaster puts each change into effect on any other component. It is cached
// first, so that a restart never goes back behind a version that was in effect.
func (n *Node) followMaster(ctx context.Context) error {
	n.withMaster(ctx, "not following the model; the cached one holds", func(master nodev1.MasterServiceClient) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := master.WatchModel(ctx, &nodev1.WatchModelRequest{Since: n.applied.Tree().Version()})
		for chunks := []*nodev1.Delta(nil); err == nil; {
			var chunk *nodev1.Delta
			if chunk, err = stream.Recv(); err == nil {
				if chunks = append(chunks, chunk); chunk.Last {
					chunks, err = nil, n.patch(chunks)
				}
			}
		}
		return err
	})
	return nil
}

func (n *Node) patch(chunks []*nodev1.Delta) error {
	tree, err := model.Patch(n.applied.Tree(), chunks)
	if err != nil {
		return err
	}
	// Most versions change only other components' items.
	if !slices.ContainsFunc(chunks, func(c *nodev1.Delta) bool { return len(c.Objects)+len(c.Removed) > 0 || c.Registry != nil }) {
		n.applied.Set(tree)
		return nil
	}
	if err := n.cache.Save(tree); err != nil {
		return err
	}
	n.apply(tree)
	return nil
}

func (n *Node) apply(tree *model.Tree) {
	n.ingest.SetModel(tree)
	n.model.Set(tree)
	n.receiver.SetBudget(int64(tree.ByID(n.id).Component().MemoryBudget))
	n.source.Retarget()
	n.troupe.Apply(tree)
	n.shelf.Sweep(tree)
	n.applied.Set(tree)
}

// target says where the points for a store go.
func (n *Node) target(id uint64) flow.Target {
	tree := n.model.Tree()
	store := tree.ByID(id)
	if store == nil {
		if tree.Dropped(id) {
			return flow.Target{Discard: "the store was removed by force"}
		}
		return flow.Target{}
	}
	target := flow.Target{Host: tree.Owner(store.Path).ID}
	if spec, ok := store.Spec.(*kind.Buffer); ok && spec.DisabledSafMode == kind.Discard && !tree.Enabled(store.Path) {
		target.Discard = store.Path + " is disabled, and its disabled_saf_mode is discard"
	}
	return target
}

// cast makes the actor for a store or source.
func (n *Node) cast(o *model.Object) actor.Actor {
	switch o.Kind {
	case kind.BufferKind:
		return buffer.New(buffer.Env{Receiver: n.receiver, Router: n.router, Shelf: n.shelf, Log: n.Log}, o.ID)
	case kind.SimulatorKind:
		return simulator.New(n.router)
	}
	return nil
}
