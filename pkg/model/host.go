package model

import "penstock/pkg/kind"

// Host gives what runs an object: its owner, or at and below a broker of the master the member that
// the broker is pinned to, since its journal is on one disk. That member may have left, or be yet to join.
func (t *Tree) Host(o *Object) *Object {
	owner := t.Owner(o.Path)
	if owner == nil || owner.ID != MasterID {
		return owner
	}
	broker := t.shared.nearest(o.Path, func(o *Object) bool { return o.Kind == kind.BrokerKind })
	if broker == nil {
		return owner
	}
	number := broker.Spec.(*kind.Broker).Node
	if members := owner.members(); number <= len(members) {
		return members[number-1]
	}
	absent := *owner
	absent.ID, absent.Node, absent.Member = 0, &Node{}, number
	return &absent
}
