package journal

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// Limits on the records that wait to be merged.
const (
	mergeEntries = 32 << 10 // in one
	mergeMemory  = 4 << 20  // in all
	mergeLanes   = 256
)

// rewriter writes records to a new segment, merging those that follow each other for all their cursors.
type rewriter struct {
	out     *bufio.Writer
	segment *pb.Segment
	merge   func([]*pb.Record) ([]byte, int)
	frame   []byte

	// No two lanes have a cursor in common, so they can be written in any order.
	lanes  []*lane
	memory int
	err    error
}

// lane is records that can be merged.
type lane struct {
	records []*pb.Record
	entries uint64
}

func newRewriter(file File, segment *pb.Segment, merge func([]*pb.Record) ([]byte, int)) *rewriter {
	// The first share is the header's. It marks the segment as read, even if nothing is left in it.
	segment.Size, segment.Shares = fileHeaderSize, []*pb.Share{{Size: fileHeaderSize}}
	return &rewriter{out: bufio.NewWriterSize(io.NewOffsetWriter(file, 0), 4*readAhead), segment: segment, merge: merge}
}

// copy writes what the cursors still need of some segments.
func (w *rewriter) copy(ctx context.Context, j *Journal, segments []*pb.Segment, done progress) error {
	_, w.err = w.out.Write(fileHeader())
	for _, segment := range segments {
		for record, err := range j.records(segment) {
			if err := cmp.Or(err, w.err, ctx.Err()); err != nil {
				return err
			}
			if done.strip(record); len(record.Cursors) > 0 && (j.sift == nil || j.sift(record)) {
				w.add(record)
			}
		}
	}
	w.closeLanes(func(*lane) bool { return true })
	return cmp.Or(w.err, w.out.Flush())
}

// strip takes from a record the cursors that have completed it.
func (p progress) strip(r *pb.Record) {
	for i, cursor := range slices.Backward(r.Cursors) {
		if p.covers(cursor, r.Positions[i], r.Positions[i]+r.Count) {
			r.Cursors, r.Positions = slices.Delete(r.Cursors, i, i+1), slices.Delete(r.Positions, i, i+1)
		}
	}
}

func (w *rewriter) add(r *pb.Record) {
	crowded := w.memory > mergeMemory || len(w.lanes) > mergeLanes
	var own *lane
	w.closeLanes(func(l *lane) bool {
		if !crowded && l.takes(r) {
			own = l
			return false
		}
		return crowded || slices.ContainsFunc(l.records[0].Cursors, func(cursor uint64) bool { return slices.Contains(r.Cursors, cursor) })
	})
	if own == nil {
		own = &lane{}
		w.lanes = append(w.lanes, own)
	}
	own.records, own.entries, w.memory = append(own.records, r), own.entries+r.Count, w.memory+memoryOf(r)
}

func memoryOf(r *pb.Record) int { return 256 + len(r.Payload) + 8*len(r.Gaps) }

func (l *lane) takes(r *pb.Record) bool {
	first := l.records[0]
	if !slices.Equal(first.Cursors, r.Cursors) || first.Epoch != r.Epoch || !slices.Equal(first.Via, r.Via) || l.entries+r.Count > mergeEntries {
		return false
	}
	return slices.EqualFunc(first.Positions, r.Positions, func(a, b uint64) bool { return a+l.entries == b })
}

func (w *rewriter) closeLanes(match func(*lane) bool) {
	w.lanes = slices.DeleteFunc(w.lanes, func(l *lane) bool {
		if !match(l) {
			return false
		}
		for _, r := range l.records {
			w.memory -= memoryOf(r)
		}
		for rest := l.records; len(rest) > 0; {
			rest = rest[w.writeLeading(rest):]
		}
		return true
	})
}

// writeLeading writes as many leading records as can be merged into one, and says how many.
func (w *rewriter) writeLeading(records []*pb.Record) int {
	r, count := records[0], 1
	if w.merge != nil && len(records) > 1 {
		if payload, merged := w.merge(records); merged > 1 {
			var ids idsBuilder
			for _, record := range records[:merged] {
				for first, count := range IDsOf(record).Runs() {
					ids.add(first, count)
				}
			}
			r.Payload, r.Count, r.Gaps, count = payload, ids.Count, ids.Gaps, merged
		}
	}
	if w.err == nil {
		w.frame, w.err = appendCommit(w.frame[:0], w.segment.Number, w.segment.Size, &pb.Commit{Records: records[:1]})
	}
	if w.err == nil {
		_, w.err = w.out.Write(w.frame)
	}
	s := w.segment
	i := slices.IndexFunc(s.Shares, func(share *pb.Share) bool { return slices.Equal(share.Cursors, r.Cursors) })
	if i < 0 {
		i, s.Shares = len(s.Shares), append(s.Shares, &pb.Share{Cursors: r.Cursors})
	}
	s.Size, s.Shares[i].Size = s.Size+int64(len(w.frame)), s.Shares[i].Size+int64(len(w.frame))
	return count
}
