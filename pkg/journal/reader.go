package journal

import (
	"errors"
	"io"
	"io/fs"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// Found is a record as one cursor sees it.
type Found struct {
	*pb.Record
	// Position is that of the record's first entry.
	Position uint64
}

// End is the position after the record's last entry.
func (f Found) End() uint64 { return f.Position + f.Count }

// Reader reads one cursor's durable records. It is quickest going forward, and serves one goroutine.
type Reader struct {
	j       *Journal
	cursor  uint64
	scanner *scanner
	records []*pb.Record // what is left of the commit last read
	passed  uint64       // positions below this lie behind the scanner
}

// Reader gives a reader for a cursor.
func (j *Journal) Reader(cursor uint64) *Reader { return &Reader{j: j, cursor: cursor} }

// Find gives the record that holds a position, or io.EOF if there is none yet.
// If the position is released or lost, it gives a Found with no Record and the
// Position to try next.
func (r *Reader) Find(position uint64) (Found, error) {
	if position < r.passed {
		r.Close()
	}
	if found, ok := r.inCommit(position); ok {
		return found, nil
	}
	number, size, extent := r.j.locate(r.cursor, position)
	if position >= extent.End {
		r.closeIfReleased()
		return Found{}, io.EOF
	} else if position < extent.First {
		return Found{Position: extent.First}, nil
	}
	var err error
	if r.scanner == nil || r.scanner.number != number {
		r.Close()
		if r.scanner, err = openScanner(r.j.fs, segmentName(number), number); err == nil && position > extent.First {
			r.seek(position, size)
		}
	}
	for err == nil {
		var commit pb.Commit
		start, skipped := r.scanner.offset, int64(0)
		skipped, err = r.scanner.next(size, &commit)
		r.j.quarantine(r.scanner, start, skipped)
		r.records = commit.Records
		if found, ok := r.inCommit(position); ok {
			return found, nil
		}
	}
	if r.Close(); errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return Found{Position: extent.End}, nil
	}
	return Found{}, err
}

func (r *Reader) inCommit(position uint64) (Found, bool) {
	for ; len(r.records) > 0; r.records = r.records[1:] {
		record := r.records[0]
		i := slices.Index(record.Cursors, r.cursor)
		if i < 0 {
			continue
		}
		switch found := (Found{record, record.Positions[i]}); {
		case position < found.Position:
			return Found{Position: found.Position}, true
		case position < found.End():
			r.passed = found.Position
			return found, true
		default:
			r.passed = found.End()
		}
	}
	r.records = nil
	return Found{}, false
}

// seek bisects a segment, to skip most of the commits before a position. The scanner finds the next frame from any offset.
func (r *Reader) seek(position uint64, size int64) {
	s := r.scanner
	low := s.offset
	for high := size; high-low > readAhead; {
		middle := (low + high) / 2
		s.offset, s.ahead = middle, nil
		if offset, first, ok := r.probe(high); ok && first <= position {
			low, r.passed = offset, first
		} else {
			high = middle
		}
	}
	s.offset, s.ahead = low, nil
}

// probe finds the next commit that has entries of the cursor, and the first one's position.
func (r *Reader) probe(limit int64) (offset int64, first uint64, ok bool) {
	for {
		var commit pb.Commit
		start := r.scanner.offset
		skipped, err := r.scanner.next(limit, &commit)
		if err != nil {
			return 0, 0, false
		}
		for _, record := range commit.Records {
			if i := slices.Index(record.Cursors, r.cursor); i >= 0 {
				return start + skipped, record.Positions[i], true
			}
		}
	}
}

// closeIfReleased lets go of a deleted segment, whose space an open file would keep.
func (r *Reader) closeIfReleased() {
	r.j.mu.Lock()
	sealed := r.scanner != nil && r.scanner.number != r.j.index.active().Number
	r.j.mu.Unlock()
	if sealed {
		r.Close()
	}
}

// Close frees the reader's file. The reader can still be used.
func (r *Reader) Close() {
	if r.scanner != nil {
		_ = r.scanner.file.Close() // nothing was written
	}
	*r = Reader{j: r.j, cursor: r.cursor}
}

type positions struct{ First, End uint64 }

// locate finds the first segment that holds a cursor's entries at or after a
// position. If none does, the extent is empty and lies at the cursor's end.
func (j *Journal) locate(cursor, position uint64) (number uint64, size int64, extent positions) {
	j.mu.Lock()
	defer j.mu.Unlock()
	accepted := j.index.Cursors[cursor].GetAccepted()
	extent = positions{accepted, accepted}
	if position >= accepted {
		return 0, 0, extent
	}
	for _, segment := range slices.Backward(j.index.Segments) {
		e := segment.Extents[cursor]
		if e == nil {
			continue
		}
		if e.End <= position {
			break
		}
		if number, size, extent = segment.Number, segment.Size, (positions{e.First, e.End}); e.First <= position {
			break
		}
	}
	return number, size, extent
}
