package model

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

// Connection gives the path of the connection that the object uses, or "".
func (o *Object) Connection() string { return kind.ReferenceOf(o.Spec).Path }

// Connected gives an object as it would be with its connection's properties inline, so that what runs or checks it
// need not know of connections. The result belongs to no tree. It has the secrets only on the object's host and on the master.
func (t *Tree) Connected(o *Object) (*Object, error) {
	r := kind.ReferenceOf(o.Spec)
	if r.Path == "" {
		return o, nil
	}
	connection := t.connection(r)
	if connection == nil {
		return nil, t.missingConnection(r, "")
	}
	whole, err := *o, error(nil)
	if whole.Properties, err = schema.Connect(o.Properties, r, connection.offered()); err == nil {
		whole.Spec, err = schema.Decode(o.Kind, whole.Properties)
	}
	return &whole, err
}

// UsersOf lists the objects that use the connection at a path.
func (t *Tree) UsersOf(connection string) []*Object {
	return t.sharedWhere(func(o *Object) bool {
		return slices.ContainsFunc(kind.ReferencesOf(o.Spec), func(r kind.Reference) bool { return r.Path == connection })
	})
}

func (t *Tree) connection(r kind.Reference) *Object {
	if o := t.shared.get(r.Path); o != nil && o.serves(r) {
		return o
	}
	return nil
}

// missingConnection names the nearest that would do, among those in a subtree.
func (t *Tree) missingConnection(r kind.Reference, under string) error {
	cause := fmt.Sprintf("there is no connection %.200q", r.Path)
	if o := t.Get(r.Path); o != nil && Within(o.Path, under) {
		if cause = fmt.Sprintf("%s is not a connection: its kind is %s", o.Path, o.Kind); o.Kind == kind.ConnectionKind {
			cause = fmt.Sprintf("%s is a connection for %s", o.Path, o.Spec.(*kind.Connection).Protocol())
		}
	}
	var paths []string
	for o := range t.shared.within("/") {
		if o.serves(r) && !o.Removing && Within(o.Path, under) {
			paths = append(paths, o.Path)
		}
	}
	if len(paths) == 0 {
		return inProperty(r.Property(), Invalid("%s; create a Connection with a section %s", cause, r.Protocol))
	}
	return inProperty(r.Property(), Invalid("%s; the nearest for %s is %s", cause, r.Protocol, schema.Nearest(r.Path, paths)))
}

// checkConnections refuses a draft in which an object has no connection, or could outlast it. It blames an edit if it can.
func (d *draft) checkConnections(writes []written) error {
	for o, r := range d.references("/") {
		connection := d.connection(r)
		if connection != nil && (!connection.Removing || Within(o.Path, d.removalOf(connection).Path)) {
			continue
		}
		// The fault is the object's if its reference is new, and otherwise that of what happened to the connection.
		culprit, err := o, d.missingConnection(r, d.under)
		if old := d.before.ByID(o.ID); old != nil && slices.Contains(kind.ReferencesOf(old.Spec), r) {
			culprit, err = d.Get(r.Path), Invalid("%s is in use by %s for %s: give that another connection first, or remove it and let it drain", r.Path, d.visible(o), r.Protocol)
		} else if connection != nil {
			err = inProperty(r.Property(), Invalid("%s is being removed", r.Path))
		}
		for _, w := range slices.Backward(writes) {
			if culprit != nil && w.id == culprit.ID {
				return locate(w.edit, err)
			}
		}
		return err
	}
	return nil
}

// visible names a store to the author of the change.
func (d *draft) visible(o *Object) string {
	if Within(o.Path, d.under) {
		return o.Path
	}
	return "a store outside " + d.under
}

// redirect replaces the path in every reference to a connection.
func (d *draft) redirect(moved func(path string) string) error {
	for user, r := range d.references("/") {
		if moved(r.Path) == r.Path {
			continue
		}
		o := d.ByID(user.ID) // an earlier reference may have changed it
		properties, err := schema.Redirect(o.Properties, r, moved(r.Path))
		if err == nil {
			_, err = d.update(o, o.Kind, properties)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkLending keeps a limited admin from sending with a connection outside its subtree, and from redirecting a store there.
func (d *draft) checkLending(old, o *Object) error {
	if reflect.DeepEqual(kind.SinkOf(old.Spec), kind.SinkOf(o.Spec)) {
		return nil
	}
	if r := kind.ReferenceOf(o.Spec); r.Path != "" && !Within(r.Path, d.under) {
		return inProperty(r.Property(), fmt.Errorf("an admin limited to %s may not write or change a sink that uses a connection outside it", d.under))
	}
	for _, user := range d.UsersOf(o.Path) {
		if !Within(user.Path, d.under) {
			return fmt.Errorf("an admin limited to %s may not change a connection that a store outside it uses", d.under)
		}
	}
	return nil
}

// steered lists the objects whose scripts an edit has changed, or made send elsewhere.
func (d *draft) steered(old, o *Object) (objects []*Object) {
	if steers(old, o) {
		objects = append(objects, o)
	}
	if o.Kind == kind.ConnectionKind && !reflect.DeepEqual(kind.SinkOf(old.Spec), kind.SinkOf(o.Spec)) {
		objects = append(objects, slices.DeleteFunc(d.UsersOf(o.Path), func(user *Object) bool { return user.Kind != kind.BufferKind })...)
	}
	return objects
}

// connectionsOf gives the paths of the connections that a component's own objects use.
func (t *Tree) connectionsOf(component string) map[string]bool {
	used := map[string]bool{}
	for o, r := range t.references(component) {
		if t.Owner(o.Path).Path == component {
			used[r.Path] = true
		}
	}
	return used
}

// Triers lists the components from which to try a store's or a connection's broker. For a connection, these host its users
// within a subtree. With no such user it is the connection's owner, or the master if the owner lacks its secrets.
func (t *Tree) Triers(o *Object, under string) (hosts []*Object) {
	for _, user := range t.UsersOf(o.Path) {
		if host := t.Owner(user.Path); Within(user.Path, under) && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	if len(hosts) > 0 {
		return hosts
	}
	var master *Object
	if o.Kind == kind.ConnectionKind && schema.HasSecrets(o.Kind, o.Properties) {
		master = t.ByID(MasterID)
	}
	return []*Object{cmp.Or(master, t.Owner(o.Path))}
}
