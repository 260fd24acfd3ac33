package topiclog

import (
	"slices"
	"sync/atomic"

	pb "penstock/proto/penstock/broker/v1"
)

// volatileMemory bounds the messages that are only in memory.
const volatileMemory = 32 << 20

// volatile is the latest messages that are not on disk. They have IDs like the rest, so a reader needs no second position.
type volatile struct {
	messages []Message // readers share them, so none is changed
	memory   int
	// floor is the ID below which they are gone.
	floor atomic.Uint64
}

func memoryOf(m *Message) int { return messageMemory + len(m.Payload) + len(m.Properties) }

func (v *volatile) add(messages []Message) {
	v.messages = append(v.messages, messages...)
	for i := range messages {
		v.memory += memoryOf(&messages[i])
	}
}

// evict gives up the oldest volatile messages, down to three quarters of their memory.
func (l *Log) evict() {
	l.purging.Lock()
	defer l.purging.Unlock()
	v := &l.volatile
	var victims []*Message
	l.mu.Lock()
	for v.memory > volatileMemory*3/4 {
		m := &v.messages[len(victims)]
		victims, v.memory = append(victims, m), v.memory-memoryOf(m)
	}
	l.mu.Unlock()
	if len(victims) == 0 {
		return
	}
	lost := map[string]uint64{}
	l.countMissed(victims, func(m *Message) { lost[m.Topic]++ })

	l.mu.Lock()
	defer l.mu.Unlock()
	v.floor.Store(victims[len(victims)-1].ID + 1)
	v.messages = slices.Clone(v.messages[len(victims):])
	for name, count := range lost {
		l.notePurge(&pb.Purge{Topic: name, Lost: count})
	}
}
