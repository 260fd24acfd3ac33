package model

import (
	"fmt"

	"penstock/pkg/kind"
)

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
		return fmt.Sprintf("archives/%d in its host's data folder", o.ID)
	}
	return fmt.Sprintf("MongoDB's %s.%s.*", spec.MongoDB.Database, spec.MongoDB.Collection)
}
