package embedded

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"

	"penstock/pkg/archive"
	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// A page of the index ends at either size: its own, or that of its chunks.
const (
	pageSize       = 4 << 10
	pageChunksSize = 256 << 10
)

// segmentWriter makes a segment of points that come by series, and then in order.
type segmentWriter struct {
	file    journal.File
	out     *bufio.Writer // which keeps the first error
	segment *pb.Segment
	codec   vqt.Codec

	series  uint64
	pending vqt.Batch // too few for a chunk so far
	size    int       // of pending
	summary []byte

	page  []byte
	last  entry // on the page
	table table
}

func newSegmentWriter(folder journal.FS, name string, level uint32) (*segmentWriter, error) {
	f, err := folder.Open(name, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return nil, err
	}
	return &segmentWriter{
		file: f, out: bufio.NewWriterSize(io.NewOffsetWriter(f, 0), 256<<10),
		segment: &pb.Segment{File: &pb.ArchiveFile{Name: name}, FromNs: math.MaxInt64, ToNs: math.MinInt64, Level: level},
	}, nil
}

func (w *segmentWriter) write(sealed []byte) {
	_, _ = w.out.Write(sealed)
	w.segment.File.Size += int64(len(sealed))
}

// add takes a series' next points, whose Items are 0.
func (w *segmentWriter) add(series uint64, points *vqt.Batch) {
	if series != w.series {
		w.endChunk()
		w.series = series
	}
	for points.Len() > 0 {
		n := points.Fit(archive.ChunkPoints-w.pending.Len(), archive.ChunkSize-w.size)
		if n == 0 && w.pending.Len() > 0 {
			w.endChunk()
			continue
		}
		n = max(n, 1)
		some := points.Slice(0, n)
		w.pending.Extend(some)
		w.size, points = w.size+some.Size(), points.Slice(n, points.Len())
	}
}

func (w *segmentWriter) endChunk() {
	if w.pending.Len() == 0 {
		return
	}
	w.summary = archive.AppendSummary(w.summary[:0], &w.pending)
	w.put(entry{series: w.series, Range: archive.RangeOf(&w.pending), count: w.pending.Len(), summary: w.summary}, seal(w.codec.Encode(&w.pending)))
	w.pending.Reset()
	w.size = 0
}

// copyChunk takes the next chunk as another segment has it.
func (w *segmentWriter) copyChunk(e entry, sealed []byte) {
	w.endChunk()
	w.put(e, sealed)
}

func (w *segmentWriter) put(e entry, sealed []byte) {
	e.size = int64(len(sealed))
	w.write(sealed)
	w.page, w.last = appendEntry(w.page, &e, &w.last), e
	w.segment.FromNs, w.segment.ToNs = min(w.segment.FromNs, e.From), max(w.segment.ToNs, e.To)
	if len(w.page) >= pageSize || w.segment.File.Size-w.table.row(w.table.len()-1).end >= pageChunksSize {
		w.endPage()
	}
}

func (w *segmentWriter) endPage() {
	if len(w.page) == 0 {
		return
	}
	start := w.segment.File.Size
	w.write(seal(w.page))
	w.table = w.table.add(pageRef{w.last.series, w.last.To, start, w.segment.File.Size})
	w.page, w.last = w.page[:0], entry{}
}

// finish syncs and closes the file. It gives nil for a segment with no points.
func (w *segmentWriter) finish() (*pb.Segment, error) {
	w.endChunk()
	if w.endPage(); w.table.len() == 0 {
		return nil, w.file.Close()
	}
	w.segment.Table = w.segment.File.Size
	w.write(seal(w.table))
	return w.segment, errors.Join(w.out.Flush(), w.file.Sync(), w.file.Close())
}
