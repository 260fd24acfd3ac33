package topiclog

import (
	"iter"
	"math"
	"slices"
	"sort"
	"strings"

	"penstock/pkg/broker/filter"
)

// A topic's gaps let its readers jump over busier topics. To forget one costs only time. All here needs Log.mu, but for Skip.
const (
	// leastGap is about as many messages as can be read in the time of a jump.
	leastGap = 1024
	// maxGaps is shared evenly among the topics, since they are kept in memory and in each checkpoint.
	maxGaps = 128 << 10
	// skipEffort is how many filters and topics Skip looks at before it leaves the reader to read on.
	skipEffort = 256
)

// noteGap is called with each message before it is the topic's newest. Only a stored one ends a gap, since a crash may free a volatile one's ID.
func (l *Log) noteGap(t *topic, m *Message) {
	switch {
	case m.volatile: // which may come after later stored ones of its commit
		t.lastVolatile, t.Gaps = m.ID, t.Gaps[:t.gapAfter(m.ID)]
	case m.ID <= t.Last: // damage has shortened the log
		t.Gaps = nil
	case t.Messages > 0 && m.ID > t.newest+leastGap:
		t.Gaps = append(t.Gaps, t.newest+1, m.ID)
		t.Gaps = t.Gaps[l.spareGaps(t):]
	}
}

// spareGaps gives the length of the leading gaps that are purged, or beyond the topic's share.
func (l *Log) spareGaps(t *topic) int {
	share := max(1, maxGaps/l.topics.Len())
	return max(t.gapAfter(t.Floor), len(t.Gaps)-2*share)
}

func (l *Log) trimGaps(t *topic) {
	if spare := l.spareGaps(t); spare > 0 {
		t.Gaps = slices.Clone(t.Gaps[spare:])
	}
}

// gapAfter gives the index of the first gap that ends after an ID.
func (t *topic) gapAfter(id uint64) int {
	return 2 * sort.Search(len(t.Gaps)/2, func(i int) bool { return t.Gaps[2*i+1] > id })
}

// stretch gives the first IDs, from one on, among which the topic may have messages.
func (t *topic) stretch(id uint64) (first, end uint64) {
	if id > t.lastVolatile {
		id = max(id, t.Floor)
	}
	if id > t.newest {
		return math.MaxUint64, math.MaxUint64
	}
	gaps := t.Gaps[t.gapAfter(id):]
	if len(gaps) > 0 && gaps[0] <= id {
		id, gaps = gaps[1], gaps[2:]
	}
	if len(gaps) > 0 {
		return id, gaps[0]
	}
	return id, t.newest + 1
}

// endBefore lowers an end to the start of the gap that it closes or lies in, if any.
func (t *topic) endBefore(end uint64) uint64 {
	if i := t.gapAfter(end - 1); i < len(t.Gaps) {
		return min(end, t.Gaps[i])
	}
	return end
}

// Skip gives an ID such that the filters have no message from id up to it, but purged ones.
func (l *Log) Skip(id uint64, filters iter.Seq[string]) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	next, effort := l.end, 0
	for matching := range filters {
		prefix, wild := filter.Prefix(matching)
		l.topics.Ascend(prefix, func(name string, t *topic) bool {
			if filter.Match(matching, name) {
				first, _ := t.stretch(id)
				next = min(next, first)
			}
			effort++
			return wild && strings.HasPrefix(name, prefix) && next > id && effort < skipEffort
		})
		if effort++; next <= id || effort >= skipEffort {
			return id
		}
	}
	return max(id, next)
}
