package node

import (
	"bytes"
	"context"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	receiptsBucket = "receipts.v1"
	// receiptsDelay is how old the sources' figures may be after a crash.
	receiptsDelay = 10 * time.Second
)

func loadReceipts(db *bbolt.DB) (*nodev1.Receipts, error) {
	receipts := &nodev1.Receipts{}
	return receipts, db.View(func(tx *bbolt.Tx) error {
		if bucket := tx.Bucket([]byte(receiptsBucket)); bucket != nil {
			return proto.Unmarshal(bucket.Get([]byte(receiptsBucket)), receipts)
		}
		return nil
	})
}

func (n *Node) keepReceipts(ctx context.Context) error {
	for tick := time.Tick(receiptsDelay); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			if err := n.saveReceipts(); err != nil {
				return err
			}
		}
	}
}

// saveReceipts keeps acks that may not have reached their sources, and the figures that a source's dead disk would take
// with it. They stay true for ever, so old ones do no harm, and a failure costs only repeats.
func (n *Node) saveReceipts() error {
	receipts, tree := n.receiver.Receipts(), n.model.Tree()
	receipts.Flows = slices.DeleteFunc(receipts.Flows, func(r *nodev1.Receipt) bool { return tree.ByID(r.Store) == nil || tree.ByID(r.Source) == nil })
	content, err := proto.MarshalOptions{Deterministic: true}.Marshal(receipts)
	if err != nil || bytes.Equal(content, n.savedReceipts) {
		return err
	}
	err = n.state.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(receiptsBucket))
		if err != nil {
			return err
		}
		return bucket.Put([]byte(receiptsBucket), content)
	})
	if n.savedReceipts = content; err != nil {
		n.Log.Warn("cannot save the stores' acks, so a restart may repeat points", "error", err)
		n.savedReceipts = nil
	}
	return nil
}
