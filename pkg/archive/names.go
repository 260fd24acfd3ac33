package archive

import (
	"encoding/binary"
	"hash/fnv"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// nameOf gives the series of an item's points. It is the prp_id once the source's model lists the item.
// Until then a restored data folder may give the same id to another item, so the path is part of the series.
func nameOf(id uint64, item *nodev1.Item) Name {
	name := Name{Series: id, Item: id, Path: item.GetPath()}
	if item.GetProperties() == "" {
		hash := fnv.New64a()
		hash.Write(append(binary.BigEndian.AppendUint64(nil, id), name.Path...))
		name.Series = hash.Sum64()>>2 | 1<<62 // above every prp_id
	}
	return name
}

// home gives the path whose history a series is part of. It follows its item, and with none it stays where it was last.
func home(tree *model.Tree, name *nodev1.SeriesName) string {
	o := tree.ByID(model.ObjectID(name.Item))
	if o != nil && o.Kind == kind.ItemKind && (name.Series == name.Item || tree.WasAt(o, name.Path)) {
		return o.Path
	}
	return name.Path
}

// Protos gives names as nodes send and store them.
func Protos(names []Name) (list []*nodev1.SeriesName) {
	for _, n := range names {
		list = append(list, &nodev1.SeriesName{Series: n.Series, Item: n.Item, Path: n.Path})
	}
	return list
}
