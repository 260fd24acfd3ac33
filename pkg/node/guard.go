package node

import (
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// guard is the flow.Guard of one version of the model.
type guard struct {
	*Node
	tree *model.Tree
}

func (g guard) Check(source uint64, items []*nodev1.Item) error {
	if source == g.id { // whose ingest may be a version ahead
		return nil
	}
	return g.tree.VetItems(source, items)
}

func (g guard) Refused(source, store uint64, cause error) {
	g.Log.Warn("a source's points wait in its journal, unless a later model shows that they are its own",
		"source", g.name(source), "store", g.name(store), "cause", cause)
}
