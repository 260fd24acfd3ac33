package model_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// follow brings a component's slice up to its parent's tree.
func follow(t failer, slice, parent *model.Tree, component uint64) *model.Tree {
	t.Helper()
	slice, err := model.Patch(slice, parent.Delta(component, slice.Version()))
	if err != nil {
		t.Fatalf("patch: %v", err)
	}
	return slice
}

func items(count int) *nodev1.Command {
	edits := make([]*penstockv1.Edit, count)
	for i := range edits {
		edits[i] = put(line+"/many/"+strconv.Itoa(i), "Item", "")
	}
	return change(edits...)
}

func TestSlice(t *testing.T) {
	s := newSite(t)
	s.do(s.issue(plant, "hunter"))
	for path, own := range map[string]bool{plant: true, line: false, other: false} {
		slice := follow(t, model.Empty(), s.Tree, s.id(path))
		equal(t, strings.Contains(fmt.Sprint(s.Delta(s.id(path), 0)), "hunter"), own)
		equal(t, slice.Get(line+"/pump/flow") != nil, path != other)
		equal(t, slice.Stores(line+"/x"), []uint64{s.id(store)})
		equal(t, string(slice.Authority().Certificate)+string(slice.Authority().Key), "certificate")
		equal(t, slice.User([]byte("admin")).Role, model.RoleAdmin)
	}
}

func TestDeltaComesInChunks(t *testing.T) {
	s := newSite(t)
	old := follow(t, model.Empty(), s.Tree, s.id(line))
	for i := range 3 {
		s.do(change(put(line+"/"+strconv.Itoa(i), "Item", `{"description":"`+strings.Repeat("x", model.MaxProperties-20)+`"}`)))
	}
	chunks := s.Delta(s.id(line), old.Version())
	equal(t, len(chunks), 3)
	for _, chunk := range chunks {
		equal(t, proto.Size(chunk) <= model.MaxChunk, true)
	}
	_, err := model.Patch(old, chunks[:2])
	equal(t, errors.Is(err, model.ErrInvalid), true)
	_, err = model.Patch(model.Empty(), chunks)
	equal(t, errors.Is(err, model.ErrInvalid), true)
	equal(t, follow(t, old, s.Tree, s.id(line)).Len(), old.Len()+3)
}

func TestFarBehindGetsAWholeSlice(t *testing.T) {
	s := newSite(t)
	old := follow(t, model.Empty(), s.Tree, s.id(line))
	s.do(change(remove(line+"/pump", false)))
	for i := range 1024 {
		s.do(change(set(other, fmt.Sprintf(`{"description":"%d"}`, i))))
	}
	equal(t, s.Delta(s.id(line), old.Version())[0].Since, 0)
	equal(t, follow(t, old, s.Tree, s.id(line)).Get(line+"/pump"), nil)
}

func TestRestoredMasterReplacesASlice(t *testing.T) {
	s := newSite(t)
	backup := s.Tree
	s.do(change(put(line+"/lost", "Item", "")))
	slice := follow(t, model.Empty(), s.Tree, s.id(line))
	s.Tree = backup
	later := change(put(line+"/new", "Item", ""))
	later.Time.Seconds++
	s.do(later)
	equal(t, paths(follow(t, slice, s.Tree, s.id(line)).Children(line)), []string{line + "/new", line + "/pump"})
}

func TestOneEditCostsTheSameInALargeModel(t *testing.T) {
	cost := func(count int) float64 {
		s := newSite(t)
		s.do(items(count))
		slice := follow(t, model.Empty(), s.Tree, s.id(line))
		return testing.AllocsPerRun(5, func() {
			next := system{s.Tree, t}
			next.do(change(set(line, `{"archive":"test"}`), set(plant, sets("renamed", store)), set(line+"/many/7", `{"units":"bar"}`)))
			follow(t, slice, next.Tree, s.id(line))
		})
	}
	if small, large := cost(10), cost(5000); large > 1.5*small {
		t.Errorf("%.0f allocations among 10 items, and %.0f among 5,000", small, large)
	}
}

func TestSwappedItemsKeepTheirIDsInASlice(t *testing.T) {
	s := newSite(t)
	const a, b, spare = line + "/a", line + "/b", line + "/spare"
	s.do(change(put(a, "Item", ""), put(b, "Item", "")))
	slice, idA, idB := follow(t, model.Empty(), s.Tree, s.id(line)), s.id(a), s.id(b)
	s.do(change(move(a, spare), move(b, a), move(spare, b)))
	slice = follow(t, slice, s.Tree, s.id(line))
	equal(t, paths([]*model.Object{slice.ByID(idA), slice.ByID(idB)}), []string{b, a})
}

