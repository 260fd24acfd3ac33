package journal

import (
	"slices"

	pb "penstock/proto/penstock/journal/v1"
)

// Later reports whether one count of vanished entries supersedes another.
func Later(a, b *pb.Vanished) bool {
	age := func(v *pb.Vanished) []uint64 { return []uint64{v.GetCount() + 2*v.GetReturned(), v.GetRescued()} }
	return slices.Compare(age(a), age(b)) > 0
}

func mergeVanished(a, b *pb.Vanished) *pb.Vanished {
	if Later(b, a) {
		return b
	}
	return a
}

// Lapse compares a cursor as it was known with what its journal now has. If the journal went back, or is again the one that
// it went back from, it gives the first position that no longer means the same entry, and the new count of vanished ones.
func Lapse(known, now *pb.Cursor, knownEpoch, epoch uint64) (fork uint64, vanished *pb.Vanished) {
	is, before, returned := ownLedger(now), known.Vanished, known.Vanished.GetReturned()
	lapse := &pb.Lapse{Fork: forkOf(known, now, knownEpoch, epoch), Shared: &pb.Progress{Filtered: is.Filtered, SetAside: is.SetAside, Dropped: is.Dropped}}
	if last := before.GetLast(); last != nil && endOf(now, last.Epoch) >= last.End {
		lapse.Fork, lapse.Shared, before, returned = min(last.Fork, known.Accepted), last.Shared, last.Before, returned+last.End-last.Fork
	} else if lapse.Fork >= known.Accepted {
		return lapse.Fork, nil
	}
	was, lost := ownLedger(known), known.Accepted-lapse.Fork
	vanished = &pb.Vanished{
		Count:    before.GetCount() + lost,
		Filtered: before.GetFiltered() + excess(was.Filtered, lapse.Shared.GetFiltered()),
		SetAside: before.GetSetAside() + excess(was.SetAside, lapse.Shared.GetSetAside()),
		Dropped:  before.GetDropped() + excess(was.Dropped, lapse.Shared.GetDropped()) + completed(known, nil).Missing(lapse.Fork, known.Accepted),
		Rescued:  before.GetRescued(), Returned: returned,
	}
	if lost > 0 {
		lapse.Epoch, lapse.End, vanished.Last = known.RetiredEpoch, known.Accepted, lapse
		if len(known.Spans) > 0 {
			lapse.Epoch = known.Spans[len(known.Spans)-1].Epoch
		}
		lapse.Before = &pb.Vanished{Count: before.GetCount(), Filtered: before.GetFiltered(), SetAside: before.GetSetAside(), Dropped: before.GetDropped(), Rescued: before.GetRescued()}
	}
	return lapse.Fork, vanished
}

// forkOf is the first position of an epoch that was not known, or else the cursor's end.
func forkOf(known, now *pb.Cursor, knownEpoch, epoch uint64) uint64 {
	for _, span := range now.GetSpans() {
		listed := span.Epoch == knownEpoch || endOf(known, span.Epoch) > 0
		if retired := span.Epoch != epoch && span.End <= retiredEnd(known); !listed && !retired {
			return span.First
		}
	}
	return now.GetAccepted()
}

// endOf is where a cursor's positions of an epoch end, or 0 if it no longer says.
func endOf(c *pb.Cursor, epoch uint64) uint64 {
	for _, span := range c.GetSpans() {
		if span.Epoch == epoch {
			return span.End
		}
	}
	if c.GetRetiredEpoch() == epoch {
		return retiredEnd(c)
	}
	return 0
}
