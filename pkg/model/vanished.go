package model

import (
	"maps"

	journalv1 "penstock/proto/penstock/journal/v1"
)

// keepVanished merges figures into a node's. They only grow, so the higher count is the later.
func (d *draft) keepVanished(id uint64, figures map[uint64]*journalv1.Vanished) {
	node, merged := d.ByID(id), map[uint64]*journalv1.Vanished{}
	maps.Copy(merged, node.Node.Vanished)
	for store, figure := range figures {
		if o := d.ByID(store); o != nil && o.Kind.IsStore() && figure.GetCount() > merged[store].GetCount() {
			merged[store] = figure
		}
	}
	d.setVanished(node, merged)
}

// pruneVanished forgets the figures of stores that are gone.
func (d *draft) pruneVanished() {
	for _, node := range d.Nodes() {
		kept := maps.Clone(node.Node.Vanished)
		maps.DeleteFunc(kept, func(store uint64, _ *journalv1.Vanished) bool { return d.ByID(store) == nil })
		d.setVanished(node, kept)
	}
}

func (d *draft) setVanished(node *Object, figures map[uint64]*journalv1.Vanished) {
	if len(figures) == 0 {
		figures = nil
	}
	if !maps.Equal(figures, node.Node.Vanished) {
		d.updateNode(node, func(n *Node) { n.Vanished = figures })
	}
}
