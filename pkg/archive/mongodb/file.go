package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/pkg/archive"
	"penstock/pkg/vqt"
)

// Filing is also due at these, which bound what a read or an opening goes through, and the memory that filing takes.
const (
	maxEntries     = 3600
	maxUnfiledSize = 64 << 20
)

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

// fileIfDue has the gathered entries filed while writes go on. It first waits for the filing before, which bounds the log.
func (s *Store) fileIfDue() error {
	count, size := measure(s.gathered)
	if count < s.batchPoints && size < maxUnfiledSize && len(s.gathered) < maxEntries {
		return nil
	}
	if err := s.AwaitFiling(); err != nil {
		return err
	}
	entries, marks := s.gathered, s.listMarks()
	s.gathered = nil
	s.filing.Go(func() {
		ctx, cancel := context.WithTimeout(s.open, callLimit)
		defer cancel()
		if err := s.file(ctx, entries, marks); err != nil {
			_ = s.fail(err) // Trouble tells of it
		}
	})
	return nil
}

// AwaitFiling gives the Trouble once no filing is under way. It must not run beside a Write.
func (s *Store) AwaitFiling() error {
	s.filing.Wait()
	return s.Trouble()
}

func measure(entries []entry) (count, size int) {
	for _, e := range entries {
		count, size = count+e.Count, size+e.Size
	}
	return count, size
}

func (s *Store) listMarks() (marks []mark) {
	for of, last := range s.marks {
		marks = append(marks, mark{of, last})
	}
	return marks
}

// file moves the leading entries to buckets. It notes which first, so that whoever finishes the job makes the very same documents.
// The marks may be ahead of the entries, since those after them are durable too.
func (s *Store) file(ctx context.Context, entries []entry, marks []mark) error {
	last := entries[len(entries)-1].Number
	if err := s.note(ctx, bson.M{"filing": last}); err != nil {
		return err
	}
	buckets, err := s.cutter.cut(entries)
	if err != nil {
		return fmt.Errorf("%s: %w", s.log.Name(), err)
	}
	if _, err := s.buckets.InsertMany(ctx, buckets, options.InsertMany().SetOrdered(false)); err != nil && !onlyDuplicates(err) {
		return err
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

// cutter makes buckets of entries, and keeps its memory for the next.
type cutter struct {
	codec vqt.Codec
	all   vqt.Batch
}

func (c *cutter) cut(entries []entry) (buckets []bucket, err error) {
	defer c.all.Reset()
	count, _ := measure(entries)
	all, last := &c.all, entries[len(entries)-1].Number
	all.Items, all.Times, all.Bits = slices.Grow(all.Items, count), slices.Grow(all.Times, count), slices.Grow(all.Bits, count)
	all.Qualities, all.Types = slices.Grow(all.Qualities, count), slices.Grow(all.Types, count)
	for _, e := range entries {
		if err := c.codec.Decode(e.Points, all); err != nil {
			return nil, fmt.Errorf("entry %d: %w", e.Number, err)
		}
	}
	for series, points := range archive.BySeries(all) {
		for some := range archive.Cut(points, archive.ChunkPoints, archive.ChunkSize) {
			r := archive.RangeOf(some)
			buckets = append(buckets, bucket{bucketID{last, int32(len(buckets))}, int64(series), r.From, r.To, some.Len(), c.codec.Encode(some)})
		}
	}
	return buckets, nil
}

func onlyDuplicates(err error) bool {
	bulk, ok := errors.AsType[mongo.BulkWriteException](err)
	return ok && bulk.WriteConcernError == nil && len(bulk.WriteErrors) > 0 &&
		!slices.ContainsFunc(bulk.WriteErrors, func(e mongo.BulkWriteError) bool { return !mongo.IsDuplicateKeyError(e.WriteError) })
}
