package mongodb

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/pkg/archive"
	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

// Filing is also due at these, which bound what a read or an opening goes through, and the memory that filing takes.
const (
	maxEntries     = 3600
	maxUnfiledSize = 64 << 20
)

// entry is a document of the log: points as they came, with their series for items.
type entry struct {
	Number int64  `bson:"_id"`
	Mark   mark   `bson:",inline"`
	Count  int    `bson:"count"`
	Size   int    `bson:"size"` // of its strings, bytes and arrays
	Points []byte `bson:"points"`
}

// bucket is points of one series, in order of time.
type bucket struct {
	ID     bucketID `bson:"_id"`
	Series int64    `bson:"series"`
	From   int64    `bson:"from"`
	To     int64    `bson:"to"`
	Count  int      `bson:"count"`
	Points []byte   `bson:"points"`
}

// bucketID is the same each time that entries are filed, and orders buckets by arrival.
type bucketID struct {
	// Entry is the last of those that were filed together.
	Entry int64 `bson:"entry"`
	Part  int32 `bson:"part"`
}

type name struct {
	Series int64  `bson:"_id"`
	Item   int64  `bson:"item"`
	Path   string `bson:"path"`
}

var errTakenOver = errors.New("another archive has opened the same collections: give each its own mongodb.collection")

// Write implements archive.Backend.
func (s *Store) Write(ctx context.Context, w *archive.Write) error {
	if err := s.Trouble(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	if err := s.write(ctx, w); err != nil {
		return s.fail(err)
	}
	return nil
}

func (s *Store) write(ctx context.Context, w *archive.Write) error {
	if err := s.rename(ctx, w.Names); err != nil {
		return err
	}
	of := stream{int64(w.Source), int64(w.Epoch)}
	fresh := w.After(uint64(s.marks[of]))
	stored := w.Points.Len() - fresh.Len()
	for points := range archive.Cut(fresh, vqt.MaxBlockPoints, vqt.MaxValueSize) {
		if s.due() {
			if err := s.file(ctx, s.recent); err != nil {
				return err
			}
		}
		stored += points.Len()
		e := entry{Number: s.filed + int64(len(s.recent)) + 1, Mark: mark{of, idAt(w.Runs, stored-1)}, Count: points.Len(), Points: slices.Clone(s.codec.Encode(points))}
		for i, t := range points.Types {
			if t.HasData() {
				e.Size += len(points.Data[points.Bits[i]])
			}
		}
		if _, err := s.log.InsertOne(ctx, e); err != nil {
			return err
		}
		// A writer that opens after this look finds the entry. One that opened before may have filed and freed its number.
		if err := s.state.FindOne(ctx, s.ours(), options.FindOne().SetProjection(ascending("_id"))).Err(); errors.Is(err, mongo.ErrNoDocuments) {
			return errTakenOver
		} else if err != nil {
			return err
		}
		s.mu.Lock()
		s.recent, s.marks[of] = append(s.recent, e), e.Mark.Last
		s.mu.Unlock()
	}
	return nil
}

func (s *Store) ours() bson.M { return bson.M{"_id": "state", "writer": s.writer} }

func idAt(runs []flow.Run, index int) int64 {
	for ; index >= runs[0].Count; runs = runs[1:] {
		index -= runs[0].Count
	}
	return int64(runs[0].FirstID) + int64(index)
}

// rename looks before it writes, since all names come again after each opening, and an upsert is far slower than an insert.
func (s *Store) rename(ctx context.Context, names []archive.Name) error {
	for some := range slices.Chunk(names, 10_000) {
		wanted := map[int64]name{}
		for _, n := range some {
			wanted[int64(n.Series)] = name{int64(n.Series), int64(n.Item), n.Path}
		}
		stored, err := findAll[name](ctx, s.names, bson.M{"_id": bson.M{"$in": slices.Collect(maps.Keys(wanted))}})
		var writes []mongo.WriteModel
		for _, old := range stored {
			if n := wanted[old.Series]; n != old {
				writes = append(writes, mongo.NewReplaceOneModel().SetFilter(bson.M{"_id": n.Series}).SetReplacement(n))
			}
			delete(wanted, old.Series)
		}
		for _, n := range wanted {
			writes = append(writes, mongo.NewInsertOneModel().SetDocument(n))
		}
		if err == nil && len(writes) > 0 {
			_, err = s.names.BulkWrite(ctx, writes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) due() bool {
	count, size := 0, 0
	for _, e := range s.recent {
		count, size = count+e.Count, size+e.Size
	}
	return count >= s.batchPoints || size >= maxUnfiledSize || len(s.recent) >= maxEntries
}

// file moves the leading entries to buckets. It notes which first, so that whoever finishes the job makes the very same documents.
func (s *Store) file(ctx context.Context, entries []entry) error {
	last := s.filed + int64(len(entries))
	if err := s.note(ctx, bson.M{"filing": last}); err != nil {
		return err
	}
	buckets, err := s.cut(entries, last)
	if err != nil {
		return err
	}
	if _, err := s.buckets.InsertMany(ctx, buckets, options.InsertMany().SetOrdered(false)); err != nil && !onlyDuplicates(err) {
		return err
	}
	// Marks may be ahead of last, since the entries after it are durable too.
	marks := []mark{}
	for of, last := range s.marks {
		marks = append(marks, mark{of, last})
	}
	if err := s.note(ctx, bson.M{"filed": last, "marks": marks}); err != nil {
		return err
	}
	s.mu.Lock()
	s.filed, s.recent = last, slices.Clone(s.recent[len(entries):])
	s.mu.Unlock()
	_, err = s.log.DeleteMany(ctx, bson.M{"_id": bson.M{"$lte": last}})
	return err
}

func (s *Store) note(ctx context.Context, fields bson.M) error {
	result, err := s.state.UpdateOne(ctx, s.ours(), bson.M{"$set": fields})
	if err == nil && result.MatchedCount == 0 {
		return errTakenOver
	}
	return err
}

func (s *Store) cut(entries []entry, last int64) (buckets []bucket, err error) {
	count := 0
	for _, e := range entries {
		count += e.Count
	}
	all := vqt.Batch{
		Items: make([]uint64, 0, count), Times: make([]int64, 0, count), Qualities: make([]uint32, 0, count),
		Types: make([]vqt.Type, 0, count), Bits: make([]uint64, 0, count),
	}
	for _, e := range entries {
		if err := s.codec.Decode(e.Points, &all); err != nil {
			return nil, fmt.Errorf("entry %d of %s: %w", e.Number, s.log.Name(), err)
		}
	}
	for series, points := range archive.BySeries(&all) {
		for some := range archive.Cut(points, archive.ChunkPoints, archive.ChunkSize) {
			r := archive.RangeOf(some)
			buckets = append(buckets, bucket{bucketID{last, int32(len(buckets))}, int64(series), r.From, r.To, some.Len(), slices.Clone(s.codec.Encode(some))})
		}
	}
	return buckets, nil
}

func onlyDuplicates(err error) bool {
	bulk, ok := errors.AsType[mongo.BulkWriteException](err)
	return ok && bulk.WriteConcernError == nil && len(bulk.WriteErrors) > 0 &&
		!slices.ContainsFunc(bulk.WriteErrors, func(e mongo.BulkWriteError) bool { return !mongo.IsDuplicateKeyError(e.WriteError) })
}
