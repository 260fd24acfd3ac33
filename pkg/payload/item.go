package payload

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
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
	// MaxSize, unless 0, stands in for the Request's. Items that agree in Topic and Key must agree in it.
	MaxSize int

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

// Describe makes the Item for a definition that came on a flow. No secret among its custom properties gets into a message.
func Describe(definition *nodev1.Item) *Item {
	item := &Item{Path: definition.Path, Protocol: definition.Protocol}
	if properties := cmp.Or(definition.Properties, schema.None); properties != schema.None {
		spec, _ := schema.Decode(kind.ItemKind, schema.Redact(kind.ItemKind, properties)) // the source's model has decoded them
		item.Spec, _ = spec.(*kind.Item)
	}
	for _, l := range definition.Levels {
		item.Levels = append(item.Levels, Level{l.Name, kind.ISA95{Level: l.Level, ExportName: l.ExportName, ID: l.Id}})
	}
	return item
}

func (it *Item) id() string { return cmp.Or(it.ID, it.Path) }

func (it *Item) spec() *kind.Item {
	if it.Spec == nil {
		return new(kind.Item)
	}
	return it.Spec
}

// Catalog finds the items of points, and has each described only once for each of its definitions.
type Catalog struct {
	describe func(*nodev1.Item) *Item
	entries  map[uint64]*entry
	last     *entry
	call     uint64
	items    []*Item
}

type entry struct {
	id         uint64
	definition *nodev1.Item
	checked    uint64 // the last call that compared the definition
	item       *Item
	next       *entry // what followed last time: scans repeat their order, which spares the map
}

// NewCatalog takes a function that describes an item, or gives nil to filter its points.
func NewCatalog(describe func(*nodev1.Item) *Item) *Catalog {
	return &Catalog{describe: describe, entries: map[uint64]*entry{}, last: new(entry)}
}

// Items gives Request.Items for a batch's Items column and their definitions. It is valid until the next call.
func (c *Catalog) Items(ids []uint64, definitions map[uint64]*nodev1.Item) []*Item {
	items, last := c.items[:0], c.last
	c.call++
	for _, id := range ids {
		if last.next == nil || last.next.id != id {
			if last.next = c.entries[id]; last.next == nil {
				last.next = &entry{id: id}
				c.entries[id] = last.next
			}
		}
		if last = last.next; last.checked != c.call {
			c.check(last, definitions[id])
		}
		items = append(items, last.item)
	}
	c.items, c.last = items, last
	return items
}

func (c *Catalog) check(e *entry, definition *nodev1.Item) {
	if e.checked == 0 || definition != e.definition && !proto.Equal(definition, e.definition) {
		e.item = c.describe(definition)
	}
	e.definition, e.checked = definition, c.call
}
