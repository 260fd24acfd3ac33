package ingest

import "penstock/pkg/model"

// Tree gives the model that writes are judged by, which may be ahead of the node's.
func (in *Ingest) Tree() *model.Tree {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.catalog.tree
}
