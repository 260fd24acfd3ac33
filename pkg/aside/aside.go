// Package aside keeps the points and messages that a node's stores can never
// take, and gives them back. It has its own journal, so that they never crowd out plant data.
package aside

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/journal"
	"penstock/pkg/model"
	journalpb "penstock/proto/penstock/journal/v1"
	pb "penstock/proto/penstock/node/v1"
)

// MaxSize is the quota for the journal of a Shelf.
const MaxSize = 1 << 30

// Shelf holds each store's entries under a cursor with the store's id. The cursor's
// memo is its tally, so an entry leaves and is counted in one commit. Copies are the same shelf.
type Shelf struct {
	// Journal is the caller's to run and close.
	Journal *journal.Journal

	log   *slog.Logger
	mu    *sync.Mutex // guards the racks
	racks map[uint64]*rack
}

// Open reads a shelf from its folder.
func Open(fs journal.FS, log *slog.Logger) (Shelf, error) {
	j, err := journal.Open(journal.Options{FS: fs, MaxSize: MaxSize, Log: log})
	if err != nil {
		return Shelf{}, err
	}
	s := Shelf{Journal: j, log: log, mu: &sync.Mutex{}, racks: map[uint64]*rack{}}
	for _, store := range j.Cursors() {
		if err := s.load(store); err != nil {
			return Shelf{}, errors.Join(err, j.Close())
		}
	}
	return s, nil
}

func (s Shelf) load(store uint64) error {
	r, memo := s.rack(store), s.Journal.Acked(store).Memo
	if err := proto.Unmarshal(memo.GetData(), r.tally); err != nil {
		return err
	}
	r.version = memo.GetVersion()
	for _, t := range r.tally.Sources {
		t.Held = 0
	}
	reader, gone := s.Journal.Reader(store), s.Journal.Completed(store, nil)
	defer reader.Close()
	for position := uint64(0); ; {
		position, _ = gone.Gap(position)
		found, entry, err := read(reader, position)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case entry == nil:
			if _, err := s.Journal.Drop(store, position, found.Position, "what was set aside is damaged"); err != nil {
				return err
			}
			position = found.Position
		default:
			r.hold(entry, found)
			r.expect(entry)
			position = found.End()
		}
	}
}

// read gives a nil entry if the position is lost.
func read(reader *journal.Reader, position uint64) (journal.Found, *pb.ShelfEntry, error) {
	found, err := reader.Find(position)
	if err != nil || found.Record == nil {
		return found, nil, err
	}
	entry := &pb.ShelfEntry{}
	if err := proto.Unmarshal(found.Payload, entry); err != nil || entry.Aside == nil {
		return found, nil, fmt.Errorf("entry %d has an unknown format", found.FirstId)
	}
	entry.Aside.Time = timestamppb.New(time.Unix(0, found.TimeNs))
	return found, entry, nil
}

// rack needs mu held.
func (s Shelf) rack(store uint64) *rack {
	if s.racks[store] == nil {
		s.racks[store] = newRack()
	}
	return s.racks[store]
}

