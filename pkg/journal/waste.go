package journal

// Extent gives a cursor's positions in the first segment that holds any at or after a position.
func (j *Journal) Extent(cursor, position uint64) (first, end uint64) {
	at := j.locate(cursor, position)
	return at.first, at.end
}

// MarkWaste says how many more bytes Options.Sift would take from the segments at some positions of a cursor.
// A segment is rewritten once that is a quarter of it. The marks are as durable as the
// owner's own state, so call it only from an Entry's Synced, or before Run for what was replayed.
func (j *Journal) MarkWaste(cursor uint64, bytes map[uint64]int64) {
	if len(bytes) == 0 {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, segment := range j.index.Segments {
		for position, size := range bytes {
			if e := segment.Extents[cursor]; e.GetFirst() <= position && position < e.GetEnd() {
				segment.Waste += size
			}
		}
	}
	j.wake()
}
