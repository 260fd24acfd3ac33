// Package modelcache keeps a component's slice of the model on disk, so that a
// site can restart while it is cut off.
package modelcache

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/compress/s2"
	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/datafolder"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// The cache is a log of deltas, of which the first is whole. Each is a bucket of numbered
// chunks, sealed and compressed, and its key is its version. A bucket's sequence is the bytes of the chunks within it.
const logName = "model.v2"

// Cache is the stored slice. It is safe for concurrent use.
type Cache struct{ db *bbolt.DB }

// Open reads the slice in db, which is empty if none was saved. The caller closes db.
func Open(db *bbolt.DB) (*Cache, *model.Tree, error) {
	tree := model.Empty()
	err := db.View(func(tx *bbolt.Tx) error {
		log := tx.Bucket([]byte(logName))
		if log == nil {
			return nil
		}
		return log.ForEachBucket(func(version []byte) error {
			var chunks []*nodev1.Delta
			err := log.Bucket(version).ForEach(func(_, value []byte) error {
				if size, _ := s2.DecodedLen(value); size > model.MaxChange {
					return s2.ErrCorrupt
				}
				sealed, err := s2.Decode(nil, value)
				chunks = append(chunks, new(nodev1.Delta))
				return cmp.Or(err, datafolder.Unseal(sealed, chunks[len(chunks)-1]))
			})
			if err == nil {
				tree, err = model.Patch(tree, chunks)
			}
			return err
		})
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the cached model in %s: %w", db.Path(), err)
	}
	return &Cache{db}, tree, nil
}

// Save brings the cache up to tree, atomically and durably. It mostly writes only what
// changed, and leaves a later version alone. The delta that made the tree, if it is given, spares working that out.
func (c *Cache) Save(tree *model.Tree, delta ...*nodev1.Delta) error {
	err := c.db.Update(func(tx *bbolt.Tx) error {
		log, err := tx.CreateBucketIfNotExists([]byte(logName))
		if err != nil {
			return err
		}
		var saved uint64
		if last, _ := log.Cursor().Last(); len(last) == 8 {
			saved = binary.BigEndian.Uint64(last)
		}
		chunks := delta
		if len(delta) == 0 || delta[0].Since != saved || saved >= tree.Version() {
			chunks = tree.Delta(0, saved)
		}
		if len(chunks) == 0 {
			return errUnchanged
		}
		if chunks[0].Since != 0 && log.Sequence()+size(chunks) > limit(log, tree) {
			chunks = tree.Delta(0, 0)
		}
		if chunks[0].Since == 0 {
			if err := tx.DeleteBucket([]byte(logName)); err != nil {
				return err
			}
			if log, err = tx.CreateBucket([]byte(logName)); err != nil {
				return err
			}
		}
		return add(log, chunks)
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return fmt.Errorf("cache the model in %s: %w", c.db.Path(), err)
	}
	return nil
}

// errUnchanged rolls a transaction back, which spares the syncs of a commit.
var errUnchanged = errors.New("unchanged")

// limit is the size at which a log starts anew: about twice the slice's, so that this costs no more than the changes did.
func limit(log *bbolt.Bucket, tree *model.Tree) uint64 {
	const usualObject, least = 128, 256 << 10
	whole := uint64(tree.Len()) * usualObject
	if first, _ := log.Cursor().First(); log.Bucket(first) != nil {
		whole = max(whole, log.Bucket(first).Sequence())
	}
	return 2*whole + least
}

func size(chunks []*nodev1.Delta) (bytes uint64) {
	for _, chunk := range chunks {
		bytes += uint64(proto.Size(chunk))
	}
	return bytes
}

func add(log *bbolt.Bucket, chunks []*nodev1.Delta) error {
	delta, err := log.CreateBucket(key(chunks[0].Version))
	if err != nil {
		return err
	}
	var bytes uint64
	for i, chunk := range chunks {
		value, err := datafolder.Seal(chunk)
		if err == nil {
			err = delta.Put(key(uint64(i)), s2.Encode(nil, value))
		}
		if err != nil {
			return err
		}
		bytes += uint64(len(value))
	}
	return errors.Join(delta.SetSequence(bytes), log.SetSequence(log.Sequence()+bytes))
}

func key(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }
