package topiclog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/broker/filter"
	"penstock/pkg/journal"
	"penstock/pkg/wake"
	pb "penstock/proto/penstock/broker/v1"
	journalv1 "penstock/proto/penstock/journal/v1"
)

const (
	// A record is read as a whole, so it ends at this size.
	recordSize = 64 << 10
	// Publishers wait while this much is waiting for a sync.
	pendingSize = 2 << 20
	// dropPatience is how long they wait for a full journal to drop its oldest messages.
	dropPatience = 10 * time.Second
)

// Receipt tells when a write is durable. Receipts end in the order of their writes.
type Receipt struct {
	done chan struct{}
	err  error

	mu   sync.Mutex
	then []func()
}

// Then calls f once Done is closed, which may be at once. It must not block, nor call the log.
func (r *Receipt) Then(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.done:
		f()
	default:
		r.then = append(r.then, f)
	}
}

func (r *Receipt) end(err error) {
	r.mu.Lock()
	r.err = err
	close(r.done)
	then := r.then
	r.then = nil
	r.mu.Unlock()
	for _, f := range then {
		f()
	}
}

// Done is closed once the write is durable or has failed.
func (r *Receipt) Done() <-chan struct{} { return r.done }

// Wait gives nil once the write is durable.
func (r *Receipt) Wait(ctx context.Context) error {
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commit is the writes that will share a sync.
type commit struct {
	receipt  *Receipt
	payloads []encoder
	size     int
	// expected is about the bytes of the commit before, so that a busy log's records need not grow.
	expected  int
	volatile  []Message
	note      *pb.Note
	consumers map[*Consumer]bool // those that changed
}

func newCommit() *commit {
	return &commit{receipt: &Receipt{done: make(chan struct{})}, note: &pb.Note{}}
}

func (c *commit) save(key string, value []byte) {
	if c.note.Saved == nil {
		c.note.Saved = map[string][]byte{}
	}
	c.note.Saved[key] = value
}

func (c *commit) add(m *Message) {
	if c.size += len(m.Payload) + messageMemory; m.volatile {
		kept := *m
		kept.Payload, kept.Properties = bytes.Clone(m.Payload), bytes.Clone(m.Properties)
		c.volatile = append(c.volatile, kept)
		return
	}
	if len(c.payloads) == 0 || len(c.payloads[len(c.payloads)-1].data) >= recordSize {
		c.payloads = append(c.payloads, encoder{data: make([]byte, 0, min(c.expected, recordSize+recordSize/16))})
	}
	c.payloads[len(c.payloads)-1].add(m)
}

// Write is what one Append adds, all or nothing.
type Write struct {
	// Messages must have been admitted. Append gives them their IDs, and keeps none of their memory.
	Messages []Message
	Acks     []Ack
	// Save replaces values by key. An empty one removes its key.
	Save map[string][]byte
}

// Publish is Admit and then Append. With acks it has the journal's allowance, since it lets a backlog drain.
func (l *Log) Publish(ctx context.Context, messages []Message, acks ...Ack) (*Receipt, error) {
	if err := l.Admit(ctx, messages, len(acks) > 0); err != nil {
		return nil, err
	}
	return l.Append(Write{Messages: messages, Acks: acks})
}

// PublishWill stores a will, which nobody would send again, even in a journal that is full. It leaves half of the allowance
// for draining, since each client that a full journal cuts off has a will, each time.
func (l *Log) PublishWill(ctx context.Context, will Message) error {
	usage, messages := l.journal.Usage(), []Message{will}
	err := l.Admit(ctx, messages, usage.Bytes < usage.MaxSize+usage.MaxSize/8)
	if err == nil {
		_, err = l.Append(Write{Messages: messages})
	}
	return err
}

// Admit readies messages for Append: it checks them, waits for room, and sets their Time and Result.
func (l *Log) Admit(ctx context.Context, messages []Message, allowance bool) error {
	stored := false
	for i := range messages {
		m := &messages[i]
		if stored = stored || m.Retain; i == 0 || m.Topic != messages[i-1].Topic {
			if err := filter.CheckName(m.Topic); err != nil {
				return err
			}
			stored = stored || !l.options.Retention(m.Topic).Volatile || l.consumed(m.Topic)
		}
	}
	// What goes to disk must leave the allowance alone, or the consumers that need it could never drain a full journal.
	if err := l.awaitRoom(ctx, allowance || !stored); err != nil {
		return err
	}
	now, transform := l.Now().UnixNano(), l.transform.Load()
	for i := range messages {
		m := &messages[i]
		if m.ID, m.Time, m.Result = 0, now, nil; transform != nil && *transform != nil {
			m.Result = (*transform)(m)
		}
	}
	return nil
}

func (l *Log) awaitRoom(ctx context.Context, allowance bool) error {
	l.mu.Lock()
	receipt, crowded, overflowing := l.pending.receipt, l.pending.size > pendingSize, l.volatile.memory > volatileMemory
	l.mu.Unlock()
	if overflowing {
		l.evict()
	}
	if crowded {
		if err := receipt.Wait(ctx); err != nil {
			return err
		}
	}
	const pause = 20 * time.Millisecond
	for waited := time.Duration(0); ; waited += pause {
		_, err := l.journal.Room(allowance)
		if !errors.Is(err, journal.ErrFull) || !l.limits.Load().DropOldest || waited >= dropPatience {
			return err
		}
		l.Review()
		if !wake.After(ctx, pause) {
			return ctx.Err()
		}
	}
}

// Append adds a write to the next commit, without waiting. An empty one gives the receipt of all writes so far.
func (l *Log) Append(w Write) (*Receipt, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed != nil {
		return nil, l.closed
	}
	for i := range w.Messages {
		m := &w.Messages[i]
		if m.ID = l.next + uint64(i); i > 0 && m.Topic == w.Messages[i-1].Topic {
			continue
		}
		if _, known := l.topics.Get(m.Topic); !known {
			if err := l.roomFor(m.Topic); err != nil {
				return nil, err
			}
			l.topicOf(m)
		}
	}
	c := l.pending
	for rest := w.Messages; len(rest) > 0; {
		count := run(rest)
		volatile := !l.offer(rest[0].Topic, count) && l.options.Retention(rest[0].Topic).Volatile
		for i := range count {
			rest[i].volatile = volatile && !rest[i].Retain
			c.add(&rest[i])
		}
		rest = rest[count:]
	}
	l.next += uint64(len(w.Messages))
	for _, ack := range w.Acks {
		ack.apply()
	}
	for key, value := range w.Save {
		c.save(key, value)
	}
	return l.enqueue(), nil
}

// Flush waits until all writes so far are durable.
func (l *Log) Flush(ctx context.Context) error {
	receipt, err := l.Append(Write{})
	if err != nil {
		return err
	}
	return receipt.Wait(ctx)
}

// run counts the leading messages that have one topic.
func run(messages []Message) int {
	count := 1
	for count < len(messages) && messages[count].Topic == messages[0].Topic {
		count++
	}
	return count
}

// enqueue has the pending commit written. It needs mu.
func (l *Log) enqueue() *Receipt {
	wake.Signal(l.queued)
	return l.pending.receipt
}

// keepCommitting writes whatever has gathered during the last sync. When ctx ends it writes once more.
func (l *Log) keepCommitting(ctx context.Context) (err error) {
	for last := false; !last && err == nil; {
		select {
		case <-l.queued:
		case <-ctx.Done():
			last = true
		}
		l.mu.Lock()
		c, end := l.pending, l.next
		for consumer := range c.consumers {
			c.save(consumerPrefix+consumer.name, consumer.marshal())
		}
		l.pending = newCommit()
		for _, payload := range c.payloads {
			l.pending.expected += len(payload.data)
		}
		if last {
			l.closed = ErrClosed
		}
		l.mu.Unlock()
		err = wrap("writing the broker's journal", l.commit(c, end))
		c.receipt.end(err)
	}
	// Later writes may rest on the one that failed, so all fail.
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = cmp.Or(err, ErrClosed)
	l.pending.receipt.end(l.closed)
	return err
}

// commit makes a commit durable and shows it to readers. Its messages have the IDs below end.
func (l *Log) commit(c *commit, end uint64) error {
	note, err := proto.Marshal(c.note)
	if err != nil {
		return err
	}
	if len(c.payloads) == 0 && len(note) == 0 {
		l.show(c, nil, end)
		return nil
	}
	if len(c.payloads) == 0 && l.written < end {
		c.payloads = []encoder{{}} // a saved position may lie past volatile messages, whose IDs must then stay used
	}
	entry, stored, first := journal.Entry{Note: note}, make([]*batch, len(c.payloads)), l.written
	for i, payload := range c.payloads {
		b := &batch{first: first, end: payload.id + 1}
		if i == len(stored)-1 {
			b.end = end
		}
		if err := b.add(payload.data, payload.count); err != nil {
			return err
		}
		entry.Records = append(entry.Records, &journalv1.Record{Count: b.end - b.first, Cursors: []uint64{cursor}, Payload: payload.data})
		stored[i], first = b, b.end
	}
	entry.Synced = func() { l.show(c, stored, end) }
	if err := l.journal.Append(entry); err != nil {
		return err
	}
	if l.limits.Load().DropOldest && l.crowded() {
		l.Review()
	}
	return nil
}

func (l *Log) show(c *commit, stored []*batch, end uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applyNote(c.note)
	for _, b := range stored {
		l.applyMessages(b.messages)
		l.tail.add(b)
		l.announce(b.messages)
		l.written = b.end
	}
	l.applyMessages(c.volatile)
	l.volatile.add(c.volatile)
	l.announce(c.volatile)
	l.markWaste()
	l.end = end
}
