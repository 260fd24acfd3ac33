package ingest

import (
	"fmt"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Describe implements flow.Catalog. An item that left the model keeps its last path.
func (in *Ingest) Describe(prpID, safID uint64) *nodev1.Item {
	in.mu.Lock()
	defer in.mu.Unlock()
	c, described := &in.catalog, &nodev1.Item{PrpId: prpID}
	for _, name := range c.former[prpID] {
		if safID < name.Until {
			described.Path = c.absolute(name.Path)
			return described
		}
	}
	if object := c.tree.ByID(model.ObjectID(prpID)); object != nil && object.Kind == kind.ItemKind {
		described.Path, described.Properties = object.Path, object.Properties // an item has no secrets
	} else if it := c.items[prpID]; it != nil {
		described.Path = it.path
	} else { // damage took its name before the master had it
		described.Path = c.absolute(fmt.Sprint("unnamed/", prpID))
	}
	return described
}

// Revision implements flow.Catalog.
func (in *Ingest) Revision(safID uint64) uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.catalog.revision + uint64(in.catalog.cutoffsBefore(safID))
}

// cutoffsBefore counts the times that ids changed their meaning, up to a point.
func (c *catalog) cutoffsBefore(safID uint64) int {
	passed, _ := slices.BinarySearch(c.cutoffs, safID+1)
	return passed
}

func (in *Ingest) cutoffsBefore(safID uint64) int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.catalog.cutoffsBefore(safID)
}

// Unlisted gives the oldest of the items that were created here and that the
// model lacks, up to about size bytes. Their paths are relative to the component.
func (in *Ingest) Unlisted(size int) (items []*nodev1.NewItem) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, it := range in.catalog.unlisted {
		if size -= len(it.path); size < 0 {
			break
		}
		items = append(items, &nodev1.NewItem{Id: model.ObjectID(it.id), Path: in.catalog.relative(it.path)})
	}
	return items
}

// Created is signalled when Unlisted may have grown.
func (in *Ingest) Created() <-chan struct{} { return in.created }

// LocalID gives the object id of an item that the model lacks, or 0.
func (in *Ingest) LocalID(path string) uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	if it := in.catalog.local[path]; it != nil {
		return model.ObjectID(it.id)
	}
	return 0
}
