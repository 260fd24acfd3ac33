package mongodb

import (
	"context"
	"errors"
	"math/bits"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/pkg/archive"
	"penstock/pkg/vqt"
)

// Filing is also due at these, which bound what an opening goes through, and the memory that points take.
const (
	maxEntries     = 3600
	maxUnfiledSize = 64 << 20
)

// bucket is points of one series, in order of time.
type bucket struct {
	ID      bucketID `bson:"_id"`
	Series  int64    `bson:"series"`
	From    int64    `bson:"from"`
	To      int64    `bson:"to"`
	Scale   int      `bson:"scale"`
	Count   int      `bson:"count"`
	Summary []byte   `bson:"summary,omitempty"`
	Points  []byte   `bson:"points"`
}

// maxScale is that of a bucket that spans all of time.
const maxScale = 8

// scaleOf is the bytes that a range's length takes. It bounds how long before a time a bucket that reaches it can start.
func scaleOf(r archive.Range) int { return (bits.Len64(uint64(r.To-r.From)) + 7) / 8 }

// bucketID is the same each time that entries are filed, and orders buckets by arrival.
type bucketID struct {
	// Entry is the last of those that were filed together.
	Entry int64 `bson:"entry"`
	Part  int32 `bson:"part"`
}

// fileIfDue has the gathered entries filed while writes go on. It first waits for the filing before, which bounds the log.
func (s *Store) fileIfDue() error {
	if s.head.Len() < s.batchPoints && s.head.DataSize() < maxUnfiledSize && s.gathered < maxEntries {
		return nil
	}
	if err := s.AwaitFiling(); err != nil {
		return err
	}
	job := s.take()
	s.filing.Go(func() {
		ctx, cancel := context.WithTimeout(s.open, callLimit)
		defer cancel()
		if err := s.file(ctx, job); err != nil {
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

// filing says up to which entry the taken points go, and the marks as of that.
type filing struct {
	last  int64
	marks []mark
}

// take hands the gathered points to a filing. The one before must have succeeded.
func (s *Store) take() filing {
	job := filing{last: s.last}
	for of, last := range s.marks {
		job.marks = append(job.marks, mark{of, last})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken, s.head, s.gathered = s.head, s.taken, 0
	return job
}

// file moves the taken points to buckets. It notes which first, so that whoever finishes the job makes the very same documents.
func (s *Store) file(ctx context.Context, job filing) error {
	if err := s.note(ctx, bson.M{"filing": job.last}); err != nil {
		return err
	}
	if _, err := s.buckets.InsertMany(ctx, bucketsOf(s.taken, job.last), options.InsertMany().SetOrdered(false)); err != nil && !onlyDuplicates(err) {
		return err
	}
	if err := s.note(ctx, bson.M{"filed": job.last, "marks": job.marks}); err != nil {
		return err
	}
	s.mu.Lock()
	s.filed = job.last
	s.taken.Reset()
	s.mu.Unlock()
	_, err := s.log.DeleteMany(ctx, bson.M{"_id": bson.M{"$lte": job.last}})
	return err
}

func (s *Store) note(ctx context.Context, fields bson.M) error {
	result, err := s.state.UpdateOne(ctx, s.ours(), bson.M{"$set": fields})
	if err == nil && result.MatchedCount == 0 {
		return errTakenOver
	}
	return err
}

func bucketsOf(head *archive.Head, entry int64) (buckets []bucket) {
	var codec vqt.Codec
	for series, points := range head.BySeries() {
		for some := range archive.Cut(points, archive.ChunkPoints, archive.ChunkSize) {
			r := archive.RangeOf(some)
			buckets = append(buckets, bucket{
				ID: bucketID{entry, int32(len(buckets))}, Series: int64(series), From: r.From, To: r.To, Scale: scaleOf(r),
				Count: some.Len(), Summary: archive.AppendSummary(nil, some), Points: codec.Encode(some),
			})
		}
	}
	return buckets
}

func onlyDuplicates(err error) bool {
	bulk, ok := errors.AsType[mongo.BulkWriteException](err)
	return ok && bulk.WriteConcernError == nil && len(bulk.WriteErrors) > 0 &&
		!slices.ContainsFunc(bulk.WriteErrors, func(e mongo.BulkWriteError) bool { return !mongo.IsDuplicateKeyError(e.WriteError) })
}
