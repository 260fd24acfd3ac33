package model

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/btree"

	nodev1 "penstock/proto/penstock/node/v1"
)

const (
	maxAttachmentName = 255
	maxAttachments    = 100 // for one object
)

type attachmentIndex = btree.Map[string, *nodev1.Attach]

func attachmentKey(object uint64, name string) string {
	return string(binary.BigEndian.AppendUint64(nil, object)) + name
}

// ownAttachments gives the index for writing.
func (d *draft) ownAttachments() *attachmentIndex {
	if d.attachments == d.before.attachments {
		d.attachments = fork(*d.attachments)
	}
	return d.attachments
}

// Attachments lists an object's by name. A folder that became an item has its own under an alias.
func (t *Tree) Attachments(o *Object) (list []*nodev1.Attach) {
	if t.attachments.Len() == 0 {
		return nil
	}
	for _, id := range o.IDs() {
		t.attachments.Ascend(attachmentKey(id, ""), func(_ string, a *nodev1.Attach) bool {
			if a.Object == id {
				list = append(list, a)
			}
			return a.Object == id
		})
	}
	slices.SortFunc(list, func(a, b *nodev1.Attach) int { return strings.Compare(a.Name, b.Name) })
	return list
}

// Attachment finds one of an object's by its name.
func (t *Tree) Attachment(o *Object, name string) (*nodev1.Attach, error) {
	for _, a := range t.Attachments(o) {
		if a.Name == name {
			return a, nil
		}
	}
	return nil, Refuse(ErrNotFound, "%s has no attachment %.255q", o.Path, name)
}

// AllAttachments lists those of all objects.
func (t *Tree) AllAttachments() []*nodev1.Attach { return t.attachments.Values() }

// SameAttachments tells, with no search, that two trees list the same. It may miss that they do.
func (t *Tree) SameAttachments(other *Tree) bool { return t.attachments == other.attachments }

func (d *draft) attach(a *nodev1.Attach) error {
	o := d.ByID(a.GetObject())
	if o == nil {
		return Refuse(ErrNotFound, "the object has been removed")
	}
	old, missing := d.Attachment(o, a.Name)
	action, oldSize, size := "changed", "", strconv.FormatUint(a.Size, 10)
	switch {
	case len(a.Hash) == 0 && old == nil:
		return missing
	case len(a.Hash) == 0:
		action, size = "removed", ""
	case len(a.Hash) != sha256.Size:
		return Invalid("an attachment needs the hash of its content")
	case a.Name == "" || len(a.Name) > maxAttachmentName || strings.ContainsFunc(a.Name, unicode.IsControl):
		return Invalid("an attachment's name must be 1 to %d bytes, with no control character", maxAttachmentName)
	case old == nil && len(d.Attachments(o)) >= maxAttachments:
		return Invalid("%s has %d attachments, which is the limit", o.Path, maxAttachments)
	case old == nil:
		action = "created"
	}
	if old != nil {
		oldSize = strconv.FormatUint(old.Size, 10)
		d.ownAttachments().Delete(attachmentKey(old.Object, old.Name))
	}
	if len(a.Hash) > 0 {
		d.ownAttachments().Set(attachmentKey(a.Object, a.Name), a)
	}
	difference := d.report(action, o)
	difference.Kind, difference.Name, difference.Properties = attachmentKind, a.Name, changes("size", oldSize, size)
	return nil
}

func (d *draft) detachAll(o *Object) {
	for _, a := range d.Attachments(o) {
		d.ownAttachments().Delete(attachmentKey(a.Object, a.Name))
	}
}
