//go:build cgo

package kafka

import (
	"fmt"

	"go.etcd.io/bbolt"
)

// replaysBucket has, by partition, the last replay_from that this node saw committed.
// It stands in for the note, which is lost when the group's offsets are reset or expire.
const replaysBucket = "kafka-replays.v1"

func (r *reader) replayKey(partition int32) []byte {
	return fmt.Appendf(nil, "%q %q %q %d", r.name, r.taker.group, r.taker.spec.Topic, partition)
}

func (r *reader) recallReplay(partition int32) (replayed string) {
	_ = r.taker.state.View(func(tx *bbolt.Tx) error { // fails only once the node has stopped
		if bucket := tx.Bucket([]byte(replaysBucket)); bucket != nil {
			replayed = string(bucket.Get(r.replayKey(partition)))
		}
		return nil
	})
	return replayed
}

// rememberReplays takes partitions whose notes are committed.
func (r *reader) rememberReplays(partitions []*partition) error {
	var news []*partition
	for _, p := range partitions {
		if p.note.replayed != "" && p.note.replayed != r.recallReplay(p.id) {
			news = append(news, p)
		}
	}
	if len(news) == 0 {
		return nil
	}
	return r.taker.state.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(replaysBucket))
		for i := 0; i < len(news) && err == nil; i++ {
			err = bucket.Put(r.replayKey(news[i].id), []byte(news[i].note.replayed))
		}
		return err
	})
}
