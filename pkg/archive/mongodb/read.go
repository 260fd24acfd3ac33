package mongodb

import (
	"context"
	"iter"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/pkg/archive"
	"penstock/pkg/vqt"
)

// partBits of a chunk's order are its part, and the rest its entry.
const partBits = 26

// A read fetches few buckets at first, which may be all that a page needs, and then as many as it has had.
const firstBatch, maxBatch = 16, 1024

// readIndex is the index by which buckets are read.
func readIndex() bson.D { return ascending("series", "scale", "from", "_id.entry", "_id.part", "to") }

// Names implements archive.Backend.
func (s *Store) Names(ctx context.Context, path string, items []uint64) (names []archive.Name, err error) {
	found, err := findAll[name](ctx, s.names, bson.M{"$or": bson.A{bson.M{"path": path}, bson.M{"item": bson.M{"$in": append([]uint64{}, items...)}}}})
	for _, n := range found {
		names = append(names, archive.Name{Series: uint64(n.Series), Item: uint64(n.Item), Path: n.Path})
	}
	return names, err
}

// Chunks implements archive.Backend. It leaves out buckets that are filed meanwhile, whose points it has from memory.
func (s *Store) Chunks(ctx context.Context, series uint64, r archive.Range) iter.Seq2[archive.Chunk, error] {
	return func(yield func(archive.Chunk, error) bool) {
		s.mu.RLock()
		filed, listings := s.filed, []archive.Listing{s.taken.List(series, r, 2<<62), s.head.List(series, r, 3<<62)}
		s.mu.RUnlock()
		cursor, err := s.buckets.Find(ctx, reaching(series, r, filed),
			options.Find().SetSort(ascending("from", "_id.entry", "_id.part")).SetHint(readIndex()).SetBatchSize(firstBatch))
		if err != nil {
			yield(archive.Chunk{}, err)
			return
		}
		defer cursor.Close(ctx)
		var codec vqt.Codec
		var count int32
		var next func() (archive.Listing, error)
		next = func() (archive.Listing, error) {
			var b bucket
			if !cursor.Next(ctx) {
				return archive.List(), cursor.Err()
			} else if err := cursor.Decode(&b); err != nil {
				return archive.List(), err
			}
			count = min(count+1, maxBatch)
			cursor.SetBatchSize(count)
			chunk := archive.Chunk{
				Range: archive.Range{From: b.From, To: b.To}, Order: uint64(b.ID.Entry)<<partBits | uint64(b.ID.Part), Summary: b.Summary,
				Load: func(into *vqt.Batch) error { return codec.Decode(b.Points, into) },
			}
			return archive.List(chunk).Then(chunk.From, chunk.Order, next), nil
		}
		archive.Interleave(append(listings, archive.List().Then(math.MinInt64, 0, next)), yield)
	}
}

// reaching selects the buckets that reach into a range. It asks for each scale apart, so that the server can skip a series' earlier buckets.
func reaching(series uint64, r archive.Range, filed int64) bson.M {
	var scales bson.A
	for scale := range maxScale + 1 {
		longest := uint64(1)<<(8*scale) - 1
		earliest := r.From - int64(min(longest, uint64(r.From-math.MinInt64)))
		scales = append(scales, bson.M{
			"series": int64(series), "scale": scale, "from": bson.M{"$gte": earliest, "$lte": r.To}, "to": bson.M{"$gte": r.From}, "_id.entry": bson.M{"$lte": filed},
		})
	}
	return bson.M{"$or": scales}
}
