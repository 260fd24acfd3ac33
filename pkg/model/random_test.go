package model_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// TestRandomHistories applies random commands to a master, and lets components
// follow at their own pace, each by way of its parent.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSite(t)
		held := map[uint64]*model.Tree{}
		for range 15 {
			step(t, s, randomCommand(t, s))
			checkTree(t, s.Tree)
			held[model.MasterID] = s.Tree
			for _, c := range s.Components()[1:] {
				// Only the master's latest tree can be compared, so a component follows only a parent that has it.
				parent := held[s.Parent(c).ID]
				if parent == nil || parent.Version() != s.Version() || rapid.Bool().Draw(t, "cut off") {
					continue
				}
				if held[c.ID] == nil {
					held[c.ID] = model.Empty()
				}
				held[c.ID] = follow(t, held[c.ID], parent, c.ID)
				checkSlice(t, s.Tree, held[c.ID], c)
			}
		}
	})
}

func randomCommand(t *rapid.T, s *system) *nodev1.Command {
	component := rapid.SampledFrom(paths(s.Components())).Draw(t, "component")
	switch rapid.IntRange(0, 11).Draw(t, "command") {
	case 8:
		return s.register(component, rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a/b", "pump"}), 1, 2).Draw(t, "names")...)
	case 9:
		if s.Get(component).Node.JoinHash == nil {
			return s.issue(component, "hunter")
		}
		return s.join(component, "hunter", "key")
	case 10:
		return command(&nodev1.User{Name: "u", Role: model.RoleViewer, Under: component, TokenHash: []byte("u")})
	case 11:
		if removals := s.Removals(); len(removals) > 0 {
			return command(&nodev1.FinishRemoval{Id: removals[0].ID})
		}
	}
	return change(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *penstockv1.Edit { return randomEdit(t, s) }), 1, 2).Draw(t, "edits")...)
}

func randomEdit(t *rapid.T, s *system) *penstockv1.Edit {
	existing := rapid.SampledFrom(paths(slices.Collect(s.Walk(master))))
	path := existing.Draw(t, "path")
	fresh := existing.Draw(t, "parent") + rapid.SampledFrom([]string{"/a", "/b", "/a/b", "/a^/b"}).Draw(t, "name")
	name := rapid.SampledFrom([]string{"cloud", "test", "production"}).Draw(t, "set")
	switch rapid.IntRange(0, 8).Draw(t, "edit") {
	case 0:
		return put(fresh, "Buffer", secret("hunter"))
	case 1:
		return put(fresh, rapid.SampledFrom([]string{"LocalCore", "Connector", "Item", "Simulator"}).Draw(t, "kind"), "")
	case 2:
		return move(path, fresh)
	case 3:
		return move(path, path+"x")
	case 4:
		return remove(path, rapid.Bool().Draw(t, "force"))
	case 5:
		return set(path, fmt.Sprintf(`{"archive":%q}`, name))
	case 6:
		return set(path, `{"archive":"none","custom":{"properties":{"password":"hunter"}}}`)
	case 7:
		return set(s.Owner(path).Path, sets(name, rapid.SampledFrom(paths(s.Actors())).Draw(t, "store")))
	}
	return put(path, string(s.Get(path).Kind), "")
}

// step applies a command, and checks that doing so is atomic and pure, keeps ids and tells no secret.
func step(t *rapid.T, s *system, c *nodev1.Command) {
	before, original := dump(s.Tree), proto.CloneOf(c)
	after, result, err := model.Apply(s.Tree, c)
	again, _, _ := model.Apply(s.Tree, c)
	equal(t, dump(s.Tree) == before, true)
	equal(t, dump(again) == dump(after), true)
	equal(t, proto.Equal(c, original), true)
	equal(t, err != nil && after != s.Tree, false)
	equal(t, after == s.Tree || after.Version() > s.Version(), true)
	equal(t, strings.Contains(fmt.Sprint(result.Differences, err), "hunter"), false)

	removes := func(e *penstockv1.Edit) bool { return e.Operation == penstockv1.Operation_OPERATION_REMOVE }
	if c.GetFinishRemoval() == nil && !slices.ContainsFunc(c.GetChange().GetEdits(), removes) {
		for o := range s.Walk("/") {
			now := after.ByID(o.ID)
			equal(t, now != nil && model.Within(now.Path, model.SystemPath), true)
		}
	}
	s.Tree = after
}

// dump gives all that a tree holds.
func dump(tree *model.Tree) string {
	var all []byte
	for _, chunk := range tree.Delta(0, 0) {
		all, _ = proto.MarshalOptions{Deterministic: true}.MarshalAppend(all, chunk)
	}
	return string(all)
}

func checkTree(t *rapid.T, tree *model.Tree) {
	uses := map[uint64]map[string]int64{}
	for o := range tree.Walk(master) {
		if tree.Get(model.Dir(o.Path)) == nil || tree.ByID(o.ID) != o || o.ID%model.IDStep != 0 || o.ID < 1<<32 ||
			strings.Contains(o.Public().Properties, "hunter") {
			t.Fatalf("bad object %+v", o)
		}
		if o.Node != nil {
			uses[o.ID] = map[string]int64{}
		} else if name := o.Spec.Base().Archive; name != "" {
			uses[tree.Owner(o.Path).ID][name]++
		}
		for _, id := range tree.Stores(o.Path) {
			equal(t, tree.CanAddress(tree.Owner(o.Path).ID, id) && !tree.IsRemoving(tree.ByID(id).Path), true)
		}
		// A removal that is not listed would never finish.
		if o.Removing && !slices.ContainsFunc(tree.Removals(), func(root *model.Object) bool { return model.Within(o.Path, root.Path) }) {
			t.Fatalf("%s is being removed, but not listed", o.Path)
		}
	}
	for id, want := range uses {
		if got := tree.ByID(id).Proto().Node.Archives; !maps.Equal(got, want) {
			t.Fatalf("%s counts %v, want %v", tree.ByID(id).Path, got, want)
		}
	}
}

// checkSlice works out a slice from its definition.
func checkSlice(t *rapid.T, whole, slice *model.Tree, component *model.Object) {
	shared, count := append(whole.Components(), whole.Actors()...), 0
	for o := range whole.Walk("/") {
		got, want := slice.Get(o.Path), o
		switch {
		case model.Within(o.Path, component.Path):
			equal(t, slice.Stores(o.Path), whole.Stores(o.Path))
		case slices.ContainsFunc(shared, func(s *model.Object) bool { return model.Within(s.Path, o.Path) }):
			want = o.Redacted()
			equal(t, strings.Contains(want.Proto().String(), "hunter"), false)
		default:
			equal(t, slice.ByID(o.ID), nil)
			continue
		}
		if count++; got == nil || !proto.Equal(got.Proto(), want.Proto()) {
			t.Fatalf("%s holds %+v, want %+v", component.Path, got, want)
		}
		for _, id := range o.IDs() {
			equal(t, slice.ByID(id) == got, true)
		}
	}
	equal(t, slice.Len(), count)
	equal(t, paths(slice.Actors()), paths(whole.Actors()))
	equal(t, slice.User([]byte("u")), whole.User([]byte("u")))
	equal(t, len(slice.Authority().Key), 0)
}
