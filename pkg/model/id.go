package model

import (
	"cmp"
	"slices"
)

// Object ids are multiples of IDStep from 2^32 up to 2^53. Scripts rely on that
// layout, and a Lua number holds it exactly.
const (
	IDStep = 1 << 16
	// LeaseSize is the number of ids that a component gets when it is created. Its
	// own comes first, and it gives new items the others without asking the master.
	LeaseSize = 1 << 22

	firstID uint64 = 1 << 32
	idLimit uint64 = 1 << 53

	// MasterID is the id of the master core.
	MasterID = firstID + IDStep
)

// The objects that always exist.
const (
	SystemPath     = "/System"
	MasterPath     = "/System/Core"
	ProductionPath = MasterPath + "/Production"
	TestPath       = MasterPath + "/Test"
)

// ValueID gives the prp_id of an item: the id of its value property.
func ValueID(objectID uint64) uint64 { return objectID + 1 }

// ObjectID gives the object that a property id belongs to, and leaves an object's id as it is.
func ObjectID(prpID uint64) uint64 { return prpID &^ (IDStep - 1) }

// LeaseEnd gives the first id past a component's lease.
func LeaseEnd(component uint64) uint64 { return component + LeaseSize*IDStep }

// InLease reports whether a component may give id to an item.
func InLease(component, id uint64) bool {
	return id > component && id < LeaseEnd(component) && id%IDStep == 0
}

// leases is the nodes, by id.
type leases []*Object

func (t *Tree) leases() leases {
	return slices.SortedFunc(slices.Values(t.Nodes()), func(a, b *Object) int { return cmp.Compare(a.ID, b.ID) })
}

// holder gives the node that may give an id to an item, or nil.
func (l leases) holder(id uint64) *Object {
	next, _ := slices.BinarySearchFunc(l, id, func(o *Object, id uint64) int { return cmp.Compare(o.ID, id) })
	if next > 0 && InLease(l[next-1].ID, id) {
		return l[next-1]
	}
	return nil
}
