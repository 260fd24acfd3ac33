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

// CheckSender refuses definitions of items that are not at or below a node's component, as far as the tree can tell.
// A node that is cut off may use a former path of its own.
func (t *Tree) CheckSender(node uint64, items []*nodev1.Item) error {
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
			return Refuse(ErrDenied, "the prp_id %d of %.200q belongs to another component than %s", item.PrpId, item.Path, sender.Path)
		}
	}
	return nil
}
