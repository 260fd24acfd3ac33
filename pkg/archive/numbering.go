package archive

// numbering gives keys the numbers from 0, as they first come. A plant scans
// its items in the same order each time, so it tries the last key's successor before the map.
type numbering struct {
	numbers map[uint64]int32
	keys    []uint64
	next    []int32
	last    int32
}

func (n *numbering) of(key uint64) int32 {
	if len(n.next) > 0 && n.keys[n.next[n.last]] == key {
		n.last = n.next[n.last]
		return n.last
	}
	number, known := n.numbers[key]
	if !known {
		if n.numbers == nil {
			n.numbers = map[uint64]int32{}
		}
		number = int32(len(n.keys))
		n.numbers[key], n.keys, n.next = number, append(n.keys, key), append(n.next, number)
	}
	n.next[n.last], n.last = number, number
	return number
}
