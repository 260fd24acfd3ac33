// Package aside keeps the points and messages that a node's stores can never
// take. It has its own journal, so that they never crowd out plant data.
package aside

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/journal"
	journalpb "penstock/proto/penstock/journal/v1"
	api "penstock/proto/penstock/v1"
)

// MaxSize is the quota for the journal of a Shelf.
const MaxSize = 1 << 30

// Shelf holds each store's entries under the store's id.
type Shelf struct{ Journal *journal.Journal }

// Count is how many entries a store has.
func (s Shelf) Count(store uint64) uint64 { return s.Journal.Ledger(store).Queued }

// Add keeps all the entries durably, or none if that would take the store past limit.
func (s Shelf) Add(store uint64, limit int, entries ...*api.Aside) error {
	if len(entries) == 0 {
		return nil
	}
	if count := s.Count(store); count+uint64(len(entries)) > uint64(limit) {
		return fmt.Errorf("%d more cannot be set aside (%s): there are %d, and max_set_aside is %d; "+
			"mend the cause, or look at them with `ctl aside list` and purge them", len(entries), entries[0].Reason, count, limit)
	}
	if _, err := s.Journal.Room(false); err != nil {
		return fmt.Errorf("setting aside (%s): %w", entries[0].Reason, err)
	}
	records := make([]*journalpb.Record, len(entries))
	for i, entry := range entries {
		payload, err := proto.Marshal(entry)
		if err != nil {
			return fmt.Errorf("setting aside: %w", err)
		}
		records[i] = &journalpb.Record{Count: 1, Cursors: []uint64{store}, Payload: payload}
	}
	return s.Journal.Append(journal.Entry{Records: records})
}

// List yields a store's entries, oldest first. An error is the last of them.
func (s Shelf) List(store uint64) iter.Seq2[*api.Aside, error] {
	return func(yield func(*api.Aside, error) bool) {
		reader, purged := s.Journal.Reader(store), s.Journal.Completed(store, nil)
		defer reader.Close()
		for position := uint64(0); ; {
			position, _ = purged.Gap(position)
			found, err := reader.Find(position)
			if errors.Is(err, io.EOF) {
				return
			} else if err == nil && found.Record == nil {
				position = found.Position
				continue
			}
			entry := &api.Aside{}
			if err == nil {
				err = proto.Unmarshal(found.Payload, entry)
				entry.Id, entry.Time, entry.PayloadSize = found.FirstId, timestamppb.New(time.Unix(0, found.TimeNs)), uint64(len(entry.Payload))
				position = found.End()
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

// Purge deletes a store's entries, and says how many there were.
func (s Shelf) Purge(store uint64) (uint64, error) {
	return s.Journal.Drop(store, 0, s.Journal.Ledger(store).Accepted)
}
