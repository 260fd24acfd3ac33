//go:build cgo

package kafka

import (
	"slices"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestAReportConfirmsOnlyAMessageThatArrived(t *testing.T) {
	topic := "t"
	purged, refused := ck.NewError(ck.ErrPurgeQueue, "", false), ck.NewError(ck.ErrMsgSizeTooLarge, "", false)
	report := func(partition int32, err error) ck.TopicPartition {
		return ck.TopicPartition{Topic: &topic, Partition: partition, Error: err}
	}
	// The even messages go to partition 0, and the odd ones to 1.
	for name, c := range map[string]struct {
		reports   []ck.TopicPartition
		confirmed []int
	}{
		"partitions answer in any order": {[]ck.TopicPartition{report(1, nil), report(1, nil), report(0, nil)}, []int{1, 3, 0}},
		"a purge overtakes an answer":    {[]ck.TopicPartition{report(0, purged), report(0, nil)}, []int{0}},
		"a success follows a refusal":    {[]ck.TopicPartition{report(0, refused), report(0, nil), report(1, nil)}, []int{1}},
		"a report has no partition":      {[]ck.TopicPartition{report(ck.PartitionAny, purged), report(0, nil), report(1, nil)}, nil},
	} {
		m := manifest{}
		for i := range 4 {
			m.add(report(int32(i%2), nil), i)
		}
		var confirmed []int
		for _, r := range c.reports {
			if i, err := m.take(r); err == nil {
				confirmed = append(confirmed, i)
			}
		}
		if !slices.Equal(confirmed, c.confirmed) {
			t.Errorf("%s: confirmed %v, want %v", name, confirmed, c.confirmed)
		}
	}
}
