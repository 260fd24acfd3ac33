package topiclog

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/broker/filter"
	"penstock/pkg/kind"
	pb "penstock/proto/penstock/broker/v1"
)

const consumerPrefix = "consumer/"

// ErrRemoved is what a consumer reads once it is removed.
var ErrRemoved = errors.New("the consumer was removed")

// Consumer is a durable reader of a filter. Nothing is purged that it has not acknowledged.
// One goroutine at a time may call Next, and any the other methods.
type Consumer struct {
	log   *Log
	name  string
	watch *Watch

	// These change under Log.mu. The state is as of the pending commit.
	state   *pb.Consumer
	at      Position
	given   []uint64 // the IDs that Next gave and that are not acknowledged
	rewinds int
	removed bool
}

// Ack says that a consumer is done with its messages up to one.
type Ack struct {
	consumer *Consumer
	id       uint64
}

func (l *Log) loadConsumers() error {
	for name, data := range l.Saved(consumerPrefix) {
		state := &pb.Consumer{}
		if err := proto.Unmarshal(data, state); err != nil {
			return wrap("the position of "+name, err)
		}
		state.Next = min(state.Next, l.end) // damage may have shortened the log
		l.addConsumer(name, state)
	}
	return nil
}

func (l *Log) addConsumer(name string, state *pb.Consumer) *Consumer {
	c := &Consumer{log: l, name: name, watch: NewWatch(nil), state: state, at: Position{Next: state.Next}}
	l.watch(c.watch, state.Filter, state.Next)
	in := l.interest(state.Filter)
	l.consumers[name], in.consumers = c, append(in.consumers, c)
	return c
}

// Consumer gives the one of a name. If it is new, or its filter is, it starts with the next message that is appended.
func (l *Log) Consumer(name, matching string) (*Consumer, error) {
	if err := kind.CheckFilter(matching); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.consumers[name]; c != nil && c.state.Filter == matching {
		return c, nil
	} else if l.closed != nil {
		return nil, l.closed
	}
	l.removeConsumer(name)
	c := l.addConsumer(name, &pb.Consumer{Filter: matching, Next: l.next})
	c.changed()
	l.enqueue()
	return c, nil
}

// Consumers lists their names.
func (l *Log) Consumers() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.consumers))
}

// RemoveConsumer gives up a consumer's backlog.
func (l *Log) RemoveConsumer(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeConsumer(name)
}

func (l *Log) removeConsumer(name string) {
	c := l.consumers[name]
	if c == nil {
		return
	}
	c.removed = true
	c.watch.Wake()
	l.unwatch(c.watch, c.state.Filter)
	delete(l.consumers, name)
	delete(l.pending.consumers, c)
	l.pending.save(consumerPrefix+name, nil)
	l.enqueue()
}

// changed has the state saved with the pending commit.
func (c *Consumer) changed() {
	if c.log.pending.consumers == nil {
		c.log.pending.consumers = map[*Consumer]bool{}
	}
	c.log.pending.consumers[c] = true
}

func (c *Consumer) marshal() []byte {
	data, _ := proto.Marshal(c.state) // its only text was checked as UTF-8
	return data
}

// offer counts a topic's new messages for its consumers, and reports whether it has any. It needs mu.
func (l *Log) offer(topic string, count int) (held bool) {
	if len(l.consumers) == 0 {
		return false
	}
	l.interests.Match(topic, func(in *interest) {
		for _, c := range in.consumers {
			c.state.Accepted, held = c.state.Accepted+uint64(count), true
			c.changed()
		}
	})
	return held
}

// hold gives the first ID of a topic that a consumer may need. It needs mu.
func (l *Log) hold(topic string) uint64 {
	id := uint64(math.MaxUint64)
	l.interests.Match(topic, func(in *interest) {
		for _, c := range in.consumers {
			id = min(id, c.state.Next)
		}
	})
	return id
}

// consumed reports whether a topic has a consumer.
func (l *Log) consumed(topic string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.hold(topic) != math.MaxUint64
}

// Next waits for the messages that follow those it last gave.
func (c *Consumer) Next(ctx context.Context) ([]Message, error) {
	l := c.log
	for ctx.Err() == nil {
		l.mu.Lock()
		l.catchUp(c.watch, &c.at)
		at, rewinds, removed := c.at, c.rewinds, c.removed
		l.mu.Unlock()
		if removed {
			return nil, ErrRemoved
		} else if !at.Behind() {
			select {
			case <-ctx.Done():
			case <-c.watch.Woken():
			}
			continue
		}
		fetched, next, err := l.Fetch(at.Next)
		if err != nil {
			return nil, err
		}
		var messages []Message
		for len(fetched) > 0 {
			count := run(fetched)
			if filter.Match(c.state.Filter, fetched[0].Topic) {
				messages = append(messages, fetched[:count]...)
			}
			fetched = fetched[count:]
		}
		if len(messages) == 0 && next < at.End {
			next = l.Skip(next, slices.Values([]string{c.state.Filter}))
		}
		if c.give(messages, next, rewinds) {
			return messages, nil
		}
	}
	return nil, ctx.Err()
}

// give notes how far Next has come, unless it was rewound meanwhile, and reports whether it has something to give.
func (c *Consumer) give(messages []Message, next uint64, rewinds int) bool {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if rewinds != c.rewinds {
		return false
	}
	for i := range messages {
		c.given = append(c.given, messages[i].ID)
	}
	c.at.Next = next
	return len(messages) > 0
}

// Rewind has Next go on from the first message that is not acknowledged.
func (c *Consumer) Rewind() {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if c.rewinds++; len(c.given) > 0 {
		c.at, c.given = Position{c.given[0], max(c.at.End, c.at.Next)}, nil
	}
	c.watch.Wake()
}

// Through gives the ack of all that Next has given up to an ID, for a write that it must be atomic with.
func (c *Consumer) Through(id uint64) Ack { return Ack{c, id} }

// Ack acknowledges all that Next has given up to an ID.
func (c *Consumer) Ack(id uint64) *Receipt {
	receipt, err := c.log.Append(Write{Acks: []Ack{c.Through(id)}})
	if err != nil {
		receipt = &Receipt{done: make(chan struct{}), err: err}
		close(receipt.done)
	}
	return receipt
}

func (a Ack) apply() {
	c := a.consumer
	count, _ := slices.BinarySearch(c.given, a.id+1)
	if count == 0 || c.removed {
		return
	}
	c.state.Next, c.state.Acked, c.given = c.given[count-1]+1, c.state.Acked+uint64(count), c.given[count:]
	c.changed()
}

// Ledger counts the messages that were accepted for the consumer, and those of them that it has acknowledged.
func (c *Consumer) Ledger() (accepted, acked uint64) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	return c.state.Accepted, c.state.Acked
}
