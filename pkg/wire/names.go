package wire

import (
	"errors"
	"fmt"

	"penstock/pkg/model"
)

// The limits of a table of names, which bound what one stream can make a node hold.
const (
	MaxNames     = 16 << 20
	maxNameBytes = 1 << 30
)

// CheckNames refuses more names, or more bytes of them, than one stream takes.
func CheckNames(count, bytes int) error {
	if count > MaxNames || bytes > maxNameBytes {
		return fmt.Errorf("one push takes at most %d item names, of %d GiB in all: split it", MaxNames, maxNameBytes>>30)
	}
	return nil
}

// Names is one stream's table of item names. The zero value is ready.
type Names struct {
	// List only grows, and only Decode adds to it. A name may be in it twice.
	List []string

	// declared maps the columnar form's indexes to List, which the row form's
	// names are in as well.
	declared []uint32
	// interned finds the row form's names in List.
	interned map[string]uint32
	// next follows the latest name that was interned. Plants scan their items in a fixed order, so it saves most look-ups.
	next  uint32
	bytes int
}

func (n *Names) add(name string) (uint32, error) {
	switch {
	case name == "":
		return 0, errors.New("the item name is empty")
	case len(name) > model.MaxPathBytes:
		return 0, fmt.Errorf("the item name is longer than %d bytes", model.MaxPathBytes)
	}
	if err := CheckNames(len(n.List)+1, n.bytes+len(name)); err != nil {
		return 0, err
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
	index, known := n.next, int(n.next) < len(n.List) && n.List[n.next] == name
	if !known {
		index, known = n.interned[name]
	}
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
	n.next = index + 1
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
