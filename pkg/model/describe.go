package model

import (
	"strings"
	"sync"

	nodev1 "penstock/proto/penstock/node/v1"
)

// Define gives an item's definition, with all that it inherits: a store's host may not have the objects above it.
// The item need not be in the tree.
func (t *Tree) Define(prpID uint64, path, properties string) *nodev1.Item {
	item := &nodev1.Item{PrpId: prpID, Path: path, Properties: properties}
	t.ruling.nearest(path, func(o *Object) bool {
		if place := o.Spec.Base().ISA95; place != nil {
			item.Levels = append(item.Levels, &nodev1.Level{Name: o.Name(), Level: place.Level, ExportName: place.ExportName, Id: place.ID})
		}
		if o.Kind.IsSource() {
			item.Protocol = strings.ToLower(strings.TrimSuffix(string(o.Kind), "Input"))
		}
		return false
	})
	return item
}

// VetItems refuses definitions with paths that are not below a node's component, by its present name or a former.
// An honest node is refused only while its model and the tree differ on that name, since it stores paths relative to itself.
//
// Its backlog may for good have an id that is another's by now, as after a restore. So such a definition only loses
// its properties: stores then take it for an item that the model lacks, and go by its path.
func (t *Tree) VetItems(node uint64, items []*nodev1.Item) error {
	if len(items) == 0 {
		return nil
	}
	sender, err := t.component(node)
	if err != nil {
		return err
	}
	leases := sync.OnceValue(t.leases)
	for _, item := range items {
		if !Within(item.Path, sender.Path) && !sender.hadAbove(item.Path) {
			return Refuse(ErrDenied, "%.200q is not below %s", item.Path, sender.Path)
		}
		id := ObjectID(item.PrpId)
		if InLease(node, id) {
			continue
		}
		holder := t.ByID(id)
		if holder == nil {
			holder = leases().holder(id)
		}
		if holder != nil && !Within(holder.Path, sender.Path) {
			item.Properties = ""
		}
	}
	return nil
}
