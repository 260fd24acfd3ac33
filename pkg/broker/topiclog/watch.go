package topiclog

import (
	"math"
	"slices"
)

// Watch tells a reader which part of the log holds messages for its filters, so that it reads no other.
type Watch struct {
	// wake is called when there is news, under Log.mu.
	wake func()
	// missed, unless nil, is shown messages that are about to be purged, and calls lost with those that the reader still needed.
	missed func(messages []*Message, lost func(*Message))
	news   span // under Log.mu
}

// span is the IDs from first up to end. The zero value is empty.
type span struct{ first, end uint64 }

func (s *span) cover(first, end uint64) {
	if s.end == 0 {
		s.first = math.MaxUint64
	}
	s.first, s.end = min(s.first, first), max(s.end, end)
}

// NewWatch makes a watch with no filters. Its wake must not block, nor call the log.
// Its missed runs while no reader is within Steady, and must not wait for a receipt.
func NewWatch(wake func(), missed func(messages []*Message, lost func(*Message))) *Watch {
	return &Watch{wake: wake, missed: missed}
}

// interest is those who read one filter.
type interest struct {
	watches   map[*Watch]bool
	consumers []*Consumer
	news      span // within one announce
}

func (l *Log) interest(filter string) *interest {
	in, found := l.interests.Get(filter)
	if !found {
		in = &interest{watches: map[*Watch]bool{}}
		l.interests.Put(filter, in)
	}
	return in
}

// Watch adds a filter, and gives the log's end. If it has messages from an ID on, all from there on is news.
func (l *Log) Watch(w *Watch, filter string, since uint64) (end uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watch(w, filter, since)
	return l.end
}

func (l *Log) watch(w *Watch, filter string, since uint64) {
	if l.interest(filter).watches[w] = true; since >= l.end {
		return
	}
	l.eachTopic(filter, func(t *topic) bool {
		if t.newest >= since {
			w.news.cover(since, l.end)
		}
		return t.newest < since
	})
}

// Unwatch removes a filter.
func (l *Log) Unwatch(w *Watch, filter string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwatch(w, filter)
}

func (l *Log) unwatch(w *Watch, filter string) {
	in := l.interest(filter)
	in.consumers = slices.DeleteFunc(in.consumers, func(c *Consumer) bool { return c.watch == w })
	if delete(in.watches, w); len(in.watches) == 0 {
		l.interests.Delete(filter)
	}
}

// Position is a reader's place in the log.
type Position struct {
	// Next is the first ID that it has not looked at. It has nothing to read from End on.
	Next, End uint64
}

// Behind reports whether there may be something to read.
func (p Position) Behind() bool { return p.Next < p.End }

// CatchUp takes a watch's news into a position. One that was not behind skips to them.
func (l *Log) CatchUp(w *Watch, p *Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.catchUp(w, p)
}

func (l *Log) catchUp(w *Watch, p *Position) {
	if !p.Behind() {
		p.Next = max(p.Next, w.news.first)
	}
	p.End, w.news = max(p.End, w.news.end), span{}
}

// announce tells the watches of new messages, once for each filter. It needs mu.
func (l *Log) announce(messages []Message) {
	var touched []*interest
	for len(messages) > 0 {
		count := run(messages)
		l.interests.Match(messages[0].Topic, func(in *interest) {
			if in.news.end == 0 {
				touched = append(touched, in)
			}
			in.news.cover(messages[0].ID, messages[count-1].ID+1)
		})
		messages = messages[count:]
	}
	for _, in := range touched {
		for w := range in.watches {
			w.news.cover(in.news.first, in.news.end)
			w.wake()
		}
		in.news = span{}
	}
}

// Steady runs f while nothing is purged. It must not wait for a receipt, nor call Admit.
func (l *Log) Steady(f func()) {
	l.purging.RLock()
	defer l.purging.RUnlock()
	f()
}

// countMissed shows the watches what they are about to lose. It needs purging.
func (l *Log) countMissed(victims []*Message, lost func(*Message)) {
	byFilter, byWatch := map[*interest][]*Message{}, map[*Watch][]*Message{}
	l.mu.Lock()
	for _, m := range victims {
		l.interests.Match(m.Topic, func(in *interest) { byFilter[in] = append(byFilter[in], m) })
	}
	for in, messages := range byFilter {
		for w := range in.watches {
			if _, twice := byWatch[w]; twice {
				byWatch[w] = victims // so that a message of two filters counts once
			} else if w.missed != nil {
				byWatch[w] = messages
			}
		}
	}
	l.mu.Unlock()
	for w, messages := range byWatch {
		w.missed(messages, lost)
	}
}
