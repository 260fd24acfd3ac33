package embedded

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"penstock/pkg/archive"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
)

// replace puts one segment in the place of a run of them.
func (s *Store) replace(ctx context.Context, run []*pb.Segment, expiry int64) error {
	name, level := newName(segmentEnding), run[0].Level
	if len(run) > 1 {
		level++
	}
	s.writing.Lock()
	s.merging = name
	s.writing.Unlock()
	var merged *pb.Segment
	w, err := newSegmentWriter(s.folder, name, level)
	if err == nil {
		failure := s.merge(ctx, w, run, expiry)
		merged, err = w.finish()
		err = cmp.Or(failure, err)
	}

	s.writing.Lock()
	defer s.writing.Unlock()
	defer s.sweep()
	if s.merging = ""; err != nil {
		return err
	}
	for _, segment := range run {
		delete(s.weighed, segment.File.Name)
	}
	m := s.next()
	at := slices.Index(m.Segments, run[0])
	if m.Segments = slices.Delete(m.Segments, at, at+len(run)); merged != nil {
		m.Segments = slices.Insert(m.Segments, at, merged)
	}
	return s.commit(m, func() {})
}

func (s *Store) merge(ctx context.Context, w *segmentWriter, run []*pb.Segment, expiry int64) error {
	var walkers []*walker
	var size int64
	for i, segment := range run {
		walk := &walker{reader: reader{folder: s.folder}, segment: segment, order: orderOf(i)}
		defer walk.close()
		if err := walk.start(); err != nil {
			return s.blame(segment, err)
		}
		walkers, size = append(walkers, walk), size+segment.File.Size
	}
	if free, err := s.folder.Free(); err != nil || free < 2*size { // the journal may share the disk
		return cmp.Or(err, errors.New("the disk has too little free space"))
	}
	var series uint64
	var codec vqt.Codec
	merger := archive.Merger{Range: archive.Range{From: expiry, To: math.MaxInt64}, Emit: func(points *vqt.Batch) error {
		w.add(series, points)
		return nil
	}}
	for walk := foremost(walkers); walk != nil; {
		e, sealed, err := walk.take()
		if err != nil {
			return s.blame(walk.segment, err)
		}
		if e.series != series {
			err, series = cmp.Or(merger.Finish(), ctx.Err()), e.series
		}
		if err = cmp.Or(err, merger.EmitBefore(e.From, walk.order)); err != nil {
			return err
		}
		chunk := archive.Chunk{Range: e.Range, Order: walk.order, Load: func(into *vqt.Batch) error { return codec.Decode(sealed[:len(sealed)-sealSize], into) }}
		walk = foremost(walkers)
		alone := merger.Idle() && (walk == nil || walk.entries[0].series != series || walk.entries[0].From > e.To)
		if alone && e.From >= expiry && halfFull(sealed) {
			w.copyChunk(e, sealed)
		} else if e.To >= expiry {
			err = merger.Add(chunk)
		}
		if err != nil {
			return err
		}
	}
	return merger.Finish()
}

// blame leaves a damaged segment out of later merges, so that the rest go on.
func (s *Store) blame(segment *pb.Segment, err error) error {
	if errors.Is(err, ErrDamaged) {
		s.unsound[segment.File.Name] = true
	}
	return err
}

// foremost gives the walker whose chunk comes next, or nil once all have ended.
func foremost(walkers []*walker) (first *walker) {
	for _, w := range walkers {
		if len(w.entries) == 0 {
			continue
		}
		if e := &w.entries[0]; first == nil || e.series < first.entries[0].series || e.series == first.entries[0].series && e.From < first.entries[0].From {
			first = w
		}
	}
	return first
}

// halfFull reports whether a chunk has little to gain from being joined with its neighbours.
func halfFull(chunk vqt.Block) bool {
	count, size := chunk.Measure()
	return count >= archive.ChunkPoints/2 || size >= archive.ChunkSize/2
}
