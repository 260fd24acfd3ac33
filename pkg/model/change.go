package model

import (
	"cmp"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// Limits of the model's size.
const (
	// MaxObjects is how many objects changes may fill the model with. Items that a push
	// created are registered even beyond it, since their points are accepted already.
	MaxObjects = 1 << 24
	// MaxChange bounds the edits of one change, as they are encoded.
	MaxChange = 512 << 20
)

// written is an edit that gave properties to the object with that id.
type written struct {
	edit *penstockv1.Edit
	id   uint64
}

func (d *draft) change(edits []*penstockv1.Edit) error { return d.changeWithin(MaxObjects, edits) }

func (d *draft) changeWithin(maxObjects int, edits []*penstockv1.Edit) error {
	var writes []written
	for _, edit := range parentsFirst(edits) {
		o, err := d.editUnlessStale(edit)
		if err == nil {
			err = d.checkGrowth(maxObjects)
		}
		if err != nil {
			return locate(edit, err)
		}
		if o != nil {
			writes = append(writes, written{edit, o.ID})
		}
	}
	// References are checked last, so that an edit can name what a later one creates.
	for _, w := range writes {
		if o := d.ByID(w.id); o != nil {
			if err := d.checkReferences(o); err != nil {
				return locate(w.edit, err)
			}
		}
	}
	if d.settleCounts(); len(d.revision.wide) == 0 {
		return nil // no component, store or connection changed
	}
	if err := d.checkConnections(writes); err != nil {
		return err
	}
	component, set, err := d.checkUses(d.before, slices.ContainsFunc(edits, (*penstockv1.Edit).GetForce))
	if err != nil {
		return d.blame(writes, component, set, err)
	}
	return nil
}

// blame locates an error about a component's use of a set, if an edit wrote the set or the use.
func (d *draft) blame(writes []written, component *Object, set string, err error) error {
	for _, w := range slices.Backward(writes) {
		switch o := d.ByID(w.id); {
		case o == nil:
		case o.Spec.Base().Archive == set && Within(o.Path, component.Path):
			return locate(w.edit, inProperty("archive", err))
		case o.Kind.IsCore() && Within(component.Path, o.Path):
			return locate(w.edit, inProperty("data_store_sets", err))
		}
	}
	return err
}

// parentsFirst sorts each run of edits that create objects, or a child that is
// listed early would make a folder in its parent's place.
func parentsFirst(edits []*penstockv1.Edit) []*penstockv1.Edit {
	edits = slices.Clone(edits)
	start := 0
	for i := range len(edits) + 1 {
		if i == len(edits) || !creates(edits[i]) {
			// A prefix sorts before what it starts.
			slices.SortStableFunc(edits[start:i], func(a, b *penstockv1.Edit) int { return cmp.Compare(a.Path, b.Path) })
			start = i + 1
		}
	}
	return edits
}

func creates(edit *penstockv1.Edit) bool {
	return edit.GetOperation() == penstockv1.Operation_OPERATION_PUT || edit.GetOperation() == penstockv1.Operation_OPERATION_CREATE
}

// edit gives the object if it wrote its properties.
func (d *draft) edit(edit *penstockv1.Edit) (*Object, error) {
	path, err := Clean(edit.GetPath())
	if err != nil {
		return nil, err
	}
	old := d.Get(path)
	if !creates(edit) {
		d.placed = placing{}
	}
	switch operation := edit.Operation; {
	case operation == penstockv1.Operation_OPERATION_CREATE && old != nil && old.Removing:
		return nil, Refuse(ErrExists, "%s is still being removed", path)
	case operation == penstockv1.Operation_OPERATION_CREATE && old != nil:
		return nil, Refuse(ErrExists, "%s exists already", path)
	case creates(edit):
		return d.define(path, old, edit)
	case old == nil:
		return nil, d.Missing(path)
	case operation == penstockv1.Operation_OPERATION_SET:
		properties, err := d.properties(old.Kind, old.Properties, edit.Properties, old.Properties)
		if err != nil {
			return nil, err
		}
		return d.update(old, old.Kind, properties)
	case operation == penstockv1.Operation_OPERATION_MOVE:
		return nil, d.move(old, edit.NewPath)
	case operation == penstockv1.Operation_OPERATION_REMOVE:
		return nil, d.remove(old, edit.Force)
	case operation == penstockv1.Operation_OPERATION_TRUST:
		return nil, d.trust(old)
	}
	return nil, Invalid("unknown operation %s", edit.Operation)
}

// define creates the object at path, or replaces old's properties.
func (d *draft) define(path string, old *Object, edit *penstockv1.Edit) (*Object, error) {
	name, stored := edit.Kind, schema.None
	if old != nil {
		name, stored = cmp.Or(name, string(old.Kind)), old.Properties
	}
	k, err := schema.ParseKind(name)
	if err == nil && (!d.undoing || k != kind.FolderKind) { // an undo may make an item a folder again
		err = checkKind(old, k)
	}
	if err != nil {
		return nil, inProperty("kind", refusal{ErrInvalid, err})
	}
	properties, err := d.properties(k, schema.None, edit.Properties, stored)
	if err != nil {
		return nil, err
	}
	if place := (placing{Dir(path), k}); !builtIn(path) && place != d.placed {
		if err := d.checkPlace(path, k); err != nil {
			return nil, err
		}
		d.placed = place
	}
	switch {
	case old == nil:
		if err := d.claimFormerID(edit.Id, k); err != nil {
			return nil, err
		}
		return d.create(edit.Id, path, k, properties)
	case old.Removing:
		old = d.cancelRemoval(old)
	}
	return d.update(old, k, properties)
}

// checkKind refuses a kind that cannot be created, or that old cannot become.
func checkKind(old *Object, k kind.Name) error {
	switch {
	case old == nil && k == kind.CoreKind:
		return Invalid("%s is the only Core: use LocalCore", MasterPath)
	case old == nil || old.Kind == k:
		return nil
	case old.Kind == kind.FolderKind && old.Path != SystemPath && (k == kind.ItemKind || k == kind.DataStoreGroupKind):
		return nil // the folder may have been made only to hold a child
	}
	return Invalid("it exists as %s and cannot become %s: remove it first", old.Kind, k)
}

// properties merges patch into base, and takes the secrets that it leaves redacted from stored.
func (d *draft) properties(k kind.Name, base, patch, stored string) (string, error) {
	// Parsing takes many times the text's memory. A character may be written as six.
	if len(patch) > 6*MaxProperties {
		return "", tooLarge(patch)
	}
	properties, err := d.merged.get([2]string{base, patch}, func() (string, error) { return schema.Merge(base, patch) })
	if err == nil {
		properties, err = schema.KeepSecrets(k, properties, stored)
	}
	if err != nil {
		return "", refusal{ErrInvalid, err}
	}
	if k == kind.CoreKind {
		return d.withBuiltInSets(properties)
	}
	return properties, nil
}
