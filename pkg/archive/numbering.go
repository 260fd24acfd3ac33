package archive

// numbering gives keys the numbers from 0, as they first come.
type numbering struct {
	numbers map[uint64]int32
	keys    []uint64
}

// of tries the number after another before the map, since a plant scans its items in the same order each time.
func (n *numbering) of(key uint64, after int32) int32 {
	if after++; int(after) < len(n.keys) && n.keys[after] == key {
		return after
	}
	return n.find(key)
}

func (n *numbering) find(key uint64) int32 {
	number, known := n.numbers[key]
	if !known {
		if n.numbers == nil {
			n.numbers = map[uint64]int32{}
		}
		number = int32(len(n.keys))
		n.numbers[key], n.keys = number, append(n.keys, key)
	}
	return number
}
