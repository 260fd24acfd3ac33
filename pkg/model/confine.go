package model

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	penstockv1 "penstock/proto/penstock/v1"
)

// Reach gives the subtree that a script at path may read and write.
func (t *Tree) Reach(path string) string {
	reach := SystemPath
	t.ruling.nearest(path, func(o *Object) bool {
		if len(o.ConfinedTo) > len(reach) {
			reach = o.ConfinedTo
		}
		return false
	})
	return reach
}

// Reaches reports whether a path is in a component's subtree, or in the reach of a script that it runs.
func (t *Tree) Reaches(component *Object, path string) bool {
	if component.ComponentID() == MasterID || Within(path, component.Path) {
		return true
	}
	for o := range t.shared.within(component.Path) {
		if o.Kind == kind.BufferKind && t.Owner(o.Path).ID == component.ID && Within(path, t.Reach(o.Path)) {
			return true
		}
	}
	return false
}

// editWithin is edit, but keeps what a limited admin writes from having an effect outside its subtree.
func (d *draft) editWithin(edit *penstockv1.Edit) (*Object, error) {
	if Unlimited(d.under) {
		return d.edit(edit)
	}
	path, _ := Clean(edit.GetPath()) // edit refuses a bad one
	old := cmp.Or(d.Get(path), &Object{Spec: &kind.Folder{}})
	o, err := d.edit(edit)
	if err == nil && edit.Operation == penstockv1.Operation_OPERATION_REMOVE {
		err = d.checkConnections(nil) // at once, or a later move could put another in its place
	}
	if err == nil && edit.Operation == penstockv1.Operation_OPERATION_MOVE {
		err = d.checkMovedTopics(edit.NewPath)
	}
	if o == nil || err != nil {
		return o, err
	}
	given := edit.Properties
	if d.undoing { // the secrets come from the log, and the author need not know them
		given = schema.Redact(o.Kind, given)
	}
	if err := cmp.Or(d.checkNewStores(old, o), d.checkLending(old, o), d.checkTopicRights(old, o), schema.CheckBorrowing(o.Kind, old.Properties, given, o.Properties)); err != nil {
		return nil, refusal{ErrDenied, err}
	}
	for _, steered := range d.steered(old, o) {
		if len(d.under) > len(steered.ConfinedTo) {
			d.confine(steered, d.under)
		}
	}
	return o, nil
}

func (d *draft) checkNewStores(old, o *Object) error {
	for i, set := range o.sets() {
		for j, store := range set.Stores {
			had := func(s kind.DataStoreSet) bool { return s.Name == set.Name && slices.Contains(s.Stores, store) }
			if !Within(store, d.under) && !slices.ContainsFunc(old.sets(), had) {
				return inProperty(fmt.Sprintf("data_store_sets.%d.stores.%d", i, j), fmt.Errorf("an admin limited to %s may not add the store %.200s", d.under, store))
			}
		}
	}
	return nil
}

// steers reports whether an edit changed what scripts do, or where they send what they read.
func steers(old, o *Object) bool {
	if o.Kind.IsInput() && (old.Kind != o.Kind || old.Properties != o.Properties) { // it names the items that it writes to
		return true
	}
	if now, ok := o.Spec.(*kind.Buffer); ok {
		if was, ok := old.Spec.(*kind.Buffer); !ok || was.Script != now.Script || !reflect.DeepEqual(was.Sink, now.Sink) {
			return true
		}
	}
	if now, ok := o.Spec.(*kind.Publisher); ok { // when it publishes tells of the tags that it follows
		if was, ok := old.Spec.(*kind.Publisher); now.EnableTag+now.TriggerTag() != "" && (!ok || was.EnableTag != now.EnableTag || was.TriggerTag() != now.TriggerTag()) {
			return true
		}
	}
	if now, ok := o.Spec.(*kind.Topic); ok && now.Items != nil {
		if was, ok := old.Spec.(*kind.Topic); !ok || !reflect.DeepEqual(was.Items, now.Items) {
			return true
		}
	}
	return !maps.Equal(old.Spec.Base().ScriptLibraries, o.Spec.Base().ScriptLibraries)
}

// trust widens the reach of the scripts in a subtree to the author's. Nothing else does,
// or an admin who mends one line would vouch for all that another wrote.
func (d *draft) trust(root *Object) error {
	reach := d.under
	if Unlimited(reach) {
		reach = ""
	}
	wider := func(o *Object) bool { return len(o.ConfinedTo) > len(reach) }
	if above := d.ruling.nearest(Dir(root.Path), wider); above != nil {
		return Invalid("%s is confined by way of %s: trust that", root.Path, above.Path)
	}
	for _, o := range slices.Collect(d.Walk(root.Path)) {
		if wider(o) {
			d.confine(o, reach)
		}
	}
	return nil
}

func (d *draft) confine(old *Object, reach string) {
	o := *old
	o.ConfinedTo, o.Version = reach, d.version
	d.put(&o)
	d.report("changed", &o).Properties = changes("confined_to", cmp.Or(old.ConfinedTo, SystemPath), cmp.Or(reach, SystemPath))
}
