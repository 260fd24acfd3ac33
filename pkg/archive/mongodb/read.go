package mongodb

import (
	"cmp"
	"context"
	"iter"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/pkg/archive"
	"penstock/pkg/vqt"
)

// partBits of a chunk's order are its part, and the rest its entry.
const partBits = 26

// readOrder is that of the index by which buckets are read.
func readOrder() bson.D { return ascending("series", "from", "_id.entry", "_id.part", "to") }

// Names implements archive.Backend.
func (s *Store) Names(ctx context.Context, path string, items []uint64) (names []archive.Name, err error) {
	found, err := findAll[name](ctx, s.names, bson.M{"$or": bson.A{bson.M{"path": path}, bson.M{"item": bson.M{"$in": append([]uint64{}, items...)}}}})
	for _, n := range found {
		names = append(names, archive.Name{Series: uint64(n.Series), Item: uint64(n.Item), Path: n.Path})
	}
	return names, err
}

// Chunks implements archive.Backend. It leaves out buckets that are filed meanwhile, whose points it has from their entries.
func (s *Store) Chunks(ctx context.Context, series uint64, r archive.Range) iter.Seq2[archive.Chunk, error] {
	return func(yield func(archive.Chunk, error) bool) {
		s.mu.Lock()
		filed, recent := s.filed, s.recent
		s.mu.Unlock()
		var codec vqt.Codec
		unfiled, err := unfiledChunks(&codec, recent, series, r)
		if err != nil {
			yield(archive.Chunk{}, err)
			return
		}
		// before yields the unfiled chunks that start before a time, or all of them.
		before := func(time int64, all bool) bool {
			for ; len(unfiled) > 0 && (all || unfiled[0].From < time); unfiled = unfiled[1:] {
				if !yield(unfiled[0], nil) {
					return false
				}
			}
			return true
		}
		order := readOrder()
		cursor, err := s.buckets.Find(ctx, bson.M{"series": int64(series), "from": bson.M{"$lte": r.To}, "to": bson.M{"$gte": r.From}, "_id.entry": bson.M{"$lte": filed}},
			options.Find().SetSort(order).SetHint(order).SetBatchSize(256))
		if err != nil {
			yield(archive.Chunk{}, err)
			return
		}
		defer cursor.Close(ctx)
		for cursor.Next(ctx) {
			var b bucket
			if err = cursor.Decode(&b); err != nil {
				break
			}
			load := func(into *vqt.Batch) error { return codec.Decode(b.Points, into) }
			if !before(b.From, false) || !yield(archive.Chunk{Range: archive.Range{From: b.From, To: b.To}, Order: uint64(b.ID.Entry)<<partBits | uint64(b.ID.Part), Load: load}, nil) {
				return
			}
		}
		if err = cmp.Or(err, cursor.Err()); err != nil {
			yield(archive.Chunk{}, err)
			return
		}
		before(0, true)
	}
}

func unfiledChunks(codec *vqt.Codec, entries []entry, series uint64, r archive.Range) (chunks []archive.Chunk, err error) {
	var block, wanted vqt.Batch
	for _, e := range entries {
		block.Reset()
		if err := codec.Decode(e.Points, &block); err != nil {
			return nil, err
		}
		for i, item := range block.Items {
			if item == series && block.Times[i] >= r.From && block.Times[i] <= r.To {
				wanted.Append(block.At(i))
			}
		}
	}
	for _, points := range archive.BySeries(&wanted) { // which has one
		for some := range archive.Cut(points, archive.ChunkPoints, archive.ChunkSize) {
			load := func(into *vqt.Batch) error { into.Extend(some); return nil }
			chunks = append(chunks, archive.Chunk{Range: archive.RangeOf(some), Order: 1<<63 + uint64(len(chunks)), Load: load})
		}
	}
	return chunks, nil
}
