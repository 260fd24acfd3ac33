package model

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
	journalv1 "penstock/proto/penstock/journal/v1"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// MaxProperties bounds an object's properties as JSON, so that any object fits in a chunk.
const MaxProperties = 768 << 10

// Object is one entry of the model. It is immutable, and so is all that it points to.
type Object struct {
	ID   uint64
	Path string
	Kind kind.Name
	// Properties is a JSON object of what was set, and Spec the same with defaults.
	Properties string
	Spec       kind.Spec
	// Version is the tree's when Path, Kind, Properties or Removing last changed.
	Version uint64
	// Removing marks an object that goes once it has drained, and the
	// components, stores, sources and connections below it.
	Removing bool
	// former is nil for nearly all objects, which keeps them at 128 bytes.
	former *former
	// ConfinedTo, if set, is this path or one above it, and all that scripts at and below the object may reach.
	ConfinedTo string
	// Node is nil unless the object is a component.
	Node *Node
	// Member is set on one of the master's nodes, counting from 1. It is found only by its id, and is otherwise like the master.
	Member int
}

// Node is what the system, rather than a user, records about a component.
type Node struct {
	Address string
	// NextItem is the id in the lease that follows all registered items. Only the component and those above it know it.
	NextItem uint64
	// JoinHash is the hash of the latest join token, and JoinExpires is zero once it is used.
	JoinHash    []byte
	JoinExpires time.Time
	// JoinKey is the key of the node that last joined.
	JoinKey []byte
	// Vanished has, by store, the last figures of the journals that were given up.
	Vanished map[uint64]*journalv1.Vanished

	// formerKeys are the hashes of the keys that once ran the component.
	formerKeys [][]byte
	// members are the master's nodes, those to come and those removed too. It has no address or key of its own.
	members []member
	// archives counts the component's objects by the set that they name. It
	// spares a search of the items when sets change.
	archives map[string]int64
}

// NewObject decodes properties into an object, which belongs to no tree.
func NewObject(id uint64, path string, k kind.Name, properties string) (*Object, error) {
	if properties == "" {
		properties = schema.None
	}
	spec, err := decode(k, properties)
	if err != nil {
		return nil, err
	}
	o := &Object{ID: id, Path: path, Kind: k, Properties: properties, Spec: spec}
	if k.IsComponent() {
		o.Node = &Node{NextItem: id + IDStep}
	}
	return o, nil
}

func decode(k kind.Name, properties string) (kind.Spec, error) {
	if len(properties) > MaxProperties {
		return nil, tooLarge(properties)
	}
	spec, err := schema.Decode(k, properties)
	if err != nil {
		return nil, refusal{ErrInvalid, err}
	}
	return spec, nil
}

func tooLarge(properties string) error {
	return Invalid("the properties take %d bytes, and the limit is %s", len(properties), kind.Size(MaxProperties))
}

// Name is the last name of the path, unescaped.
func (o *Object) Name() string { return Base(o.Path) }

// Component gives the properties that cores and connectors share, or nil for another kind.
func (o *Object) Component() *kind.Component {
	switch spec := o.Spec.(type) {
	case *kind.Component:
		return spec
	case *kind.Core:
		return &spec.Component
	}
	return nil
}

// ComponentID is the id of the component that a node runs.
func (o *Object) ComponentID() uint64 {
	if o.Member > 0 {
		return MasterID
	}
	return o.ID
}

// Joined reports whether a node runs as this component or member.
func (o *Object) Joined() bool {
	return o.ID == MasterID || o.Node != nil && len(o.Node.JoinKey) > 0
}

// Redacted gives the object without its secrets.
func (o *Object) Redacted() *Object {
	redacted := *o
	if redacted.Properties = schema.Redact(o.Kind, o.Properties); redacted.Properties != o.Properties {
		// The placeholder is valid wherever a secret is.
		redacted.Spec, _ = schema.Decode(o.Kind, redacted.Properties)
	}
	if o.Node != nil {
		redacted.Node = o.Node.redacted()
	}
	return &redacted
}

func (n Node) redacted() *Node {
	n.JoinHash, n.NextItem, n.members = nil, 0, slices.Clone(n.members)
	for i, m := range n.members {
		n.members[i].node = m.node.redacted()
	}
	return &n
}

// Public gives the object as the API lists it, redacted. Tree.Lister adds its revision.
func (o *Object) Public() *penstockv1.Object {
	return &penstockv1.Object{
		Id: o.ID, Path: o.Path, Kind: string(o.Kind),
		Properties: schema.Redact(o.Kind, o.Properties), Removing: o.Removing, ConfinedTo: o.ConfinedTo,
	}
}

// shared reports whether every component's slice holds the object.
func (o *Object) shared() bool {
	if topic, ok := o.Spec.(*kind.Topic); ok { // there may be thousands that hold only settings
		return topic.Active() || o.Removing
	}
	return o.Kind.IsComponent() || o.Kind.IsStore() || o.Kind.IsSource() || o.Kind == kind.ConnectionKind
}

// ruling reports whether the object may bear on those below it.
func (o *Object) ruling() bool {
	c := o.Spec.Base()
	return o.shared() || o.Removing || o.ConfinedTo != "" || !c.Enabled || c.Archive != "" || c.ISA95 != nil || len(c.ScriptLibraries) > 0
}

func (o *Object) sets() []kind.DataStoreSet {
	if core, ok := o.Spec.(*kind.Core); ok {
		return core.DataStoreSets
	}
	return nil
}

// Proto gives the object as a delta carries it, secrets included.
func (o *Object) Proto() *nodev1.Object {
	past := o.past()
	p := &nodev1.Object{
		Id: o.ID, Path: o.Path, Kind: string(o.Kind), Properties: o.Properties,
		Version: o.Version, Removing: o.Removing, ConfinedTo: o.ConfinedTo, Aliases: past.aliases, FormerPaths: past.paths, Folder: past.folder,
	}
	if o.Node != nil {
		p.Node = o.Node.proto()
	}
	return p
}

func (n *Node) proto() *nodev1.Node {
	p := &nodev1.Node{Address: n.Address, NextItem: n.NextItem, JoinHash: n.JoinHash, JoinKey: n.JoinKey, Archives: n.archives, FormerKeys: n.formerKeys, Vanished: n.Vanished}
	if !n.JoinExpires.IsZero() {
		p.JoinExpires = timestamppb.New(n.JoinExpires)
	}
	for _, m := range n.members {
		p.Members = append(p.Members, &nodev1.Member{Id: m.id, Node: m.node.proto()})
	}
	return p
}

func nodeFromProto(p *nodev1.Node) *Node {
	n := &Node{
		Address: p.GetAddress(), NextItem: p.GetNextItem(), Vanished: p.GetVanished(),
		JoinHash: p.GetJoinHash(), JoinKey: p.GetJoinKey(), archives: p.GetArchives(), formerKeys: p.GetFormerKeys(),
	}
	if p.GetJoinExpires() != nil {
		n.JoinExpires = p.JoinExpires.AsTime()
	}
	for _, m := range p.GetMembers() {
		n.members = append(n.members, member{m.GetId(), nodeFromProto(m.GetNode())})
	}
	return n
}
