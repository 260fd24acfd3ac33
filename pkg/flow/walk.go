package flow

import (
	"io"
	"sort"

	"penstock/pkg/journal"
	"penstock/pkg/vqt"
)

const (
	// maxGaps is how many runs of unsent points a source leaves behind it. Each costs a range in every ack.
	maxGaps = 32
	// rewindSize bounds the records that a rewinder holds.
	rewindSize = 512 << 10
)

// walk is a stream's way through its journal under newest first.
type walk struct {
	done journal.Ranges // sent, or not wanted
	// seen is the journal's end when the last live frame was planned. What lies beyond it is live.
	seen          uint64
	live, backlog rewinder

	// The positions that the next frame is filled from, downwards.
	first, end uint64
	isLive     bool
}

// plan picks the gap to send from next, if there is one.
func (w *walk) plan(j *journal.Journal, store uint64, room amount) bool {
	accepted := j.Cursor(store).Accepted
	var gaps [][2]uint64
	for first, end := w.done.Gap(0); first < accepted; first, end = w.done.Gap(end) {
		if gaps = append(gaps, [2]uint64{first, min(end, accepted)}); end >= accepted {
			break
		}
	}
	if len(gaps) == 0 || !room.admits() {
		return false
	}
	gap := gaps[len(gaps)-1]
	if len(gaps) > maxGaps { // the store cannot keep up: close the gap that is quickest to close
		for _, other := range gaps {
			if other[1]-other[0] < gap[1]-gap[0] {
				gap = other
			}
		}
	}
	w.first, w.end, w.isLive = gap[0], gap[1], gap[1] == accepted && accepted > w.seen
	return true
}

// addNewest adds as much of the planned gap's last record as has room.
func (s *stream) addNewest(room amount) error {
	w, rewinder := s.walk, &s.walk.backlog
	if w.first == w.end {
		return io.EOF
	} else if w.isLive {
		rewinder = &w.live
	}
	found, lost, err := rewinder.last(w.first, w.end)
	if err != nil {
		return err
	}
	if lost != nil {
		if err := s.lose(lost[0], lost[1]); err != nil {
			return err
		}
		w.done = w.done.Union(lost).Union(s.sender.source.Journal.Completed(s.sender.store, nil))
		return io.EOF
	}
	from, to, err := s.add(found, max(w.first, found.Position), w.end, room)
	if err != nil {
		return err
	}
	if w.isLive {
		w.seen = max(w.seen, to)
	}
	w.done, w.end = w.done.Union(journal.Ranges{from, to}), from
	return nil
}

// tail is the last points of a batch that have room, and at least one.
func tail(b *vqt.Batch, room amount) *vqt.Batch {
	n := b.Len()
	first := sort.Search(n-1, func(i int) bool { return int64(n-i) <= room.points && int64(b.Slice(i, n).Size()) <= room.size })
	return b.Slice(first, n)
}

// rewinder reads a journal backwards: it steps back by a span of positions, and reads that forwards.
type rewinder struct {
	reader  *journal.Reader
	span    uint64          // adapts, so that it holds about half of rewindSize
	records []journal.Found // consecutive
}

// last gives the record that holds the position before end, or else some positions from first on that the journal lacks.
func (r *rewinder) last(first, end uint64) (found journal.Found, lost journal.Ranges, err error) {
	for {
		for n := len(r.records); n > 0 && r.records[n-1].Position >= end; n-- {
			r.records[n-1], r.records = journal.Found{}, r.records[:n-1]
		}
		if n := len(r.records); n > 0 && r.records[n-1].End() >= end {
			return r.records[n-1], nil, nil
		}
		if lost, err = r.fill(first, end); lost != nil || err != nil {
			return journal.Found{}, lost, err
		}
	}
}

// fill reads the span before end. If that is too much to hold, it stops short and narrows the span.
func (r *rewinder) fill(first, end uint64) (lost journal.Ranges, err error) {
	const firstSpan = 1024
	if r.span == 0 {
		r.span = firstSpan
	}
	start, size := end-min(r.span, end-first), int64(0)
	if start > first {
		r.reader.Close() // so that it bisects, and does not read its way here
	}
	r.records = nil
	for position := start; position < end; {
		if size > rewindSize {
			r.span = max(1, min(position-start, end-position)/2)
			return nil, nil
		}
		found, err := r.reader.Find(position)
		if err != nil {
			return nil, err
		} else if found.Record == nil {
			return journal.Ranges{position, min(end, found.Position)}, nil
		}
		r.records, position, size = append(r.records, found), found.End(), size+measure(found.Payload).memory
	}
	if start > first && size < rewindSize/2 {
		r.span *= 2
	}
	return nil, nil
}
