package kafka

import (
	"container/list"
	"crypto/rand"
	"fmt"
	"net/url"
	"sync/atomic"
)

// unknown stands for an offset that there is none of, or that the cluster has not told.
const unknown = -1

// partition is one for as long as it is assigned. Its offsets are those of the next record.
type partition struct {
	id   int32
	note note
	// progressed tells its reader that synced has moved.
	progressed func()

	// Only the taker uses these. Holds has the first offset of each open collection, ascending.
	taken   int64
	holds   list.List
	touched bool

	// All before synced is in a journal, set aside or skipped.
	synced, committed, end atomic.Int64
	// A partition is leaving while what was read of it drains, and then gone: no more of it is taken.
	leaving, gone atomic.Bool
}

func newPartition(id int32, at place, progressed func()) *partition {
	p := &partition{id: id, note: note{track: "kafka " + rand.Text(), replayed: at.replayed}, progressed: progressed, taken: at.offset}
	p.synced.Store(at.offset)
	p.committed.Store(unknown)
	p.end.Store(at.end)
	return p
}

func (p *partition) isGone() bool { return p.gone.Load() }

// position is what may be committed once all that the feed has now is synced.
func (p *partition) position() int64 {
	if first := p.holds.Front(); first != nil {
		return first.Value.(int64)
	}
	return p.taken
}

// note goes with each commit. So it reaches the partition's next reader on any host,
// and vanishes when someone resets the group's offsets or deletes the topic.
type note struct {
	// track is the name under which the reader's journal has how far it got, which may be beyond the commit.
	track string
	// replayed is the last replay_from that was carried out.
	replayed string
}

func (n note) String() string {
	return url.Values{"track": {n.track}, "replayed": {n.replayed}}.Encode()
}

func parseNote(metadata string) note {
	values, _ := url.ParseQuery(metadata) // another program's is no note
	return note{values.Get("track"), values.Get("replayed")}
}

// place is a partition's offsets, and where to read on.
type place struct {
	start, end int64 // of what the cluster holds
	offset     int64 // the group's, or unknown
	replayed   string
}

// settle gives a place within the partition. Replay is the time to replay from, if any, and replayOffset that of its first record.
// If the group's offset was out of range, it also gives a warning, and how many offsets were missed.
func (at place) settle(latest bool, replay string, replayOffset int64) (settled place, warning string, missed int64) {
	switch {
	case at.offset == unknown && (latest || replay != "" && replay != at.replayed):
		at.offset = at.end
	case at.offset == unknown:
		at.offset = at.start
	case at.offset < at.start:
		warning = fmt.Sprintf("offsets %d to %d were deleted by the cluster before they were read", at.offset, at.start-1)
		at.offset, missed = at.start, at.start-at.offset
	case at.offset > at.end:
		warning = fmt.Sprintf("offset %d is beyond its end, %d, as after a topic is made anew or truncated, so it is read again from %d", at.offset, at.end, at.start)
		at.offset = at.start
	}
	if replay != "" && replay != at.replayed {
		// A replay never skips what has not been read.
		if at.replayed = replay; replayOffset >= 0 {
			at.offset = min(at.offset, replayOffset)
		}
	}
	return at, warning, missed
}
