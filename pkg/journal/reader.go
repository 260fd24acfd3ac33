package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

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
	records []*pb.Record // what is left of the frame last read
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
	at := r.j.locate(r.cursor, position)
	if position >= at.end {
		r.closeIfReleased()
		return Found{}, io.EOF
	} else if position < at.first {
		return Found{Position: at.first}, nil
	}
	var err error
	if r.scanner == nil || r.scanner.name != at.name {
		r.Close()
		if r.scanner, err = openScanner(r.j.fs, at.name, at.number, os.O_RDONLY); err == nil {
			// Every reader passes all frames, so with many cursors most are another's.
			if r.scanner.sought = protowire.AppendVarint(nil, r.cursor); position > at.first {
				r.seek(position, at.size)
			}
		}
	}
	for err == nil {
		r.records, err = r.j.read(r.scanner, at.size)
		if found, ok := r.inCommit(position); ok {
			return found, nil
		}
	}
	switch r.Close(); {
	case !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist):
		return Found{}, err
	case r.j.locate(r.cursor, position).name != at.name: // compacted meanwhile
		return r.Find(position)
	}
	return Found{Position: at.end}, nil
}

// read gives the records of the next intact frame, and keeps what it had to pass over.
func (j *Journal) read(s *scanner, limit int64) ([]*pb.Record, error) {
	var part pb.Commit
	start := s.offset
	skipped, err := s.next(limit, &part)
	if errors.Is(err, io.EOF) {
		skipped = limit - start
	}
	j.quarantine(s, start, skipped)
	return part.Records, err
}

// records yields a sealed segment's records. An error is the last of them.
func (j *Journal) records(segment *pb.Segment) iter.Seq2[*pb.Record, error] {
	return func(yield func(*pb.Record, error) bool) {
		s, err := openScanner(j.fs, segmentName(segment), segment.Number, os.O_RDONLY)
		if err == nil {
			defer s.file.Close()
		}
		for err == nil {
			var records []*pb.Record
			records, err = j.read(s, segment.Size)
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			yield(nil, fmt.Errorf("%s: %w", segmentName(segment), err))
		}
	}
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

// place is a segment, and one cursor's positions in it.
type place struct {
	name       string
	number     uint64
	size       int64
	first, end uint64
}

// locate finds the first segment that holds a cursor's entries at or after a
// position. If none does, the place is empty and lies at the cursor's end.
func (j *Journal) locate(cursor, position uint64) place {
	j.mu.Lock()
	defer j.mu.Unlock()
	accepted := j.index.Cursors[cursor].GetAccepted()
	var found *pb.Segment
	for _, segment := range slices.Backward(j.index.Segments) {
		e := segment.Extents[cursor]
		if position >= accepted || e != nil && e.End <= position {
			break
		} else if e == nil {
			continue
		}
		if found = segment; e.First <= position {
			break
		}
	}
	if found == nil {
		return place{first: accepted, end: accepted}
	}
	return place{segmentName(found), found.Number, found.Size, found.Extents[cursor].First, found.Extents[cursor].End}
}
