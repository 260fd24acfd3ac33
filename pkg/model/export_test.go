package model

import penstockv1 "penstock/proto/penstock/v1"

// TryWithin tries a change with another limit than MaxObjects, which would take 16 GiB to reach.
func (t *Tree) TryWithin(maxObjects int, edits ...*penstockv1.Edit) error {
	return t.draft(t.version+1).changeWithin(maxObjects, edits)
}
