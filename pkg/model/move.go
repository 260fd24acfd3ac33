package model

import (
	"cmp"
	"slices"

	"penstock/pkg/kind"
)

// move gives an object and all below it new paths. Ids stay, and so do backlogs.
func (d *draft) move(root *Object, to string) error {
	to, err := Clean(to)
	switch {
	case err != nil:
		return err
	case to == root.Path:
		return nil
	case builtIn(root.Path):
		return Invalid("%s is built in and cannot be moved", root.Path)
	case d.IsRemoving(root.Path):
		return Invalid("%s is being removed and cannot be moved", root.Path)
	case Within(to, root.Path):
		return Invalid("%s cannot be moved below itself", root.Path)
	case d.Get(to) != nil:
		return Refuse(ErrExists, "%s exists already: give the whole new path, with the name", to)
	}
	if err := d.checkPlace(to, root.Kind); err != nil {
		return err
	}
	moved := func(path string) string {
		if Within(path, root.Path) {
			return to + path[len(root.Path):]
		}
		return path
	}
	objects := slices.Collect(d.Walk(root.Path))
	if err := d.checkNewOwner(objects, d.Owner(Dir(root.Path)), d.Owner(to)); err != nil {
		return err
	}
	if err := d.makeFolders(Dir(to)); err != nil {
		return err
	}
	d.deleteAll(objects)
	for _, old := range objects {
		o := *old
		o.Version, o.former = d.version, old.leaving()
		if o.Path, err = Clean(moved(old.Path)); err != nil {
			return err
		}
		if o.ConfinedTo = moved(o.ConfinedTo); !Within(o.Path, o.ConfinedTo) {
			o.ConfinedTo = to // it has left that subtree
		}
		d.put(&o)
		d.count(&o, +1)
		if o.Node != nil {
			d.revision.moved = append(d.revision.moved, o.ID)
		}
	}
	d.report("moved", d.Get(to)).OldPath = root.Path
	d.moveUsers(root.Path, to)
	// Each of these looks at much of the model, and a change may have many moves.
	if slices.ContainsFunc(objects, func(o *Object) bool { return o.Kind.JoinsSets() }) {
		err = d.rewriteSets(moved)
	}
	if slices.ContainsFunc(objects, func(o *Object) bool { return o.Kind == kind.ConnectionKind || o.Kind == kind.BrokerKind }) {
		err = cmp.Or(err, d.redirect(moved))
	}
	return err
}

// checkNewOwner refuses to hand to another component what is tied to the old one.
func (d *draft) checkNewOwner(objects []*Object, from, to *Object) error {
	if from == to {
		return nil
	}
	for _, o := range objects {
		switch {
		case d.Owner(Dir(o.Path)) != from: // its own component moves with it
		case o.Kind == kind.ItemKind:
			return Invalid("item %s cannot move from %s to %s, because its points are ordered by its owner's journal: create a new item there", o.Path, from.Path, to.Path)
		case o.Kind == kind.ArchiveKind && o.Spec.(*kind.Archive).Embedded():
			return Invalid("the archive %s cannot move from %s to %s, because its points are on its host's disk: create a new archive there", o.Path, from.Path, to.Path)
		case o.Joined():
			return Invalid("%s has joined, and its node dials %s, so it cannot move to %s: remove it and create it there", o.Path, from.Path, to.Path)
		case o.Node != nil && !to.Kind.IsCore():
			return Invalid("%s must stay below a core, and %s is a %s", o.Path, to.Path, to.Kind)
		}
	}
	return nil
}
