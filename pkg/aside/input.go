package aside

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"penstock/pkg/sink"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

// Inbound is a message or a point that an input could not take. It was never accepted, so no ledger counts it.
type Inbound struct {
	// Origin says where in its source it stood. If it is set, a second delivery makes no second entry.
	Origin string
	// Message is nil for a point. Point.Time is its time too.
	Message *sink.Message
	Item    string
	Point   vqt.Point
}

// Retake gives things to an input again, and says of each why it was refused, or nil.
// An error is a failure that is the fault of none of them.
type Retake func(context.Context, []Inbound) (refusals []error, err error)

// Entry makes what Keep takes, for the input at a path.
func (in Inbound) Entry(path string, reason error) *pb.ShelfEntry {
	shown := &api.Aside{Reason: Brief(reason.Error()), Source: path, Origin: Brief(in.Origin), Item: Brief(in.Item)}
	entry, identity := &pb.ShelfEntry{Aside: shown}, []byte(rand.Text())
	if m := in.Message; m != nil {
		shelved := shelveMessage(*m)
		shelved.TimeNs, shelved.NoPayload = in.Point.Time, m.Payload == nil
		shown.Topic, entry.Body = Brief(m.Topic), &pb.ShelfEntry_Message{Message: shelved}
		if in.Origin != "" {
			identity = fmt.Appendf(nil, "%q %q %q %x", in.Origin, m.Topic, m.Key, sha256.Sum256(m.Payload))
		}
	} else {
		var alone vqt.Batch
		alone.Append(in.Point)
		entry.Body = &pb.ShelfEntry_Point{Point: &pb.ShelvedPoint{Block: new(vqt.Codec).Encode(&alone)}}
	}
	shown.Id = idOf(identity)
	return entry
}

// idOf gives a number that is exact in JSON, and not 0.
func idOf(identity []byte) uint64 {
	sum := sha256.Sum256(identity)
	return binary.BigEndian.Uint64(sum[:])>>12 + 1
}

// Keep syncs as many of an input's entries as its limit has room for, and gives their number. If that is not all, it says why.
func (s Shelf) Keep(input uint64, limit int, entries []*pb.ShelfEntry) (kept int, err error) {
	for kept < len(entries) {
		s.mu.Lock()
		room := limit - len(s.rack(input).slots)
		s.mu.Unlock()
		next := min(len(entries), kept+max(room, 1))
		if err := s.add(input, limit, entries[kept:next]); err != nil {
			return kept, err
		}
		kept = next
	}
	return kept, nil
}

func inboundOf(entry *pb.ShelfEntry) (Inbound, error) {
	in := Inbound{Origin: entry.Aside.Origin, Item: entry.Aside.Item}
	if shelved := entry.GetMessage(); shelved != nil {
		if in.Message, in.Point.Time = new(messageOf(shelved)), shelved.TimeNs; shelved.NoPayload {
			in.Message.Payload = nil
		}
		return in, nil
	}
	d, err := deliveryOf(entry)
	if err == nil {
		in.Point = d.Points.At(0)
	}
	return in, err
}

func (r *replay) retake(ctx context.Context, entries []*pb.ShelfEntry) (tried int, err error) {
	all := make([]Inbound, len(entries))
	for i, entry := range entries {
		if all[i], err = inboundOf(entry); err != nil {
			return 0, err
		}
	}
	refusals, err := r.Retake(ctx, all)
	for i, refusal := range refusals {
		if refusal != nil {
			r.fail(entries[i], refusal.Error())
		} else {
			r.done = append(r.done, entries[i].Aside.Id)
		}
	}
	return len(refusals), err
}
