package archive

import "slices"

// Listing is the next of a series' chunks in one place, such as a file, in the order of Backend.Chunks.
type Listing struct {
	chunks []Chunk
	// more, unless nil, reads on. The last of the chunks then only stands for where the rest start at the earliest.
	more func() (Listing, error)
}

// List gives chunks that have none after them.
func List(chunks ...Chunk) Listing { return Listing{chunks: chunks} }

// Then adds chunks that are looked for only once they may be next. None precedes one with that From and Order.
func (l Listing) Then(from int64, order uint64, more func() (Listing, error)) Listing {
	return Listing{append(l.chunks, Chunk{Range: Range{From: from}, Order: order}), more}
}

// Interleave yields the chunks of all the listings as Backend.Chunks must.
func Interleave(listings []Listing, yield func(Chunk, error) bool) {
	foremostLast := func(a, b Listing) int { return b.chunks[0].compare(a.chunks[0]) }
	waiting := slices.DeleteFunc(listings, func(l Listing) bool { return len(l.chunks) == 0 })
	slices.SortFunc(waiting, foremostLast)
	for len(waiting) > 0 {
		var err error
		l := waiting[len(waiting)-1]
		if len(l.chunks) > 1 || l.more == nil {
			if !yield(l.chunks[0], nil) {
				return
			}
			l.chunks = l.chunks[1:]
		} else if l, err = l.more(); err != nil {
			yield(Chunk{}, err)
			return
		}
		if waiting = waiting[:len(waiting)-1]; len(l.chunks) > 0 {
			at, _ := slices.BinarySearchFunc(waiting, l, foremostLast)
			waiting = slices.Insert(waiting, at, l)
		}
	}
}
