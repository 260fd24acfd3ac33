package node

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"penstock/pkg/datafolder"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	receiptsBucket = "receipts.v1"
	// receiptsDelay is how old the sources' figures may be after a crash.
	receiptsDelay = 10 * time.Second
)

func loadReceipts(db *bbolt.DB, stage uint64) (*nodev1.Receipts, error) {
	receipts := &nodev1.Receipts{}
	return receipts, db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket([]byte(receiptsBucket)); bucket != nil {
			return datafolder.Unseal(bucket.Get(fmt.Append(nil, stage)), receipts)
		}
		return nil
	})
}

func (n *Node) keepReceipts(ctx context.Context, s *stage) error {
	for wake.After(ctx, receiptsDelay) {
		n.saveReceipts(s)
		s.receiver.Retry() // which needs no timer of its own
	}
	return nil
}

// saveReceipts keeps acks that may not have reached their sources, and the figures that a source's dead disk would take
// with it. They stay true for ever, so old ones do no harm, and a failure costs only repeats.
func (n *Node) saveReceipts(s *stage) {
	receipts, tree := s.receiver.Receipts(), n.model.Tree()
	receipts.Flows = slices.DeleteFunc(receipts.Flows, func(r *nodev1.Receipt) bool { return tree.ByID(r.Store) == nil || tree.ByID(r.Source) == nil })
	content, _ := datafolder.Seal(receipts) // it has no strings, so it cannot fail
	if bytes.Equal(content, s.savedReceipts) {
		return
	}
	err := n.state.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(receiptsBucket))
		if err != nil {
			return err
		}
		return bucket.Put(fmt.Append(nil, s.id), content)
	})
	if s.savedReceipts = content; err != nil {
		n.Log.Warn("cannot save the stores' acks, so a restart may repeat points", "error", err)
		s.savedReceipts = nil
	}
}
