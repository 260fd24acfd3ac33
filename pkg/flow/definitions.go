package flow

import "penstock/pkg/model"

// definition stands for what a store was told about an item.
type definition struct {
	known, unlisted  bool
	revision, digest uint64
}

// definitions is by prp_id. Items that are scanned together were mostly created together, so a
// page holds those with neighbouring ids, and most points need no lookup. The zero value is empty.
type definitions struct {
	pages   map[uint64]*page
	last    *page
	lastKey uint64
}

const pageLen = 16

type page [pageLen]definition

func (d *definitions) at(prpID uint64) *definition {
	slot := prpID / model.IDStep % pageLen
	if key := prpID - slot*model.IDStep; d.last == nil || key != d.lastKey {
		if d.pages == nil {
			d.pages = map[uint64]*page{}
		}
		if d.last, d.lastKey = d.pages[key], key; d.last == nil {
			d.last = new(page)
			d.pages[key] = d.last
		}
	}
	return &d.last[slot]
}
