package model

import (
	"bytes"
	"fmt"
	"slices"
	"time"
)

// maxMembers counts removed nodes and unused tokens too, which every slice carries.
const maxMembers = 500

// member is a node of the master. Like a component it has an id, a lease and a journal.
type member struct {
	id   uint64
	node *Node
}

func (o *Object) members() (members []*Object) {
	if o == nil || o.Node == nil {
		return nil
	}
	for i, m := range o.Node.members {
		view := *o
		view.ID, view.Node, view.Member = m.id, m.node, i+1
		members = append(members, &view)
	}
	return members
}

// Left reports whether a member once ran, and was removed.
func (o *Object) Left() bool { return o.Member > 0 && !o.Joined() && o.Node.Address != "" }

// MayJoinLater reports whether a later version could have a new member with an id. After
// a recovery, that excludes those who joined the former master without this node's knowing.
func (t *Tree) MayJoinLater(id uint64) bool {
	if m := t.ByID(id); m != nil {
		return m.Member > 0 && !m.Joined() && len(m.Node.JoinHash) > 0
	}
	return id >= t.registry.NextId
}

// NodesOf lists what runs a component: itself, or for the master the members that have joined.
func (t *Tree) NodesOf(component *Object) []*Object {
	if component.ID != MasterID {
		return []*Object{component}
	}
	return slices.DeleteFunc(component.members(), func(m *Object) bool { return !m.Joined() })
}

// Members lists the master's nodes.
func (t *Tree) Members() []*Object { return t.NodesOf(t.ByID(MasterID)) }

// Nodes lists all that have or had a journal: the components, with the master's members in its place.
func (t *Tree) Nodes() []*Object {
	members := slices.DeleteFunc(t.ByID(MasterID).members(), func(m *Object) bool { return !m.Joined() && !m.Left() })
	return append(members, slices.DeleteFunc(t.Components(), func(c *Object) bool { return c.ID == MasterID })...)
}

// Label names an object in a message. It tells the master's nodes apart, once there are several.
func (t *Tree) Label(o *Object) string {
	if o.Member > 0 && len(t.ByID(MasterID).Node.members) > 1 {
		return fmt.Sprintf("node %d of %s", o.Member, o.Path)
	}
	return o.Path
}

// Addresses lists where a component can be dialled.
func (t *Tree) Addresses(component *Object) (addresses []string) {
	for _, node := range t.NodesOf(component) {
		addresses = append(addresses, node.Node.Address)
	}
	return addresses
}

func (d *draft) addMember(node Node) (uint64, error) {
	master := d.ByID(MasterID)
	if len(master.Node.members) >= maxMembers {
		return 0, Invalid("the master has had all the %d nodes and open tokens that it can", maxMembers)
	}
	id, err := d.allocate(LeaseSize)
	if err == nil {
		node.NextItem = id + IDStep
		d.updateNode(master, func(n *Node) { n.members = append(slices.Clip(n.members), member{id, &node}) })
	}
	return id, err
}

// vacancy gives the member that a token is for: its own, one whose token expired unused, or a new one.
func (d *draft) vacancy(tokenHash []byte, now time.Time) (*Object, error) {
	for _, m := range d.ByID(MasterID).members() {
		if bytes.Equal(m.Node.JoinHash, tokenHash) || !m.Node.JoinExpires.IsZero() && now.After(m.Node.JoinExpires) {
			return m, nil
		}
	}
	id, err := d.addMember(Node{})
	return d.ByID(id), err
}

func (d *draft) removeMember(id uint64) error {
	m := d.ByID(id)
	switch {
	case m == nil || m.Member == 0:
		return Refuse(ErrNotFound, "the master has no node with the id %d", id)
	case m.Joined() && len(d.Members()) == 1:
		return Invalid("the master's last node cannot be removed")
	case m.Joined():
		d.updateNode(m, func(n *Node) { n.JoinHash = nil })
		d.setKey(m.ID, nil)
		d.reportNode("removed", m)
	}
	return nil
}
