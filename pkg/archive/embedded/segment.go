package embedded

import (
	"errors"
	"io"
	"os"

	"penstock/pkg/journal"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// reader reads segments for one goroutine, and keeps only the last one open.
type reader struct {
	folder journal.FS
	name   string
	file   journal.File
	codec  vqt.Codec
}

func (r *reader) close() {
	if r.file != nil {
		_ = r.file.Close() // nothing was written
	}
	r.name, r.file = "", nil
}

func (r *reader) read(s *pb.Segment, start, end int64) (content []byte, err error) {
	if r.name != s.File.Name {
		r.close()
		if r.file, err = r.folder.Open(s.File.Name, os.O_RDONLY); err != nil {
			return nil, err
		}
		r.name = s.File.Name
	}
	content = make([]byte, end-start)
	if _, err = r.file.ReadAt(content, start); errors.Is(err, io.EOF) {
		err = damaged(r.name)
	}
	return content, err
}

func (r *reader) readSealed(s *pb.Segment, start, end int64) ([]byte, error) {
	sealed, err := r.read(s, start, end)
	if err != nil {
		return nil, err
	}
	if content, ok := unseal(sealed); ok {
		return content, nil
	}
	return nil, damaged(s.File.Name)
}

func (r *reader) table(s *pb.Segment) (table, error) { return r.readSealed(s, s.Table, s.File.Size) }

func (r *reader) page(entries []entry, s *pb.Segment, t table, i int, series uint64) ([]entry, error) {
	page, err := r.readSealed(s, t.row(i).start, t.row(i).end)
	if err != nil {
		return nil, err
	}
	entries, ok := parsePage(entries, page, t.row(i-1).end, series)
	if !ok {
		return nil, damaged(s.File.Name)
	}
	return entries, nil
}

func (r *reader) loader(s *pb.Segment, offset, size int64) func(*vqt.Batch) error {
	return func(into *vqt.Batch) error {
		block, err := r.readSealed(s, offset, offset+size)
		if err != nil {
			return err
		}
		return r.codec.Decode(block, into)
	}
}

// walker goes through all of a segment's chunks.
type walker struct {
	reader
	segment *pb.Segment
	pages   table
	next    int     // page
	entries []entry // the rest of the page; empty at the end
	chunks  []byte  // theirs, sealed
	order   uint64  // of the first of them
}

func (w *walker) start() (err error) {
	if w.pages, err = w.table(w.segment); err != nil {
		return err
	}
	return w.turn()
}

func (w *walker) turn() (err error) {
	if len(w.entries) > 0 || w.next == w.pages.len() {
		return nil
	}
	if w.entries, err = w.page(nil, w.segment, w.pages, w.next, allSeries); err == nil {
		w.chunks, err = w.read(w.segment, w.pages.row(w.next-1).end, w.pages.row(w.next).start)
	}
	w.next++
	return err
}

// take gives the next chunk, sealed.
func (w *walker) take() (e entry, sealed []byte, err error) {
	e = w.entries[0]
	sealed, w.chunks, w.entries, w.order = w.chunks[:e.size], w.chunks[e.size:], w.entries[1:], w.order+1
	if _, ok := unseal(sealed); !ok {
		return e, nil, damaged(w.segment.File.Name)
	}
	return e, sealed, w.turn()
}
