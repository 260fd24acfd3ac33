//go:build cgo

package kafka

import ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

// manifest tells which message a delivery report is about. Under the gapless guarantee a
// partition confirms the oldest of its messages first, and those that fail are its newest.
type manifest map[place]*lane

type place struct {
	topic     string
	partition int32
}

// lane is the indexes of one partition's messages in flight.
type lane struct {
	indexes []int
	// failure is set once a message was refused. No later success is trusted, so a broken guarantee can only cause a repeat.
	failure error
}

func (m manifest) add(to ck.TopicPartition, index int) {
	at := place{*to.Topic, to.Partition}
	l := m[at]
	if l == nil {
		l = &lane{}
		m[at] = l
	}
	if len(l.indexes) == 0 {
		l.failure = nil
	}
	l.indexes = append(l.indexes, index)
}

// take gives a report's message, and why that does not count as confirmed.
func (m manifest) take(report ck.TopicPartition) (index int, err error) {
	l := m[place{*report.Topic, report.Partition}]
	if err = report.Error; l == nil || len(l.indexes) == 0 {
		l = m.distrust() // a message that failed before it had a partition
	}
	if err == nil && l.failure == nil {
		index, l.indexes = l.indexes[0], l.indexes[1:]
		return index, nil
	}
	if err == nil {
		err = l.failure
	} else if !is(err, ck.ErrPurgeQueue) {
		l.failure = err
	}
	last := len(l.indexes) - 1
	index, l.indexes = l.indexes[last], l.indexes[:last]
	return index, err
}

// distrust fails every lane, and gives one that has a message.
func (m manifest) distrust() (busy *lane) {
	for _, l := range m {
		if l.failure = ck.NewError(ck.ErrBadMsg, "an earlier delivery report fitted no message", false); len(l.indexes) > 0 {
			busy = l
		}
	}
	return busy
}
