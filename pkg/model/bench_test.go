package model_test

import (
	"fmt"
	"testing"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// BenchmarkGrowth times a command with all the deltas that follow, and with the patch of one slice. Its ns/object should not rise with the size.
func BenchmarkGrowth(b *testing.B) {
	type maker func(s *system, size int) *nodev1.Command
	each := func(edit func(name string) *penstockv1.Edit) maker {
		return func(_ *system, size int) *nodev1.Command {
			edits := make([]*penstockv1.Edit, size)
			for i := range edits {
				edits[i] = edit(fmt.Sprintf("/area%d/unit%d", i/10, i))
			}
			return change(edits...)
		}
	}
	register := func(s *system, size int) *nodev1.Command {
		names := make([]string, size)
		for i := range names {
			names[i] = fmt.Sprintf("site1/line%d/pump%d/sensor%d", i/100, i/5, i%5)
		}
		return s.register(line, names...)
	}
	items := each(func(name string) *penstockv1.Edit { return put(line+name, "Item", `{"units":"bar"}`) })
	stores := each(func(name string) *penstockv1.Edit { return put(plant+name, "Buffer", "") })
	connectors := each(func(name string) *penstockv1.Edit { return put(plant+name, "Connector", "") })
	editOne := func(*system, int) *nodev1.Command { return change(set(master, `{"description":"new"}`)) }
	for _, c := range []struct {
		name          string
		size          int
		before, timed maker
	}{
		{"register", 10_000, nil, register},
		{"apply-items", 10_000, nil, items},
		{"apply-stores", 300, nil, stores},
		{"move-stores", 300, stores, each(func(name string) *penstockv1.Edit { return move(plant+name, plant+name+"b") })},
		{"remove-stores", 300, stores, each(func(name string) *penstockv1.Edit { return remove(plant+name, true) })},
		{"edit-among-connectors", 100, connectors, editOne},
		{"register-among-connectors", 100, connectors, func(s *system, _ int) *nodev1.Command { return register(s, 1) }},
	} {
		for _, size := range []int{c.size, 10 * c.size} {
			b.Run(fmt.Sprint(c.name, "/", size), func(b *testing.B) {
				s := newSite(b)
				if c.before != nil {
					s.do(c.before(s, size))
				}
				timed, slice := c.timed(s, size), follow(b, model.Empty(), s.Tree, s.id(line))
				b.ReportAllocs()
				for b.Loop() {
					next := system{s.Tree, b}
					next.do(timed)
					for _, component := range next.Components()[1:] {
						if component.Path != line {
							next.Delta(component.ID, s.Version())
						}
					}
					follow(b, slice, next.Tree, s.id(line))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*size), "ns/object")
			})
		}
	}
}
