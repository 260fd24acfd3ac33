package archive

import (
	"sync/atomic"

	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// MemoryShare tells how much memory each embedded archive of a component may hold: together, half its budget.
// Test does not count, or it would halve what Production has in every system that never uses it.
func MemoryShare(live *model.Live, component uint64) func() int64 {
	type share struct {
		version uint64
		bytes   int64
	}
	var latest atomic.Pointer[share]
	return func() int64 {
		tree := live.Tree()
		if s := latest.Load(); s != nil && s.version == tree.Version() {
			return s.bytes
		}
		count := int64(0)
		for _, o := range tree.Actors() {
			if spec, ok := o.Spec.(*kind.Archive); ok && spec.Embedded() && o.Path != model.TestPath && tree.Owner(o.Path).ID == component {
				count++
			}
		}
		s := &share{tree.Version(), int64(tree.ByID(component).Component().MemoryBudget) / 2 / max(count, 1)}
		latest.Store(s)
		return s.bytes
	}
}
