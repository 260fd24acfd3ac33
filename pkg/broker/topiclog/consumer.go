package topiclog

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/broker/filter"
	"penstock/pkg/wake"
	pb "penstock/proto/penstock/broker/v1"
)

const consumerPrefix = "consumer/"

// ErrDrained is what a consumer reads once it is Drained.
var ErrDrained = errors.New("the consumer has ended")

// Consumer is a durable reader of a filter. Nothing is purged that it has not acknowledged.
// One goroutine at a time may call Next, and any the other methods.
type Consumer struct {
	log   *Log
	name  string
	watch *Watch
	woken chan struct{}

	// These change under Log.mu. The state is as of the pending commit.
	state   *pb.Consumer
	at      Position
	given   []uint64 // the IDs that Next gave and that are not acknowledged
	rewinds int
	removed bool
	drained chan struct{}
}

// Role is what a consumer is for.
type Role struct {
	// Filter never changes.
	Filter string
	// These are the user's own, and are stored with the consumer.
	Label, Title string
	Era          uint64
	// Ended stops the adding to its backlog, for good.
	Ended bool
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
		state.Next, state.End = min(state.Next, l.end), min(state.End, l.end) // damage may have shortened the log
		l.addConsumer(name, state)
	}
	return nil
}

func (l *Log) addConsumer(name string, state *pb.Consumer) *Consumer {
	c := &Consumer{log: l, name: name, woken: make(chan struct{}, 1), state: state, at: Position{Next: state.Next}, drained: make(chan struct{})}
	c.watch = NewWatch(func() { wake.Signal(c.woken) }, nil)
	l.watch(c.watch, state.Filter, state.Next)
	in := l.interest(state.Filter)
	l.consumers[name], in.consumers = c, append(in.consumers, c)
	c.noteDrained()
	return c
}

// Roles gives those of all consumers, by name.
func (l *Log) Roles() map[string]Role {
	l.mu.Lock()
	defer l.mu.Unlock()
	roles := make(map[string]Role, len(l.consumers))
	for name, c := range l.consumers {
		roles[name] = Role{c.state.Filter, c.state.Label, c.state.Title, c.state.Era, c.state.End != 0}
	}
	return roles
}

// Consumer gives nil if there is none of that name.
func (l *Log) Consumer(name string) *Consumer {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.consumers[name]
}

// Assign adds or changes consumers, and gives up the backlogs of others. It does so in one commit and between two messages,
// so a consumer that is new starts just where one ends.
func (l *Log) Assign(roles map[string]Role, remove ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range remove {
		if c := l.consumers[name]; c != nil {
			c.remove()
		}
	}
	for name, role := range roles {
		c := l.consumers[name]
		if c == nil {
			c = l.addConsumer(name, &pb.Consumer{Filter: role.Filter, Next: l.next})
		}
		c.state.Label, c.state.Title, c.state.Era = role.Label, role.Title, role.Era
		if role.Ended && c.state.End == 0 {
			c.state.End = l.next
		}
		c.count(0)
	}
	l.enqueue()
}

func (c *Consumer) remove() {
	l := c.log
	c.removed = true
	c.noteDrained()
	l.unwatch(c.watch, c.state.Filter)
	delete(l.consumers, c.name)
	delete(l.pending.consumers, c)
	l.pending.save(consumerPrefix+c.name, nil)
}

// changed has the state saved with the pending commit.
func (c *Consumer) changed() {
	if c.log.pending.consumers == nil {
		c.log.pending.consumers = map[*Consumer]bool{}
	}
	c.log.pending.consumers[c] = true
}

func (c *Consumer) marshal() []byte {
	data, _ := proto.Marshal(c.state) // its texts were checked as UTF-8
	return data
}

// offer counts a topic's new messages for its consumers, and reports whether it has any. It needs mu.
func (l *Log) offer(topic string, count int) (held bool) {
	if len(l.consumers) == 0 {
		return false
	}
	l.interests.Match(topic, func(in *interest) {
		for _, c := range in.consumers {
			if c.state.End == 0 {
				c.state.Accepted, held = c.state.Accepted+uint64(count), true
				c.changed()
			}
		}
	})
	return held
}

// hold gives the first ID of a topic that a consumer may need. It needs mu.
func (l *Log) hold(topic string) uint64 {
	id := uint64(math.MaxUint64)
	l.interests.Match(topic, func(in *interest) {
		for _, c := range in.consumers {
			if !c.over() {
				id = min(id, c.state.Next)
			}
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
		if !c.at.Behind() && len(c.given) == 0 && l.end == l.next && c.state.Acked < c.state.Accepted {
			c.count(c.state.Accepted - c.state.Acked) // which damage has taken, and which would stay queued for ever
			l.enqueue()
		}
		at, rewinds, over, end := c.at, c.rewinds, c.over(), cmp.Or(c.state.End, math.MaxUint64)
		l.mu.Unlock()
		if over {
			return nil, ErrDrained
		} else if !at.Behind() {
			select {
			case <-ctx.Done():
			case <-c.woken:
			}
			continue
		}
		fetched, next, err := l.Fetch(at.Next)
		if err != nil {
			return nil, err
		}
		var messages []Message
		for fetched = below(fetched, end); len(fetched) > 0; {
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
	wake.Signal(c.woken)
}

// Through gives the ack of all that Next has given up to an ID, for a write that it must be atomic with.
func (c *Consumer) Through(id uint64) Ack { return Ack{c, id} }

// Ack acknowledges all that Next has given up to an ID.
func (c *Consumer) Ack(id uint64) *Receipt {
	receipt, err := c.log.Append(Write{Acks: []Ack{c.Through(id)}})
	if err != nil {
		receipt = &Receipt{done: make(chan struct{})}
		receipt.end(err)
	}
	return receipt
}

func (a Ack) apply() {
	c := a.consumer
	count, _ := slices.BinarySearch(c.given, a.id+1)
	if count == 0 || c.removed {
		return
	}
	c.state.Next, c.given = c.given[count-1]+1, c.given[count:]
	c.count(uint64(count))
}

// count takes messages off the backlog. It needs mu.
func (c *Consumer) count(acked uint64) {
	c.state.Acked += acked
	c.changed()
	c.noteDrained()
}

func (c *Consumer) over() bool {
	return c.removed || c.state.End != 0 && c.state.Acked >= c.state.Accepted
}

func (c *Consumer) noteDrained() {
	select {
	case <-c.drained:
	default:
		if c.over() {
			close(c.drained)
			wake.Signal(c.woken)
		}
	}
}

// Drained is closed once the consumer has ended and has acknowledged all, or is removed.
func (c *Consumer) Drained() <-chan struct{} { return c.drained }

// End gives the ID from which it gets no message.
func (c *Consumer) End() uint64 {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	return cmp.Or(c.state.End, math.MaxUint64)
}

// Ledger counts the messages that were accepted for the consumer, and those of them that it has acknowledged.
func (c *Consumer) Ledger() (accepted, acked uint64) {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	return c.state.Accepted, c.state.Acked
}
