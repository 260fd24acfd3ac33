package ingest

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/vqt"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Describe implements flow.Catalog. An item that left the model keeps its last path, even if a restored master gives its id to another component.
func (in *Ingest) Describe(prpID, safID uint64) *nodev1.Item {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := &in.catalog
	for _, name := range c.former[prpID] {
		if safID < name.Until {
			return c.tree.Define(prpID, c.absolute(name.Path), "")
		}
	}
	if object := c.tree.ByID(model.ObjectID(prpID)); object != nil && object.Kind == kind.ItemKind && model.Within(object.Path, c.self.Path) {
		return c.tree.Define(prpID, object.Path, in.withUnits(object.Path, object.Properties)) // an item has no secrets
	} else if it := c.items[prpID]; it != nil {
		return c.tree.Define(prpID, it.path, in.withUnits(it.path, ""))
	}
	// Damage took its name before the master had it.
	return c.tree.Define(prpID, c.absolute(fmt.Sprint("unnamed/", prpID)), "")
}

// Current yields the definition and current value of each item that has one and is wanted, in the order of their ids.
func (in *Ingest) Current(wanted func(path string) bool) iter.Seq2[*nodev1.Item, vqt.Point] {
	return func(yield func(*nodev1.Item, vqt.Point) bool) {
		in.mu.Lock()
		ids := slices.Collect(maps.Keys(in.catalog.items))
		in.mu.Unlock()
		slices.Sort(ids)
		for _, id := range ids {
			if path, p, ok := in.current(id); ok && wanted(path) && !yield(in.Describe(id, math.MaxUint64), p) {
				return
			}
		}
	}
}

// current gives nothing for an item that was removed, or whose path has another id by now.
func (in *Ingest) current(prpID uint64) (path string, p vqt.Point, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := &in.catalog
	it := c.items[prpID]
	if it == nil {
		return "", p, false
	}
	path, p = it.path, it.current
	if object := c.tree.ByID(model.ObjectID(prpID)); object != nil {
		path = object.Path
	}
	p.Item = prpID
	return path, p, it.hasValue && c.find(path) == it
}

// Revision implements flow.Catalog.
func (in *Ingest) Revision(safID uint64) uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.catalog.revision + uint64(in.catalog.cutoffsBefore(safID))
}

// Listed implements flow.Catalog.
func (in *Ingest) Listed() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.catalog.self.Node.NextItem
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
