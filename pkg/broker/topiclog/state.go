package topiclog

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/broker/filter"
	pb "penstock/proto/penstock/broker/v1"
	journalv1 "penstock/proto/penstock/journal/v1"
)

// maxNameBytes bounds the names of all topics, which are kept in memory and in each checkpoint.
const maxNameBytes = 32 << 20

// topic changes under Log.mu.
type topic struct {
	*pb.Topic
	// floor repeats Floor, for readers.
	floor atomic.Uint64
	// newest is the ID of the last message, which may be volatile.
	newest uint64
	// lastVolatile is the ID of the last one that is. Those are not held to the floor.
	lastVolatile uint64
	// volatile is what its rule said when it was last swept.
	volatile bool
}

func (t *topic) setFloor(id uint64, time int64) {
	t.Floor, t.OldestNs = id, time
	t.floor.Store(id)
}

// TopicInfo describes a topic.
type TopicInfo struct {
	Name string
	// Messages and Bytes count those stored, and their payloads.
	Messages, Bytes uint64
	// Lost counts the messages that were purged before a subscriber had them, once for each such subscriber.
	Lost uint64
	// Retained is the ID of the retained message, or 0, and Newest that of the last.
	Retained, Newest uint64
	Created, Latest  time.Time
}

func (t *topic) info() TopicInfo {
	return TopicInfo{t.Name, t.Messages, t.Bytes, t.Lost, t.Retained, t.newest, time.Unix(0, t.CreatedNs), time.Unix(0, t.LatestNs)}
}

// Topic describes one topic.
func (l *Log) Topic(name string) (TopicInfo, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t, found := l.topics.Get(name); found {
		return t.info(), true
	}
	return TopicInfo{}, false
}

// Topics describes those that match a filter, or all for "", by name.
func (l *Log) Topics(matching string) (found []TopicInfo) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.eachTopic(matching, func(t *topic) bool {
		found = append(found, t.info())
		return true
	})
	return found
}

func (l *Log) eachTopic(matching string, yield func(*topic) bool) {
	prefix, wild := filter.Prefix(matching)
	l.topics.Ascend(prefix, func(name string, t *topic) bool {
		if matching == "" || filter.Match(matching, name) {
			return yield(t) && (wild || matching == "")
		}
		return wild && strings.HasPrefix(name, prefix)
	})
}

func (l *Log) addTopic(state *pb.Topic) *topic {
	t := &topic{Topic: state, newest: state.Last}
	t.floor.Store(state.Floor)
	l.topics.Set(state.Name, t)
	l.nameBytes += len(state.Name)
	return t
}

// topicOf creates the topic if the message is its first.
func (l *Log) topicOf(m *Message) *topic {
	if t, found := l.topics.Get(m.Topic); found {
		return t
	}
	t := l.addTopic(&pb.Topic{Name: m.Topic, CreatedNs: m.Time, LatestNs: m.Time})
	t.setFloor(m.ID, m.Time) // the journal may still hold messages of a forgotten topic of that name
	t.volatile = l.options.Retention(m.Topic).Volatile
	return t
}

func (l *Log) forget(t *topic) {
	l.topics.Delete(t.Name)
	l.nameBytes -= len(t.Name)
}

// roomFor refuses a further topic.
func (l *Log) roomFor(name string) error {
	switch {
	case l.limits.Load().MaxTopics > 0 && l.topics.Len() >= l.limits.Load().MaxTopics:
		return fmt.Errorf("%w (max_topics is %d), so %.64q is refused", ErrTooManyTopics, l.limits.Load().MaxTopics, name)
	case l.nameBytes+len(name) > maxNameBytes:
		return fmt.Errorf("%w (their names take 32 MiB), so %.64q is refused", ErrTooManyTopics, name)
	}
	return nil
}

// applyMessages takes in messages that were committed, in the same way when they are replayed. It needs mu.
func (l *Log) applyMessages(messages []Message) {
	var t *topic
	for i := range messages {
		m := &messages[i]
		if t == nil || t.Name != m.Topic {
			t = l.topicOf(m)
		}
		l.noteGap(t, m)
		m.topic, m.Topic, t.newest, t.LatestNs = t, t.Name, max(t.newest, m.ID), m.Time
		if l.totals.Accepted++; m.volatile {
			continue
		}
		if t.Messages == 0 {
			t.setFloor(m.ID, m.Time)
		}
		t.Last, t.Messages, t.Bytes = m.ID, t.Messages+1, t.Bytes+uint64(len(m.Payload))
		if m.Retain {
			if l.unretain(t); len(m.Payload) > 0 {
				t.Retained, t.RetainedSize, t.RetainedExpiresNs = m.ID, int64(m.size), m.Expires
			}
		}
	}
}

