package embedded

import (
	"encoding/binary"

	"penstock/pkg/archive"
)

// entry is a chunk as a page of a segment's index lists it.
type entry struct {
	series uint64
	archive.Range
	count        int
	offset, size int64
	summary      []byte // empty if it has none
}

// appendEntry stores an entry by how it differs from the one before it on its page.
func appendEntry(page []byte, e, before *entry) []byte {
	page = binary.AppendVarint(binary.AppendUvarint(page, e.series-before.series), e.From-before.From)
	for _, n := range [...]uint64{uint64(e.To - e.From), uint64(e.count), uint64(e.size), uint64(len(e.summary))} {
		page = binary.AppendUvarint(page, n)
	}
	return append(page, e.summary...)
}

// allSeries is no series' number.
const allSeries = 0

// parsePage appends those of a page's entries that are of a series. The page's first chunk is at an offset.
func parsePage(entries []entry, page []byte, offset int64, series uint64) (_ []entry, ok bool) {
	f := fields{rest: page}
	for e := (entry{offset: offset}); len(f.rest) > 0; e.offset += e.size {
		e.series += f.uvarint()
		e.From += f.varint()
		e.To, e.count, e.size = e.From+int64(f.uvarint()), int(f.uvarint()), int64(f.uvarint())
		if e.summary = f.take(f.uvarint()); e.series == series || series == allSeries {
			entries = append(entries, e)
		} else if e.series > series {
			break
		}
	}
	return entries, !f.bad
}

// fields reads a page. After a fault it gives zeros, so callers check once.
type fields struct {
	rest []byte
	bad  bool
}

func (f *fields) take(n uint64) (taken []byte) {
	if n > uint64(len(f.rest)) {
		f.rest, f.bad = nil, true
		return nil
	}
	taken, f.rest = f.rest[:n], f.rest[n:]
	return taken
}

func (f *fields) uvarint() uint64 {
	v, n := binary.Uvarint(f.rest)
	if n <= 0 {
		f.rest, f.bad = nil, true
	}
	f.rest = f.rest[max(n, 0):]
	return v
}

func (f *fields) varint() int64 {
	v := f.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// pageRef is a row of a segment's table: the end of its page's last chunk, and where the page lies.
// The page's chunks come right before it, from where the page before ends.
type pageRef struct {
	series     uint64
	to         int64
	start, end int64
}

const pageRefSize = 32

// table is the rows of all a segment's pages.
type table []byte

func (t table) add(ref pageRef) table {
	for _, n := range [...]uint64{ref.series, uint64(ref.to), uint64(ref.start), uint64(ref.end)} {
		t = binary.LittleEndian.AppendUint64(t, n)
	}
	return t
}

func (t table) len() int { return len(t) / pageRefSize }

func (t table) row(i int) pageRef {
	if i < 0 {
		return pageRef{}
	}
	word := func(n int) int64 { return int64(binary.LittleEndian.Uint64(t[i*pageRefSize+8*n:])) }
	return pageRef{uint64(word(0)), word(1), word(2), word(3)}
}
