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
	pages map[uint64]*page
	last  *page
}

const pageLen = 16

type page struct {
	key uint64
	// next was wanted after it last time, and likely is in the next scan.
	next  *page
	slots [pageLen]definition
}

func (d *definitions) at(prpID uint64) *definition {
	slot := prpID / model.IDStep % pageLen
	if key := prpID - slot*model.IDStep; d.last == nil || d.last.key != key {
		d.turnTo(key)
	}
	return &d.last.slots[slot]
}

func (d *definitions) turnTo(key uint64) {
	if d.last == nil {
		d.pages, d.last = map[uint64]*page{}, new(page)
		d.pages[0] = d.last
	}
	if d.last.next == nil || d.last.next.key != key {
		if d.pages[key] == nil {
			d.pages[key] = &page{key: key}
		}
		d.last.next = d.pages[key]
	}
	d.last = d.last.next
}
