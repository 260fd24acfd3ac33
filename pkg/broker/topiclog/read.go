package topiclog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sort"
	"sync"

	"penstock/pkg/journal"
)

const (
	// Readers that keep up are served from the latest commits, and those that lag share what was last read.
	tailMemory  = 8 << 20
	cacheMemory = 8 << 20
	// diskReaders bounds the open files, however many read.
	diskReaders = 8
	// fetchCount is about as many messages as one Fetch gathers.
	fetchCount = 1024
)

// batch is all the stored messages from one ID up to another.
type batch struct {
	first, end uint64
	messages   []Message
	memory     int
}

// add takes in a record's payload, which has about that many messages.
func (b *batch) add(payload []byte, count int) (err error) {
	before := len(b.messages)
	b.messages, err = decode(slices.Grow(b.messages, count), payload)
	b.memory += cap(payload) + (len(b.messages)-before+1)*messageMemory
	return err
}

// batches keeps the latest that fit a budget.
type batches struct {
	list           []*batch
	memory, budget int
}

func (c *batches) add(b *batch) {
	c.list, c.memory = append(c.list, b), c.memory+b.memory
	for c.memory > c.budget && len(c.list) > 1 {
		c.memory -= c.list[0].memory
		c.list[0], c.list = nil, c.list[1:]
	}
}

// from gives the messages that have at least an ID.
func from(messages []Message, id uint64) []Message {
	return messages[sort.Search(len(messages), func(i int) bool { return messages[i].ID >= id }):]
}

func below(messages []Message, id uint64) []Message {
	return messages[:len(messages)-len(from(messages, id))]
}

// disk shares a few of the journal's readers.
type disk struct {
	turns chan struct{}

	mu    sync.Mutex
	idle  []*reader // the longest idle first
	cache batches
}

type reader struct {
	*journal.Reader
	next uint64
}

func (d *disk) open(j *journal.Journal) {
	d.turns, d.cache.budget = make(chan struct{}, diskReaders), cacheMemory
	for range diskReaders {
		d.idle = append(d.idle, &reader{Reader: j.Reader(cursor)})
	}
}

// rest closes the files, which would keep the space of deleted segments.
func (d *disk) rest() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range d.idle {
		r.Close()
	}
	d.cache = batches{budget: cacheMemory}
}

// take gives a cached batch that covers an ID, or else a reader, which is best if it has come just so far.
func (d *disk) take(id uint64) (*batch, *reader) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range slices.Backward(d.cache.list) {
		if b.first <= id && id < b.end {
			return b, nil
		}
	}
	i := max(0, slices.IndexFunc(d.idle, func(r *reader) bool { return r.next == id }))
	r := d.idle[i]
	if d.idle = slices.Delete(d.idle, i, i+1); r.next != id {
		r.Close()
	}
	return nil, r
}

// load gives a batch that covers an ID below written.
func (l *Log) load(id, written uint64) (*batch, error) {
	d := &l.disk
	d.turns <- struct{}{}
	defer func() { <-d.turns }()
	b, r := d.take(id)
	if b != nil {
		return b, nil
	}
	b, err := r.read(id, written)
	l.resolve(b.messages)
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.next, d.idle = b.end, append(d.idle, r); err == nil {
		d.cache.add(b)
	}
	return b, wrap("reading the broker's journal", err)
}

func (r *reader) read(id, written uint64) (*batch, error) {
	b := &batch{first: id, end: id, memory: messageMemory}
	for b.end < written && b.memory < recordSize {
		found, err := r.Find(b.end - 1)
		switch {
		case errors.Is(err, io.EOF):
			b.end = written
		case err != nil:
			return b, err
		case found.Record == nil:
			b.end = found.Position + 1
		default:
			b.first, b.end = min(b.first, found.Position+1), found.End()+1
			if err := b.add(found.Payload, int(min(found.Count, fetchCount))); err != nil {
				return b, err
			}
		}
	}
	return b, nil
}

