package model

import (
	"strings"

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