func TestDeltaLeavesOutNeighboursWithSimilarNames(t *testing.T) {
	s := newSite(t)
	neighbours := []string{line + "0", line + ".", line + " b", line + "^/b"}
	edits := []*penstockv1.Edit{put(line+"/new", "Item", "")}
	for _, path := range neighbours {
		s.do(change(put(path, "Connector", "")))
		edits = append(edits, put(path+"/new", "Item", ""))
	}
	since := s.Version()
	s.do(change(edits...))
	for _, path := range append(neighbours, line) {
		chunk := s.Delta(s.id(path), since)[0]
		equal(t, len(chunk.Objects)+len(chunk.Removed), 1)
		equal(t, chunk.Objects[0].Path, path+"/new")
	}
}

func TestChangesOfOneTreeDoNotMeet(t *testing.T) {
	s := newSite(t)
	s.do(items(1000))
	before := paths(slices.Collect(s.Walk("/")))
	var changing sync.WaitGroup
	for i := range 4 {
		changing.Go(func() {
			own := fmt.Sprintf("%s/many/%d.new", line, i)
			tree, _, err := model.Apply(s.Tree, change(put(own, "Item", ""), remove(fmt.Sprintf("%s/many/%d", line, i), false)))
			if err != nil || len(slices.Collect(tree.Walk("/"))) != len(before) || tree.ByID(tree.Get(own).ID).Path != own {
				t.Errorf("the change of %s went wrong: %v", own, err)
			}
		})
	}
	changing.Wait()
	equal(t, paths(slices.Collect(s.Walk("/"))), before)
}

func TestARegistrationReachesOnlyItsComponentAndThoseAbove(t *testing.T) {
	s := newSite(t)
	since := s.Version()
	s.do(s.register(line, "a", "b", "c"))
	for path, want := range map[string]int{line: 2, plant: 2, other: 0} { // the component, and an item with its twins
		equal(t, len(s.Delta(s.id(path), since)[0].Objects), want)
	}
}

func TestTwinsFillChunksWithinTheirLimit(t *testing.T) {
	s := newSite(t)
	s.do(items(40_000))
	chunks := s.Delta(s.id(line), 0)
	equal(t, len(chunks) > 1, true)
	for _, chunk := range chunks {
		equal(t, proto.Size(chunk) <= model.MaxChunk, true)
	}
	slice := follow(t, model.Empty(), s.Tree, s.id(line))
	for o := range s.Walk(line) {
		equal(t, slice.ByID(o.ID).Path, o.Path)
	}
}

func TestOnlyAddsIsTrueForWhatPushesCreate(t *testing.T) {
	s := newSite(t)
	for i, c := range []struct {
		command *nodev1.Command
		want    bool
	}{
		{s.register(line, "a", "deep/b"), true},
		{s.register(line, "harmful"), false},
		{s.register(line, "pump"), false},
		{s.register(line, "pump/flow"), false},
		{change(put(line+"/a", "Item", `{"units":"bar"}`)), false},
		{change(set(line, `{"enabled":false}`)), false},
		{change(remove(line+"/pump/flow", false)), false},
		{change(move(line, plant+"/Mill")), false},
	} {
		next, slice := system{s.Tree, t}, follow(t, model.Empty(), s.Tree, s.id(line))
		next.do(c.command)
		harmless := func(o *model.Object) bool { return o.Name() != "harmful" }
		equal(t, []any{i, next.OnlyAdds(s.Tree, harmless), follow(t, slice, next.Tree, s.id(line)).OnlyAdds(slice, harmless)}, []any{i, c.want, c.want})

		core := follow(t, model.Empty(), s.Tree, s.id(plant))
		relayed := follow(t, slice, follow(t, core, next.Tree, s.id(plant)), s.id(line))
		equal(t, []any{i, relayed.OnlyAdds(slice, harmless)}, []any{i, c.want})
	}
}

func TestASubtreeFollowsItsRootWhateverItsNeighboursAreCalled(t *testing.T) {
	s := newSite(t)
	var want []string
	for _, name := range []string{"a", "a/z", "a b", "a b/c", "a.", "a0", "a^/b", "a^/b/c", "a^^", "aé"} {
		want = append(want, other+"/"+name)
		s.do(change(put(other+"/"+name, "Item", "")))
	}
	equal(t, paths(slices.Collect(s.WalkAfter(other, ""))), want)
	equal(t, paths(slices.Collect(s.WalkAfter(other, want[0]))), want[1:])
	equal(t, paths(slices.Collect(s.ChildrenAfter(other, want[2]))), []string{want[4], want[5], want[6], want[8], want[9]})
	equal(t, paths(slices.Collect(s.Walk(want[0]))), want[:2])
}
