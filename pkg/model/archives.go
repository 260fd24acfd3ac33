package model

import (
	"cmp"
	"fmt"

	"penstock/pkg/kind"
	nodev1 "penstock/proto/penstock/node/v1"
)

// ArchiveFolder is the id that names an archive's folder on its host.
func (o *Object) ArchiveFolder() uint64 { return cmp.Or(o.past().folder, o.ID) }

// ArchiveIn gives the archive that has a folder, or nil.
func (t *Tree) ArchiveIn(folder uint64) *Object {
	for _, o := range t.Actors() {
		if o.Kind == kind.ArchiveKind && o.ArchiveFolder() == folder {
			return o
		}
	}
	return nil
}

// reviveArchive gives an archive the folder that it had, although its id is new.
func (u undoing) reviveArchive(o *Object, was *nodev1.Object) *Object {
	revived := *o
	revived.former = &former{folder: cmp.Or(was.Folder, was.Id)}
	if other := u.before.ArchiveIn(revived.ArchiveFolder()); other != nil {
		u.note("%s comes back empty, since %s has its history", o.Path, other.Path)
		return o
	}
	u.put(&revived)
	u.note("%s comes back with the history that is in %s, and a new id: a backlog that was dropped and its ledger do not come back", o.Path, placeOf(&revived, o.Spec.(*kind.Archive)))
	return &revived
}

// noteHistory tells what becomes of an archive's history when it changes, or with nil when it goes.
func (d *draft) noteHistory(old *Object, spec kind.Spec) {
	before, ok := old.Spec.(*kind.Archive)
	if !ok {
		return
	}
	after, _ := spec.(*kind.Archive)
	if after == nil || placeOf(old, before) != placeOf(old, after) {
		d.notes = append(d.notes, fmt.Sprintf("the history in %s so far is no longer shown, and stays in %s", old.Path, placeOf(old, before)))
	} else if after.Retention != 0 && (before.Retention == 0 || after.Retention < before.Retention) {
		d.notes = append(d.notes, fmt.Sprintf("%s deletes its points older than %s for good, in %.0f minutes: until then a longer retention shows them again",
			old.Path, after.Retention, kind.ExpiryDelay.Minutes()))
	}
}

func placeOf(o *Object, spec *kind.Archive) string {
	if spec.Embedded() {
		return fmt.Sprintf("archives/%d in its host's data folder", o.ArchiveFolder())
	}
	return fmt.Sprintf("MongoDB's %s.%s.*", spec.MongoDB.Database, spec.MongoDB.Collection)
}