func (l *Log) unretain(t *topic) {
	if t.Retained != 0 && t.Retained < t.Floor {
		l.waste[t.Retained-1] += t.RetainedSize
	}
	t.Retained = 0
}

// applyNote comes before the messages of its commit. It needs mu.
func (l *Log) applyNote(note *pb.Note) {
	for key, value := range note.Saved {
		if old, found := l.saved[key]; found {
			delete(l.saved, key)
			l.savedBytes -= len(key) + len(old)
		}
		if len(value) > 0 {
			l.saved[key], l.savedBytes = value, l.savedBytes+len(key)+len(value)
		}
	}
	for _, state := range note.Topics {
		l.addTopic(state)
	}
	for position, size := range note.Waste {
		l.waste[position] += size
	}
	for _, p := range note.Purges {
		l.totals.Purged, l.totals.Lost = l.totals.Purged+p.Messages, l.totals.Lost+p.Lost
		if t, found := l.topics.Get(p.Topic); found {
			l.applyPurge(t, p)
		}
	}
	if note.Totals != nil {
		proto.Merge(&l.totals, note.Totals)
	}
}

func (l *Log) applyPurge(t *topic, p *pb.Purge) {
	if p.Tenure != nil {
		t.Tenure = p.Tenure
	}
	if p.Floor > t.Floor {
		t.setFloor(p.Floor, p.OldestNs)
	}
	t.Messages, t.Bytes, t.Lost = t.Messages-min(t.Messages, p.Messages), t.Bytes-min(t.Bytes, p.Bytes), t.Lost+p.Lost
	if t.Floor > t.Last { // damage may have taken some unseen
		t.Messages, t.Bytes = 0, 0
	}
	if t.Retained < p.Forget {
		if l.unretain(t); t.Messages == 0 {
			l.forget(t)
		}
	}
}

// markWaste needs mu.
func (l *Log) markWaste() {
	l.journal.MarkWaste(cursor, l.waste)
	clear(l.waste)
}

// owner is the log as its journal sees it.
type owner struct{ *Log }

// Replay implements journal.Owner.
func (o owner) Replay(commit *journalv1.Commit) error {
	for _, data := range commit.Notes {
		var note pb.Note
		if err := proto.Unmarshal(data, &note); err != nil {
			return err
		}
		o.applyNote(&note)
	}
	for _, record := range commit.Records {
		messages, err := decode(nil, record.Payload)
		if err != nil {
			return err
		}
		o.applyMessages(messages)
	}
	return nil
}

// Snapshot implements journal.Owner.
func (o owner) Snapshot() ([][]byte, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	note := &pb.Note{Saved: o.saved, Totals: &o.totals, Waste: o.waste}
	o.topics.Scan(func(_ string, t *topic) bool {
		note.Topics = append(note.Topics, t.Topic)
		return true
	})
	data, err := proto.Marshal(note)
	return [][]byte{data}, err
}

// resolve gives messages from the disk their topics.
func (l *Log) resolve(messages []Message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var t *topic
	for i := range messages {
		if t == nil || t.Name != messages[i].Topic {
			t, _ = l.topics.Get(messages[i].Topic)
		}
		messages[i].topic = t
	}
}

// sift leaves in a record the messages that are stored or retained.
func (l *Log) sift(record *journalv1.Record) bool {
	messages, err := decode(nil, record.Payload)
	if err != nil {
		return true
	}
	l.resolve(messages)
	l.mu.Lock()
	kept := slices.DeleteFunc(messages, func(m Message) bool { return m.topic == nil || m.ID < m.topic.Floor && m.ID != m.topic.Retained })
	l.mu.Unlock()
	if len(kept) < len(messages) {
		var e encoder
		for i := range kept {
			e.add(&kept[i])
		}
		record.Payload = e.data
	}
	return len(kept) > 0
}

func merge(records []*journalv1.Record) (payload []byte, count int) {
	for ; count < len(records) && len(payload)+len(records[count].Payload) <= recordSize; count++ {
		payload = append(payload, records[count].Payload...)
	}
	return payload, count
}