// add keeps all the entries durably, or none if that would take the store past limit.
// It passes over those that an earlier try has added.
func (s Shelf) add(store uint64, limit int, entries []*pb.ShelfEntry) error {
	if len(entries) == 0 {
		return nil
	}
	s.mu.Lock()
	r := s.rack(store)
	s.mu.Unlock()
	r.adding.Lock()
	defer r.adding.Unlock()
	s.mu.Lock()
	fresh, count := slices.DeleteFunc(slices.Clone(entries), r.knows), len(r.slots)
	s.mu.Unlock()
	if len(fresh) > 0 && count+len(fresh) > limit {
		return fmt.Errorf("%d more cannot be set aside (%s): there are %d, and max_set_aside is %d; "+
			"mend the cause, or look at them with `ctl aside list` and replay or purge them", len(fresh), fresh[0].Aside.Reason, count, limit)
	}
	records, err := s.append(store, fresh)
	if err != nil {
		return fmt.Errorf("setting aside (%s): %w", fresh[0].Aside.Reason, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, record := range records {
		r.hold(fresh[i], journal.Found{Record: record, Position: record.Positions[0]})
	}
	for _, entry := range entries {
		r.expect(entry)
	}
	return nil
}

func (s Shelf) append(store uint64, entries []*pb.ShelfEntry) (records []*journalpb.Record, err error) {
	if len(entries) == 0 {
		return nil, nil
	}
	if _, err := s.Journal.Room(false); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		payload, err := proto.Marshal(entry)
		if err != nil {
			return nil, err
		}
		records = append(records, &journalpb.Record{Count: 1, Cursors: []uint64{store}, Payload: payload})
	}
	return records, s.Journal.Append(journal.Entry{Records: records})
}

// List yields a store's entries with those ids, or all, oldest first. An error is the last of them.
func (s Shelf) List(store uint64, ids []uint64) iter.Seq2[*pb.ShelfEntry, error] {
	return func(yield func(*pb.ShelfEntry, error) bool) {
		s.mu.Lock()
		slots := s.rack(store).pick(ids)
		s.mu.Unlock()
		reader := s.Journal.Reader(store)
		defer reader.Close()
		for _, slot := range slots {
			_, entry, err := read(reader, slot.position)
			if errors.Is(err, io.EOF) || err == nil && entry == nil { // it has left meanwhile
				continue
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

// Replayed takes off the entries with those ids, or all, as delivered. It gives the ids that were there.
func (s Shelf) Replayed(store uint64, ids []uint64) ([]uint64, error) {
	slots, err := s.remove(store, ids, func(t *pb.PointTally) { t.Replayed++ })
	return idsOf(slots), err
}

// Purge is Replayed for entries that are given up. It logs the loss under the store's name.
func (s Shelf) Purge(store uint64, name string, ids []uint64) ([]uint64, error) {
	slots, err := s.remove(store, ids, func(t *pb.PointTally) { t.Purged++ })
	lost := map[stream][]uint64{}
	for _, slot := range slots {
		lost[slot.stream] = append(lost[slot.stream], slot.safID)
	}
	for from, safIDs := range lost {
		s.log.Warn("dropped what was set aside", "store", name, "source", from.source, "epoch", from.epoch,
			"entries", len(safIDs), "first_saf_id", slices.Min(safIDs), "last_saf_id", slices.Max(safIDs))
	}
	return idsOf(slots), err
}

func (s Shelf) remove(store uint64, ids []uint64, count func(*pb.PointTally)) ([]slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rack(store)
	slots := r.pick(ids)
	if len(slots) == 0 {
		return nil, nil
	}
	done := map[uint64]*journalpb.Progress{}
	for _, slot := range slots {
		r.release(slot, count)
		progress := cmp.Or(done[slot.shelfEpoch], &journalpb.Progress{})
		done[slot.shelfEpoch], progress.Done = progress, append(progress.Done, slot.position, slot.position+1)
	}
	memo, err := proto.Marshal(r.tally)
	if err != nil {
		return nil, err
	}
	r.version++
	s.Journal.Acknowledge(store, &journalpb.Ack{Epochs: done, Memo: &journalpb.Memo{Version: r.version, Data: memo}})
	return slots, s.Journal.Flush()
}

// Sweep purges the entries of stores that are no longer in the model.
func (s Shelf) Sweep(tree *model.Tree) {
	s.mu.Lock()
	stores := slices.Collect(maps.Keys(s.racks))
	s.mu.Unlock()
	for _, store := range stores {
		if tree.ByID(store) != nil || tree.Lost(store) { // one that a restore lost may come back
			continue
		}
		if _, err := s.Purge(store, fmt.Sprintf("(removed store %d)", store), nil); err != nil {
			s.log.Error("cannot purge what a removed store had set aside", "error", err)
		}
	}
}

// Tallies gives the figures by store.
func (s Shelf) Tallies() map[uint64]*pb.ShelfTally {
	s.mu.Lock()
	defer s.mu.Unlock()
	tallies := map[uint64]*pb.ShelfTally{}
	for store, r := range s.racks {
		tallies[store] = proto.CloneOf(r.tally)
		tallies[store].Entries = uint64(len(r.slots))
	}
	return tallies
}
