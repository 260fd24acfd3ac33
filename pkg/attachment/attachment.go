// Package attachment keeps the files that users attach to objects. They live on
// the master, by their object's id, and stay out of the raft log.
package attachment

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/access"
	"penstock/pkg/client"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	api "penstock/proto/penstock/v1"
)

const (
	maxName  = 255
	maxCount = 100 // for one object
)

// The bucket's keys are an object's id, big-endian, and then a name. Its values are Attachment messages.
const (
	bucketName = "attachments.v1"
	idSize     = 8
)

// Store implements AttachmentService.
type Store struct {
	api.UnimplementedAttachmentServiceServer
	DB   *bbolt.DB
	Tree func() *model.Tree
}

// shelf is one object's attachments, within a transaction.
type shelf struct {
	object *model.Object
	bucket *bbolt.Bucket // nil before the first Put
	keys   map[string][]byte
}

// with runs use on the attachments of the object at a path, and commits if the right is that to edit.
func (s *Store) with(ctx context.Context, right access.Right, path string, use func(shelf) error) error {
	tree := s.Tree()
	path, err := model.Clean(path)
	if err == nil {
		_, err = access.Check(ctx, tree, right, path)
	}
	if err != nil {
		return err
	} else if tree.Get(path) == nil {
		return tree.Missing(path)
	}
	transact := s.DB.View
	if right == access.Edit {
		transact = s.DB.Update
	}
	return transact(func(tx *bbolt.Tx) (err error) {
		sh := shelf{object: tree.Get(path), bucket: tx.Bucket([]byte(bucketName)), keys: map[string][]byte{}}
		if tx.Writable() {
			if sh.bucket, err = tx.CreateBucketIfNotExists([]byte(bucketName)); err != nil {
				return err
			}
		}
		sh.findKeys()
		return use(sh)
	})
}

// findKeys looks under aliases too, as a folder that became an item has its old id among them.
func (s shelf) findKeys() {
	if s.bucket == nil {
		return
	}
	for _, id := range append(slices.Clone(s.object.Aliases), s.object.ID) {
		prefix, cursor := key(id, ""), s.bucket.Cursor()
		for k, _ := cursor.Seek(prefix); bytes.HasPrefix(k, prefix); k, _ = cursor.Next() {
			s.keys[string(k[idSize:])] = bytes.Clone(k)
		}
	}
}

func key(id uint64, name string) []byte {
	return append(binary.BigEndian.AppendUint64(nil, id), name...)
}

func (s shelf) get(name string, into *api.Attachment) error {
	if s.keys[name] == nil {
		return model.Refuse(model.ErrNotFound, "%s has no attachment %.255q", s.object.Path, name)
	}
	return proto.Unmarshal(s.bucket.Get(s.keys[name]), into)
}

// Put implements AttachmentService.
func (s *Store) Put(ctx context.Context, req *api.AttachmentRequest) (*api.Attachment, error) {
	a := &api.Attachment{Name: req.Name, Size: uint64(len(req.Content)), Time: timestamppb.Now(), Content: req.Content}
	err := s.with(ctx, access.Edit, req.Path, func(sh shelf) error {
		value, err := proto.Marshal(a)
		switch {
		case err != nil:
			return err
		case a.Size > client.MaxAttachmentSize:
			return model.Invalid("an attachment may take %s, and this one is larger", kind.Size(client.MaxAttachmentSize))
		case a.Name == "" || len(a.Name) > maxName || strings.ContainsFunc(a.Name, unicode.IsControl):
			return model.Invalid("an attachment's name must be 1 to %d bytes, with no control character", maxName)
		case sh.keys[a.Name] != nil:
			return sh.bucket.Put(sh.keys[a.Name], value)
		case len(sh.keys) >= maxCount:
			return model.Invalid("%s has %d attachments, which is the limit", sh.object.Path, maxCount)
		}
		return sh.bucket.Put(key(sh.object.ID, a.Name), value)
	})
	a.Content = nil
	return a, err
}

// Get implements AttachmentService.
func (s *Store) Get(ctx context.Context, req *api.AttachmentRequest) (*api.Attachment, error) {
	a := &api.Attachment{}
	return a, s.with(ctx, access.View, req.Path, func(sh shelf) error { return sh.get(req.Name, a) })
}

// Delete implements AttachmentService.
func (s *Store) Delete(ctx context.Context, req *api.AttachmentRequest) (*api.Attachment, error) {
	a := &api.Attachment{}
	return a, s.with(ctx, access.Edit, req.Path, func(sh shelf) error {
		if err := sh.get(req.Name, a); err != nil {
			return err
		}
		a.Content = nil
		return sh.bucket.Delete(sh.keys[req.Name])
	})
}

// List implements AttachmentService.
func (s *Store) List(ctx context.Context, req *api.AttachmentRequest) (*api.AttachmentList, error) {
	list := &api.AttachmentList{}
	return list, s.with(ctx, access.View, req.Path, func(sh shelf) error {
		for _, name := range slices.Sorted(maps.Keys(sh.keys)) {
			a := &api.Attachment{}
			if err := sh.get(name, a); err != nil {
				return err
			}
			a.Content, list.Attachments = nil, append(list.Attachments, a)
		}
		return nil
	})
}

// Sweep deletes the attachments of objects that are gone.
func (s *Store) Sweep() error {
	var orphans [][]byte
	err := s.DB.View(func(tx *bbolt.Tx) error {
		// Taken inside the transaction, the tree is as new as any key in it.
		tree, bucket := s.Tree(), tx.Bucket([]byte(bucketName))
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(k, _ []byte) error {
			if tree.ByID(binary.BigEndian.Uint64(k)) == nil {
				orphans = append(orphans, bytes.Clone(k))
			}
			return nil
		})
	})
	if err != nil || len(orphans) == 0 {
		return err
	}
	return s.DB.Update(func(tx *bbolt.Tx) (err error) {
		for _, k := range orphans {
			err = errors.Join(err, tx.Bucket([]byte(bucketName)).Delete(k))
		}
		return err
	})
}
