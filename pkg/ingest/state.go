package ingest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/model"
	"penstock/pkg/vqt"
	pb "penstock/proto/penstock/journal/v1"
)

// owner keeps an Ingest's items, sessions and current values in its journal.
type owner struct{ *Ingest }

// Replay runs before the Ingest is shared.
func (o owner) Replay(commit *pb.Commit) error {
	for _, content := range commit.Notes {
		var note pb.Note
		if err := proto.Unmarshal(content, &note); err != nil {
			return err
		}
		for _, name := range note.Items {
			o.catalog.recall(name)
		}
		for _, session := range note.Sessions {
			o.sessions.set(session.Name, session.Batch)
		}
		maps.Copy(o.catalog.stores, note.Stores)
		o.notedPath = cmp.Or(note.Component, o.notedPath)
		if o.catalog.nextItem = max(o.catalog.nextItem, note.NextItem); note.Current != nil {
			if err := o.recallValues(note.Current, 0); err != nil {
				return err
			}
		}
	}
	for _, record := range commit.Records {
		if err := o.recallValues(record.Payload, record.FirstId); err != nil {
			return err
		}
	}
	return nil
}

// recall takes in a name, which may have been noted before.
func (c *catalog) recall(name *pb.ItemName) {
	path, it := c.absolute(name.Path), c.items[name.Id]
	switch {
	case name.Until != 0:
		c.former[name.Id], c.cutoffs = append(c.former[name.Id], name), append(c.cutoffs, name.Until)
		if it != nil && c.local[it.path] == it {
			delete(c.local, it.path)
			delete(c.items, it.id)
		}
	case it != nil:
		if it.path != path && c.local[it.path] == it { // only the model renames, so it has the item
			delete(c.local, it.path)
		}
		it.path = path
	default:
		it = &item{id: name.Id, path: path}
		if c.items[it.id] = it; name.Local {
			c.local[path] = it
		}
	}
}

// recovered puts in order what Replay has gathered.
func (c *catalog) recovered() {
	slices.Sort(c.cutoffs)
	for _, id := range slices.Sorted(maps.Keys(c.items)) {
		it := c.items[id]
		if it.current.Value.Data = strings.Clone(it.current.Value.Data); c.local[it.path] == it {
			c.unlisted = append(c.unlisted, it)
		}
	}
}

func (o owner) recallValues(block vqt.Block, firstID uint64) error {
	var points vqt.Batch
	if err := o.codec.Decode(block, &points); err != nil {
		return err
	}
	for i, id := range points.Items {
		former := o.catalog.former[id]
		if it := o.catalog.items[id]; it != nil && (firstID == 0 || former == nil || firstID >= former[len(former)-1].Until) {
			it.current, it.hasValue = points.At(i), true
		} else if object := model.ObjectID(id); it == nil && model.InLease(o.catalog.self.ID, object) {
			o.catalog.nextItem = max(o.catalog.nextItem, object+model.IDStep) // damage took its name, and no other item may have its id
		}
	}
	return nil
}

// Snapshot may name items whose first points are not synced yet, which does no harm.
func (o owner) Snapshot() (notes [][]byte, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	c := &o.catalog
	if o.Journal != nil && len(o.queue) == 0 && !slices.ContainsFunc(o.Journal.Cursors(), func(store uint64) bool { return o.Journal.Ledger(store).Queued > 0 }) {
		c.forgetGone()
	}
	note := &pb.Note{Sessions: o.sessions.list(), NextItem: c.nextItem, Component: c.self.Path, Stores: c.stores}
	for _, names := range c.former {
		for _, name := range names {
			if slices.Contains(c.cutoffs, name.Until) {
				note.Items = append(note.Items, name)
			}
		}
	}
	var codec vqt.Codec
	var values vqt.Batch
	ids, size := slices.Sorted(maps.Keys(c.items)), 0
	for i := 0; err == nil && (i < len(ids) || notes == nil); note, size = (&pb.Note{}), 0 {
		for values.Reset(); i < len(ids) && values.Len() < blockPoints && size < blockSize; i++ {
			it := c.items[ids[i]]
			if note.Items = append(note.Items, c.name(it)); it.hasValue {
				it.current.Item = it.id
				values.Append(it.current)
				size += it.current.Size()
			}
		}
		note.Current, notes = codec.Encode(&values), append(notes, nil)
		notes[len(notes)-1], err = proto.Marshal(note)
	}
	return notes, err
}

// forgetGone drops the names that only points already delivered had.
func (c *catalog) forgetGone() {
	clear(c.former)
	maps.DeleteFunc(c.items, func(id uint64, it *item) bool {
		return c.local[it.path] != it && c.tree.ByID(model.ObjectID(id)) == nil
	})
}
