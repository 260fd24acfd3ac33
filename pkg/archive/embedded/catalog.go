package embedded

import (
	"errors"
	"maps"
	"slices"

	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/archive"
	"penstock/pkg/journal"
	pb "penstock/proto/penstock/node/v1"
)

// catalog is the names of all series.
type catalog struct {
	byItem map[uint64][]archive.Name
	byPath map[string][]uint64 // an item for each name
}

func (c *catalog) index(name archive.Name) int {
	return slices.IndexFunc(c.byItem[name.Item], func(n archive.Name) bool { return n.Series == name.Series })
}

// news gives those of some names that would change the catalog.
func (c *catalog) news(names []archive.Name) []archive.Name {
	return slices.DeleteFunc(slices.Clone(names), func(name archive.Name) bool {
		i := c.index(name)
		return i >= 0 && c.byItem[name.Item][i] == name
	})
}

func (c *catalog) add(name archive.Name) {
	if i := c.index(name); i < 0 {
		c.byItem[name.Item] = append(c.byItem[name.Item], name)
	} else {
		old := c.byItem[name.Item][i]
		c.byItem[name.Item][i] = name
		at := slices.Index(c.byPath[old.Path], name.Item)
		if c.byPath[old.Path] = slices.Delete(c.byPath[old.Path], at, at+1); len(c.byPath[old.Path]) == 0 {
			delete(c.byPath, old.Path)
		}
	}
	c.byPath[name.Path] = append(c.byPath[name.Path], name.Item)
}

func (c *catalog) find(path string, items []uint64) (names []archive.Name) {
	for _, item := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(items, c.byPath[path])))) {
		names = append(names, c.byItem[item]...)
	}
	return slices.DeleteFunc(names, func(n archive.Name) bool { return n.Path != path && !slices.Contains(items, n.Item) })
}

// save writes the names of some items to a new file.
func (c *catalog) save(folder journal.FS, items []uint64) (*pb.ArchiveFile, error) {
	const itemsInRecord = 4096
	f, err := createRecordFile(folder, namesEnding)
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(items, itemsInRecord) {
		var names []archive.Name
		for _, item := range some {
			names = append(names, c.byItem[item]...)
		}
		record := &pb.ArchiveRecord{}
		if record.Names, err = packNames(names); err == nil {
			err = f.append(record)
		}
		if err != nil {
			break
		}
	}
	return &pb.ArchiveFile{Name: f.name, Size: f.size}, errors.Join(err, f.Sync(), f.Close())
}

func packNames(names []archive.Name) ([]byte, error) {
	if len(names) == 0 {
		return nil, nil
	}
	plain, err := proto.Marshal(&pb.SeriesNames{Names: archive.Protos(names)})
	return s2.EncodeBetter(nil, plain), err
}

func unpackNames(packed []byte) (names []archive.Name, err error) {
	if len(packed) == 0 {
		return nil, nil
	}
	list := &pb.SeriesNames{}
	plain, err := s2.Decode(nil, packed)
	if err == nil {
		err = proto.Unmarshal(plain, list)
	}
	for _, n := range list.Names {
		names = append(names, archive.Name{Series: n.Series, Item: n.Item, Path: n.Path})
	}
	return names, err
}

// keptEpochs is how many of a source's latest epochs have their marks kept. Only a restored folder sends an earlier one again.
const keptEpochs = 256

// marks has each source's marks, with the one last used at the end.
type marks map[uint64][]*pb.Mark

func (m marks) lastID(source, epoch uint64) uint64 {
	for _, mark := range slices.Backward(m[source]) {
		if mark.Epoch == epoch {
			return mark.LastId
		}
	}
	return 0
}

func (m marks) set(mark *pb.Mark) {
	others := slices.DeleteFunc(m[mark.Source], func(old *pb.Mark) bool { return old.Epoch == mark.Epoch })
	m[mark.Source] = append(others[max(0, len(others)+1-keptEpochs):], mark)
}

func (m marks) list() []*pb.Mark { return slices.Concat(slices.Collect(maps.Values(m))...) }
