package model

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// draft is the next tree while it is being made. Its queries see its writes.
// Dropping it leaves no trace, which is what makes a command atomic.
type draft struct {
	Tree
	before      *Tree
	under       string // the subtree of a change's author
	revision    revision
	differences []*penstockv1.Difference
	uses        map[uint64]map[string]int64 // changes to Node.archives, by component
	memos

	author    *nodev1.Author
	tag       string // see system
	overwrite bool
	undoing   bool
	past      past
	notes     []string
	// overwritten counts the edits that overwrite another's change, of which notes has the first.
	overwritten int
}

// memos let equal objects share one text, one spec and one list of differences.
type memos struct {
	merged memo[[2]string, string]
	specs  memo[specKey, kind.Spec]
	diffs  memo[diffKey, []*penstockv1.PropertyDifference]
	// placed is what checkPlace last allowed. Creating objects cannot undo that.
	placed placing
}

type placing struct {
	below string
	kind  kind.Name
}

type diffKey struct {
	kind          kind.Name
	before, after string
}

type specKey struct {
	kind       kind.Name
	properties string
}

func (t *Tree) draft(version uint64) *draft {
	d := &draft{
		Tree: *t, before: t, revision: revision{since: t.version},
		uses: map[uint64]map[string]int64{},
	}
	d.version, d.past.log = version, t.log
	d.paths, d.ids, d.shared = t.paths.fork().hinted(), fork(*t.ids), t.shared.fork()
	d.ruling, d.components = t.ruling.fork(), t.components.fork()
	return d
}

func (d *draft) commit() *Tree {
	tree, revision := d.Tree, d.revision // copies, which let go of the draft
	tree.history, tree.paths.hint = extend(tree.history, &revision), nil
	return &tree
}

func (d *draft) decode(k kind.Name, properties string) (kind.Spec, error) {
	return d.specs.get(specKey{k, properties}, func() (kind.Spec, error) { return decode(k, properties) })
}

// put stores an object, in place of any at its path.
func (d *draft) put(o *Object) {
	old := d.paths.put(o)
	if old != nil {
		d.unindex(old)
	}
	d.revision.altered = d.revision.altered || alters(old, o)
	d.ids.Set(o.ID, o)
	for _, alias := range o.past().aliases {
		d.ids.Set(alias, o)
	}
	for _, member := range o.members() {
		d.ids.Set(member.ID, member)
	}
	if o.shared() {
		d.shared.put(o)
	}
	if o.ruling() {
		d.ruling.put(o)
	}
	if o.Node != nil {
		d.components.put(o)
	}
	d.indexTopic(o, true)
	d.touch(o)
}

// delete takes out one object, and not those below it.
func (d *draft) delete(o *Object) {
	d.paths.delete(o.Path)
	d.unindex(o)
	d.touch(o)
	d.revision.altered = true
}

func (d *draft) unindex(o *Object) {
	for _, id := range o.IDs() {
		// The id may have moved on already, to an object at another path.
		if d.ByID(id) == o {
			d.ids.Delete(id)
		}
	}
	if o.ruling() {
		d.ruling.delete(o.Path)
	}
	if o.Node != nil {
		d.components.delete(o.Path)
	}
	d.indexTopic(o, false)
	if o.shared() {
		d.shared.delete(o.Path)
		d.touch(o)
	}
}

// allocate takes count ids, and gives the first.
func (d *draft) allocate(count uint64) (uint64, error) {
	id := d.registry.NextId
	if id+count*IDStep > idLimit {
		return 0, Invalid("the system has run out of ids")
	}
	d.ownRegistry().NextId += count * IDStep
	return id, nil
}

// ownRegistry gives the registry for writing.
func (d *draft) ownRegistry() *nodev1.Registry {
	if !d.revision.registry {
		d.registry, d.revision.registry = proto.CloneOf(d.registry), true
	}
	return d.registry
}

// create adds an object, and the folders that its path lacks. With id 0 it allocates one.
func (d *draft) create(id uint64, path string, k kind.Name, properties string) (*Object, error) {
	spec, err := d.decode(k, properties)
	if err != nil {
		return nil, err
	}
	if err := d.makeFolders(Dir(path)); err != nil {
		return nil, err
	}
	o := &Object{ID: id, Path: path, Kind: k, Properties: properties, Spec: spec, Version: d.version}
	switch {
	case id != 0:
	case k.IsComponent():
		o.ID, err = d.allocate(LeaseSize)
	default:
		o.ID, err = d.allocate(1)
	}
	if err != nil {
		return nil, err
	}
	if k.IsComponent() {
		o.Node = &Node{NextItem: o.ID + IDStep}
	}
	action := "created"
	if o.Removing = o.Ended(); o.Removing {
		action = "removing"
	}
	d.put(o)
	d.count(o, +1)
	d.report(action, o).Properties = d.diff(k, schema.None, properties)
	return o, nil
}

func (d *draft) makeFolders(path string) error {
	if path == "/" || d.Get(path) != nil {
		return nil
	}
	_, err := d.create(0, path, kind.FolderKind, schema.None)
	return err
}

// update gives an object other properties, and perhaps another kind.
func (d *draft) update(old *Object, k kind.Name, properties string) (*Object, error) {
	if k == old.Kind && properties == old.Properties {
		return old, nil
	}
	spec, err := d.decode(k, properties)
	if err != nil {
		return nil, err
	}
	o := *old
	o.Kind, o.Properties, o.Spec, o.Version = k, properties, spec, d.version
	d.put(&o)
	d.noteHistory(old, spec)
	d.count(old, -1)
	d.count(&o, +1)
	changed := d.report("changed", &o)
	if k != old.Kind {
		changed.Properties = []*penstockv1.PropertyDifference{{Name: "kind", Old: `"` + string(old.Kind) + `"`, New: `"` + string(k) + `"`}}
	}
	changed.Properties = append(changed.Properties, d.diff(k, old.Properties, properties)...)
	return &o, d.endRoutes(old, &o)
}

func (d *draft) updateNode(component *Object, change func(*Node)) {
	o, node := *component, *component.Node
	if change(&node); o.Member > 0 {
		d.updateNode(d.ByID(MasterID), func(master *Node) {
			master.members = slices.Clone(master.members)
			master.members[o.Member-1].node = &node
		})
		return
	}
	o.Node = &node
	d.put(&o)
}

func (d *draft) report(action string, o *Object) *penstockv1.Difference {
	difference := &penstockv1.Difference{Action: action, Path: o.Path, Kind: string(o.Kind)}
	d.differences = append(d.differences, difference)
	return difference
}

func (d *draft) diff(k kind.Name, before, after string) []*penstockv1.PropertyDifference {
	list, _ := d.diffs.get(diffKey{k, before, after}, func() (list []*penstockv1.PropertyDifference, _ error) {
		for _, p := range schema.Diff(k, before, after) {
			list = append(list, &penstockv1.PropertyDifference{Name: p.Name, Old: p.Old, New: p.New})
		}
		return slices.Clip(list), nil
	})
	return list
}
