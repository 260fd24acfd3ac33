package node

import (
	"context"
	"slices"

	"penstock/pkg/flow"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// keepFollowingCluster puts each change into effect on a node of the master.
func (n *Node) keepFollowingCluster(ctx context.Context) error {
	for {
		changed := n.cluster.Changed()
		n.followCluster()
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

func (n *Node) followCluster() {
	n.applying.Lock()
	defer n.applying.Unlock()
	if tree := n.newestTree(); tree != n.model.Tree() {
		n.applyLocked(tree)
	}
}

// followMaster puts each change into effect on any other component. It is cached
// first, so that a restart never goes back behind a version that was in effect.
func (n *Node) followMaster(ctx context.Context) error {
	n.withMaster(ctx, "not following the model; the cached one holds", func(master nodev1.MasterServiceClient) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := master.WatchModel(ctx, &nodev1.WatchModelRequest{Since: n.applied.Tree().Version(), Era: n.applied.Tree().Era()})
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
	if err := n.cache.Save(tree, chunks...); err != nil {
		return err
	}
	n.apply(tree)
	return nil
}

func (n *Node) apply(tree *model.Tree) {
	n.applying.Lock()
	defer n.applying.Unlock()
	n.applyLocked(tree)
}

func (n *Node) applyLocked(tree *model.Tree) {
	for _, o := range tree.LostSince(n.model.Tree()) {
		n.Log.Warn("the restored master lacks an object: create it with its id, to take up what it had", "kind", o.Kind, "path", o.Path, "id", o.ID)
	}
	n.ingest.SetModel(tree)
	n.model.Set(tree)
	n.source.Retarget()
	n.stage.apply(tree)
	if n.office != nil && !n.office.resting {
		n.office.apply(tree)
	}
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
	if disabledSafMode(store.Spec) == kind.Discard && !tree.Enabled(store.Path) {
		target.Discard = store.Path + " is disabled, and its disabled_saf_mode is discard"
	}
	return target
}

func disabledSafMode(store kind.Spec) string {
	switch spec := store.(type) {
	case *kind.Buffer:
		return spec.DisabledSafMode
	case *kind.Publisher:
		return spec.DisabledSafMode
	}
	return kind.Keep
}
