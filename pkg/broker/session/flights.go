package session

import (
	"math"
	"slices"
	"time"
)

// retry is when a packet is sent again, if every is set.
type retry struct {
	every time.Duration
	at    int64
}

func retryAfter(every time.Duration, now time.Time) retry {
	return retry{every, now.Add(every).UnixNano()}
}

func (r retry) due(now time.Time) bool { return r.every > 0 && now.UnixNano() >= r.at }

// What is saved of a flight beside its ids.
const (
	flightExact    = 1 << iota // its QoS is 2
	flightRetain               // it has the retain flag
	flightReleased             // the client has it, and is sent PUBREL
	flightLost                 // it was purged, and is counted
	flightBits     = 4
)

// flight is a message that was sent at QoS 1 or 2, and is not yet acknowledged.
type flight struct {
	message uint64
	packet  uint16
	flags   uint8
	// waiting is set while it is to be sent again.
	waiting bool
	retry   retry
	limit   *limit // which counts it, or nil
}

func (f *flight) has(flag uint8) bool { return f.flags&flag != 0 }

// flights is a session's, in the order of sending. Their packet ids count up and wrap, so only the oldest can be in the way of a new one.
type flights struct {
	list    []flight
	last    uint16 // the packet id last used
	waiting int
}

func (fs *flights) nextID() uint16 { return fs.last%math.MaxUint16 + 1 }

// out counts those that the client must answer on this connection.
func (fs *flights) out() int { return len(fs.list) - fs.waiting }

// full reports whether a new one must wait.
func (fs *flights) full(window int) bool {
	return len(fs.list) >= window || len(fs.list) > 0 && fs.list[0].packet == fs.nextID()
}

func (fs *flights) add(f flight) { fs.list, fs.last = append(fs.list, f), f.packet }

// find gives the index of a packet id, or -1. Clients answer in order, so it is nearly always the first.
func (fs *flights) find(id uint16) int {
	for i := range fs.list {
		if fs.list[i].packet == id {
			return i
		}
	}
	return -1
}

func (fs *flights) setWaiting(f *flight, waiting bool) {
	if waiting && !f.waiting {
		fs.waiting++
	} else if !waiting && f.waiting {
		fs.waiting--
	}
	f.waiting = waiting
}

func (fs *flights) remove(i int) {
	f := &fs.list[i]
	if fs.setWaiting(f, false); f.limit != nil {
		f.limit.inflight--
	}
	if i == 0 {
		fs.list = fs.list[1:]
	} else {
		fs.list = slices.Delete(fs.list, i, i+1)
	}
}

// unconfirmed gives the messages that would have to be sent again.
func (fs *flights) unconfirmed() map[uint64]*flight {
	messages := map[uint64]*flight{}
	for i := range fs.list {
		if f := &fs.list[i]; f.waiting && !f.has(flightReleased) {
			messages[f.message] = f
		}
	}
	return messages
}

// recall has all sent again, since their connection has ended.
func (fs *flights) recall() {
	for i := range fs.list {
		fs.setWaiting(&fs.list[i], true)
	}
}

func (fs *flights) marshal() []uint64 {
	pairs := make([]uint64, 0, 2*len(fs.list))
	for _, f := range fs.list {
		pairs = append(pairs, f.message, uint64(f.packet)<<flightBits|uint64(f.flags))
	}
	return pairs
}

func (fs *flights) unmarshal(pairs []uint64) {
	for ; len(pairs) > 1; pairs = pairs[2:] {
		fs.add(flight{message: pairs[0], packet: uint16(pairs[1] >> flightBits), flags: uint8(pairs[1] % (1 << flightBits))})
	}
	fs.recall()
}
