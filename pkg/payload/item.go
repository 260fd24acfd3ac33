package payload

import (
	"cmp"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// Item describes a tag. An encoder keeps the item's constant bytes in it, so
// reuse it from call to call, on one goroutine, and make another when it changes.
type Item struct {
	Path string
	// ID names the item in messages. When it is empty, Path does.
	ID string
	// Spec has the item's properties, and may be nil.
	Spec *kind.Item
	// Levels are those of the item and its ancestors, outermost first.
	Levels []Level
	// Protocol says where the item's points come from, if that is known.
	Protocol string
	// Topic and Key go on the item's messages. Points share one only if they agree in both.
	Topic string
	Key   []byte

	preparedBy packer
	constants  []byte
	fault      error // why no point of the item can be encoded
	metric     *metric
}

// Level is an object that has a place in the equipment hierarchy.
type Level struct {
	Name string
	kind.ISA95
}

// Describe makes the Item at a path, with the levels of the ancestors that the
// tree holds. The item itself need not be in the tree, and spec may be nil.
func Describe(tree *model.Tree, path string, spec *kind.Item) *Item {
	item := &Item{Path: path, Spec: spec}
	if spec != nil && spec.ISA95 != nil {
		item.Levels = append(item.Levels, Level{model.Base(path), *spec.ISA95})
	}
	for dir := model.Dir(path); dir != "/"; dir = model.Dir(dir) {
		if o := tree.Get(dir); o != nil && o.Spec.Base().ISA95 != nil {
			item.Levels = append(item.Levels, Level{o.Name(), *o.Spec.Base().ISA95})
		}
	}
	slices.Reverse(item.Levels)
	return item
}

func (it *Item) id() string { return cmp.Or(it.ID, it.Path) }

func (it *Item) spec() *kind.Item {
	if it.Spec == nil {
		return new(kind.Item)
	}
	return it.Spec
}

// Catalog finds the items of points, and has each described only once.
type Catalog struct {
	describe func(id uint64) *Item
	entries  map[uint64]*entry
	last     *entry
	items    []*Item
}

type entry struct {
	id   uint64
	item *Item
	next *entry // what followed last time: scans repeat their order, which spares the map
}

// NewCatalog takes a function that describes an item, or gives nil to filter its points.
func NewCatalog(describe func(id uint64) *Item) *Catalog {
	return &Catalog{describe: describe, entries: map[uint64]*entry{}, last: new(entry)}
}

// Items gives Request.Items for a batch's Items column. It is valid until the next call.
func (c *Catalog) Items(ids []uint64) []*Item {
	items, last := c.items[:0], c.last
	for _, id := range ids {
		if last.next == nil || last.next.id != id {
			if last.next = c.entries[id]; last.next == nil {
				last.next = &entry{id: id, item: c.describe(id)}
				c.entries[id] = last.next
			}
		}
		last = last.next
		items = append(items, last.item)
	}
	c.items, c.last = items, last
	return items
}

// Forget has every item described anew, as is due when the model or a definition changes.
func (c *Catalog) Forget() { *c = *NewCatalog(c.describe) }
