// Package modelcache keeps a component's slice of the model on disk, so that a
// site can restart while it is cut off.
package modelcache

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// The cache is one bucket. A path is the key of its nodev1.Object, and headKey
// that of a nodev1.Delta with the version, registry and users.
const (
	bucketName = "model.v1"
	headKey    = "head"
)

// Cache is the stored slice. It is safe for concurrent use.
type Cache struct{ db *bbolt.DB }

// Open reads the slice in db, which is empty if none was saved. The caller closes db.
func Open(db *bbolt.DB) (*Cache, *model.Tree, error) {
	tree := model.Empty()
	err := db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(bucketName))
		if bucket == nil {
			return nil
		}
		whole, err := readHead(bucket)
		if err != nil {
			return err
		}
		err = bucket.ForEach(func(key, value []byte) error {
			if string(key) == headKey {
				return nil
			}
			object := new(nodev1.Object)
			whole.Objects = append(whole.Objects, object)
			return proto.Unmarshal(value, object)
		})
		if err == nil {
			tree, err = model.Patch(tree, []*nodev1.Delta{whole})
		}
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("read the cached model in %s: %w", db.Path(), err)
	}
	return &Cache{db}, tree, nil
}

// Save brings the cache up to tree, atomically and durably. It writes only what
// changed, and leaves a later version alone.
func (c *Cache) Save(tree *model.Tree) error {
	err := c.db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
		if err != nil {
			return err
		}
		head, err := readHead(bucket)
		if err != nil {
			return err
		}
		chunks := tree.Delta(0, head.Version)
		if len(chunks) == 0 {
			return errUnchanged
		}
		if chunks[0].Since == 0 {
			if err := tx.DeleteBucket([]byte(bucketName)); err != nil {
				return err
			}
			if bucket, err = tx.CreateBucket([]byte(bucketName)); err != nil {
				return err
			}
		}
		return write(bucket, head, chunks)
	})
	if err != nil && !errors.Is(err, errUnchanged) {
		return fmt.Errorf("cache the model in %s: %w", c.db.Path(), err)
	}
	return nil
}

// errUnchanged rolls a transaction back, which spares the syncs of a commit.
var errUnchanged = errors.New("unchanged")

func readHead(bucket *bbolt.Bucket) (*nodev1.Delta, error) {
	head := new(nodev1.Delta)
	err := proto.Unmarshal(bucket.Get([]byte(headKey)), head)
	return head, err
}

func write(bucket *bbolt.Bucket, head *nodev1.Delta, chunks []*nodev1.Delta) error {
	head.Version, head.Last = chunks[0].Version, true
	if registry := chunks[0].Registry; registry != nil {
		head.Registry, head.Users = registry, nil
	}
	var objects []*nodev1.Object
	for _, chunk := range chunks {
		head.Users = append(head.Users, chunk.Users...)
		objects = append(objects, chunk.Objects...)
		for _, path := range chunk.Removed {
			if err := bucket.Delete([]byte(path)); err != nil {
				return err
			}
		}
	}
	// bbolt splits pages only at commit, so keys out of order would cost quadratic time.
	slices.SortFunc(objects, func(a, b *nodev1.Object) int { return cmp.Compare(a.Path, b.Path) })
	for _, object := range objects {
		if err := put(bucket, object.Path, object); err != nil {
			return err
		}
	}
	return put(bucket, headKey, head)
}

func put(bucket *bbolt.Bucket, key string, message proto.Message) error {
	value, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return bucket.Put([]byte(key), value)
}
