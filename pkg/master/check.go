package master

import (
	"cmp"
	"fmt"
	"slices"

	"penstock/pkg/buffer"
	kafkainput "penstock/pkg/input/kafka"
	"penstock/pkg/input/mqtt"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/publisher"
	"penstock/pkg/schema"
	"penstock/pkg/store"
	"penstock/pkg/topic"
	api "penstock/proto/penstock/v1"
)

// checker runs the checks of one change that need Lua or a broker's library.
type checker struct {
	before, after *model.Tree
	checkable     map[kind.Spec]kind.Spec // equal objects share their spec
}

// edited is an object that an edit has changed.
type edited struct {
	edit   *api.Edit
	object *model.Object
}

func check(before, after *model.Tree, edits []*api.Edit) error {
	var connections, others []edited
	var telling []*api.Edit
	itemSpecs := map[kind.Spec]bool{}
	for _, edit := range edits {
		path, _ := model.Clean(edit.Path) // it was applied
		if to, _ := model.Clean(edit.NewPath); edit.Operation == api.Operation_OPERATION_MOVE {
			if err := publisher.CheckMove(after, path, to); err != nil {
				return model.Locate(edit, "", err)
			}
		}
		o := after.Get(path)
		if o != nil && o.Kind == kind.ItemKind && edit.Operation == api.Operation_OPERATION_PUT && o != before.Get(path) {
			if itemSpecs[o.Spec] { // a large change is mostly items that differ only in their paths
				continue
			}
			itemSpecs[o.Spec] = true
		}
		switch telling = append(telling, edit); {
		case o == nil || o == before.Get(path):
		case o.Kind == kind.ConnectionKind:
			connections = append(connections, edited{edit, o})
		default:
			others = append(others, edited{edit, o})
		}
	}
	c := checker{before, after, map[kind.Spec]kind.Spec{}}
	// Connections come first, so that their own faults are not blamed on a store.
	for _, e := range slices.Concat(connections, others) {
		if err := c.check(e.object); err != nil {
			return model.Locate(e.edit, "", err)
		}
	}
	if err := topic.Check(before, after, telling); err != nil {
		return err
	}
	for _, e := range connections {
		for _, user := range after.UsersOf(e.object.Path) {
			if err := c.check(user); err != nil {
				return model.Locate(e.edit, "", fmt.Errorf("%s uses it, and could not run: %s", user.Path, err.Error()))
			}
		}
	}
	return kafkainput.CheckLoops(after)
}

// check names the property at fault in a *schema.Error.
func (c checker) check(o *model.Object) error {
	o, err := c.after.Connected(o)
	if err != nil {
		return err
	}
	if c.checkable[o.Spec] == nil {
		spec, err := schema.Checkable(o.Kind, o.Properties)
		if err != nil {
			return err
		}
		c.checkable[o.Spec] = cmp.Or(spec, o.Spec)
	}
	spec := c.checkable[o.Spec]
	property, err := buffer.Check(spec)
	if err == nil && !kind.IsInput(spec) { // which has a check of its own
		property, err = store.CheckSink(spec)
	}
	if err != nil {
		return &schema.Error{Property: property, Err: err}
	}
	if err := mqtt.Check(c.after, o, spec); err != nil {
		return err
	}
	if err := kafkainput.Check(c.after, o, spec); err != nil {
		return err
	}
	return publisher.Check(c.before, c.after, o, spec)
}