// End is the ID after the last that can be read.
func (l *Log) End() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// Fetch gives all topics' messages from an ID up to next, which is that ID only at the log's end. Some may be Purged.
func (l *Log) Fetch(id uint64) (messages []Message, next uint64, err error) {
	id = max(id, 1)
	l.mu.Lock()
	tail, written, volatile := l.tail.list, l.written, from(l.volatile.messages, id)
	b := &batch{end: max(id, l.end)}
	if i := sort.Search(len(tail), func(i int) bool { return tail[i].end > id }); i < len(tail) {
		b = tail[i]
	}
	l.mu.Unlock()
	if id < b.first || id < written && b.first == 0 {
		if b, err = l.load(id, written); err != nil {
			return nil, id, err
		}
	}
	messages, next = from(b.messages, id), b.end
	if volatile = below(volatile, next); len(volatile) > fetchCount {
		next, volatile = volatile[fetchCount].ID, volatile[:fetchCount]
		messages = below(messages, next)
	}
	switch {
	case len(volatile) == 0:
	case len(messages) == 0:
		messages = volatile
	default:
		messages = slices.Concat(messages, volatile)
		slices.SortFunc(messages, func(a, b Message) int { return cmp.Compare(a.ID, b.ID) })
	}
	return messages, next, nil
}

// Purged reports whether a message that was fetched is no longer kept, unless as its topic's retained one.
func (l *Log) Purged(m *Message) bool {
	if m.volatile {
		return m.ID < l.volatile.floor.Load()
	}
	return m.topic == nil || m.ID < m.topic.floor.Load()
}

// Get gives a message that is stored or retained, or nil.
func (l *Log) Get(id uint64) (*Message, error) {
	messages, _, err := l.Fetch(id)
	if len(messages) == 0 || messages[0].ID != id {
		return nil, err
	}
	m := &messages[0]
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Purged(m) && (m.topic == nil || m.topic.Retained != id) {
		return nil, nil
	}
	return m, nil
}

// scan yields the stored messages of all topics from one ID up to another.
func (l *Log) scan(ctx context.Context, id, end uint64) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		for id < end {
			messages, next, err := l.Fetch(id)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				yield(&Message{}, err)
				return
			}
			for i := range below(messages, end) {
				if m := &messages[i]; !m.volatile && !l.Purged(m) && !yield(m, nil) {
					return
				}
			}
			id = max(next, id+1)
		}
	}
}

// stored gives a topic unless it is empty, the IDs between which it has stored messages, and how many.
func (l *Log) stored(name string) (t *topic, first, end, count uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t, found := l.topics.Get(name); found && t.Messages > 0 {
		return t, t.Floor, t.Last + 1, t.Messages
	}
	return nil, l.end, l.end, 0
}

// Read yields a topic's stored messages that have at least an ID, up to the present end. An error is the last of them.
func (l *Log) Read(ctx context.Context, topic string, id uint64) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		t, first, end, _ := l.stored(topic)
		for next := max(id, first); next < end; {
			l.mu.Lock()
			first, next = t.stretch(next)
			l.mu.Unlock()
			for m, err := range l.scan(ctx, first, min(next, end)) {
				if (err != nil || m.Topic == topic) && !yield(*m, err) || err != nil {
					return
				}
			}
		}
	}
}

// Last gives for each topic the ID from which it has so many stored messages, or all if it has fewer.
func (l *Log) Last(ctx context.Context, counts map[string]uint64) (map[string]uint64, error) {
	type search struct {
		topic               *topic
		first, end, missing uint64
		seen                []uint64
	}
	starts, open := map[string]uint64{}, map[string]*search{}
	for name, count := range counts {
		t, first, end, stored := l.stored(name)
		if starts[name] = first; count == 0 {
			starts[name] = end
		} else if count < stored {
			open[name] = &search{topic: t, first: first, end: end, missing: count}
		}
	}
	// All topics share one walk backwards, in steps that grow until it jumps.
	const firstStep = 64
	for step, start := uint64(firstStep), uint64(0); len(open) > 0; step = min(2*step, 64*fetchCount) {
		var end uint64
		l.mu.Lock()
		for _, s := range open {
			end = max(end, s.topic.endBefore(s.end))
		}
		if l.mu.Unlock(); end < start {
			step = firstStep
		}
		start = end - min(step, end-1)
		for m, err := range l.scan(ctx, start, end) {
			if err != nil {
				return nil, err
			} else if s := open[m.Topic]; s != nil && m.ID < s.end {
				s.seen = append(s.seen, m.ID)
			}
		}
		for name, s := range open {
			seen := uint64(len(s.seen))
			if seen >= s.missing {
				starts[name] = s.seen[seen-s.missing]
			}
			if seen >= s.missing || start <= s.first {
				delete(open, name)
			}
			s.end, s.missing, s.seen = min(s.end, start), s.missing-seen, nil
		}
	}
	return starts, nil
}
