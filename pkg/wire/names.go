package wire

import (
	"errors"
	"fmt"
)

// The limits of a table of names, which bound what one stream can make a node hold.
const (
	MaxNames     = 4 << 20
	maxNameBytes = 512 << 20
)

// Names is one stream's table of item names. The zero value is ready.
type Names struct {
	// List only grows, and only Decode adds to it. A name may be in it twice.
	List []string

	// declared maps the columnar form's indexes to List, which the row form's
	// names are in as well.
	declared []uint32
	// interned finds the row form's names in List.
	interned map[string]uint32
	bytes    int
}

func (n *Names) add(name string) (uint32, error) {
	switch {
	case name == "":
		return 0, errors.New("the item name is empty")
	case len(n.List) >= MaxNames || n.bytes+len(name) > maxNameBytes:
		return 0, fmt.Errorf("a stream takes at most %d item names, of %d MiB in all: open a new one", MaxNames, maxNameBytes>>20)
	}
	n.List, n.bytes = append(n.List, name), n.bytes+len(name)
	return uint32(len(n.List) - 1), nil
}

func (n *Names) declare(name string) error {
	index, err := n.add(name)
	if err == nil {
		n.declared = append(n.declared, index)
	}
	return err
}

func (n *Names) intern(name string) (uint64, error) {
	index, known := n.interned[name]
	if !known {
		var err error
		if index, err = n.add(name); err != nil {
			return 0, err
		}
		if n.interned == nil {
			n.interned = map[string]uint32{}
		}
		n.interned[name] = index
	}
	return uint64(index), nil
}

// restore goes back to an earlier copy of the table, which shares its map.
func (n *Names) restore(earlier Names) {
	for _, name := range n.List[len(earlier.List):] {
		if int(n.interned[name]) >= len(earlier.List) {
			delete(n.interned, name)
		}
	}
	*n = earlier
}
