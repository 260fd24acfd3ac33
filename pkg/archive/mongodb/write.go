package mongodb

import (
	"context"
	"errors"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"penstock/pkg/archive"
	"penstock/pkg/flow"
	"penstock/pkg/vqt"
)

// entry is a document of the log: points as they came, with their series for items.
// Entries are inserted one at a time. Of several, a deposed writer could get the later ones in without the earlier.
type entry struct {
	Number int64    `bson:"_id"`
	Mark   mark     `bson:",inline"`
	Blocks [][]byte `bson:"blocks"`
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
	for points := range archive.Cut(fresh, archive.DatabaseCall, vqt.MaxValueSize) {
		if err := s.fileIfDue(); err != nil {
			return err
		}
		stored += points.Len()
		e := entry{Number: s.last + 1, Mark: mark{of, idAt(w.Runs, stored-1)}}
		for some := range archive.Cut(points, vqt.MaxBlockPoints, vqt.MaxValueSize) {
			e.Blocks = append(e.Blocks, s.codec.Encode(some))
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
		s.gather(e, points)
	}
	return nil
}

// gather notes an entry that is durable.
func (s *Store) gather(e entry, points *vqt.Batch) {
	s.last, s.marks[e.Mark.Stream], s.gathered = e.Number, e.Mark.Last, s.gathered+1
	s.mu.Lock()
	defer s.mu.Unlock()
	s.head.Add(points, s.batchPoints)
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
