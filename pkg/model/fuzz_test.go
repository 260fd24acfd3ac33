package model_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/", "/a/", "a/km^/h", "/^^/^/", "/a^", "//", "/a/../b", "/\x00", strings.Repeat("/a", 33)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		path, err := model.Resolve(master, name)
		if err != nil {
			equal(t, errors.Is(err, model.ErrInvalid), true)
			return
		}
		names, built := model.Split(path), "/"
		for _, step := range names {
			next, err := model.Resolve(built, model.Escape(step))
			if err != nil || model.Dir(next) != built || model.Base(next) != step || !model.Within(path, next) || model.Within(built, next) {
				t.Fatalf("%q below %q gave %q, %v", step, built, next, err)
			}
			built = next
		}
		if built != path || len(path) > model.MaxPathBytes || len(names) > model.MaxPathDepth {
			t.Fatalf("%q has the names %q", path, names)
		}
	})
}

func encoded(f *testing.F, m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		f.Fatal(err)
	}
	return data
}

// checkShape checks what all readers of a tree rely on.
func checkShape(t *testing.T, tree *model.Tree) {
	for o := range tree.Walk("/") {
		clean, _ := model.Clean(o.Path)
		if parent := model.Dir(o.Path); clean != o.Path || tree.ByID(o.ID) != o || parent != "/" && tree.Get(parent) == nil {
			t.Fatalf("%q is not clean, or has no parent, or is not found by its id", o.Path)
		}
	}
}

// FuzzApply checks that a command changes nothing, or gives a sound tree that a delta reproduces.
func FuzzApply(f *testing.F) {
	s := newSite(f)
	for _, c := range []*nodev1.Command{
		change(put(line+"/a/b", "Item", `{"type":"int8"}`), set(store, `{"limits":{"latency":"2s"}}`), move(store, other+"/B")),
		change(remove(plant, false)), change(remove(store, true)), change(set(plant, sets("cloud", model.TestPath))),
		s.register(line, "x/y", "pump", "pump/flow"), s.issue(line, "token"), s.join(line, "token", "key"),
		command(&nodev1.User{Name: "u", Role: model.RoleAdmin, TokenHash: []byte("u")}), command(&nodev1.FinishRemoval{Id: s.id(store)}),
	} {
		f.Add(encoded(f, c))
	}
	before := dump(s.Tree)
	f.Fuzz(func(t *testing.T, data []byte) {
		var c nodev1.Command
		if proto.Unmarshal(data, &c) != nil {
			return
		}
		after, _, err := model.Apply(s.Tree, &c)
		if dump(s.Tree) != before || err != nil && after != s.Tree {
			t.Fatalf("the tree changed, with %v", err)
		}
		checkShape(t, after)
		followed, err := model.Patch(s.Tree, after.Delta(0, s.Version()))
		equal(t, err, nil)
		equal(t, dump(followed), dump(after))
	})
}

// FuzzPatch checks that a delta leaves the old tree alone, and that the new one has what it said and can be passed on.
func FuzzPatch(f *testing.F) {
	s := newSite(f)
	old := s.Tree
	s.do(change(put(line+"/a", "Item", ""), remove(line+"/pump", false), move(store, other+"/B")))
	for _, chunk := range slices.Concat(s.Delta(0, old.Version()), s.Delta(s.id(line), 0)) {
		f.Add(encoded(f, chunk))
	}
	before := dump(old)
	f.Fuzz(func(t *testing.T, data []byte) {
		var chunk nodev1.Delta
		if proto.Unmarshal(data, &chunk) != nil {
			return
		}
		after, err := model.Patch(old, []*nodev1.Delta{&chunk})
		if equal(t, dump(old), before); err != nil {
			return
		}
		equal(t, after.Version(), chunk.Version)
		if n := len(chunk.Objects); n > 0 {
			last := chunk.Objects[n-1]
			equal(t, after.Get(last.Path).ID, last.Id)
		}
		for _, c := range after.Components() {
			_, err := model.Patch(model.Empty(), after.Delta(c.ID, 0))
			equal(t, err, nil)
		}
	})
}

func TestTheModelGrowsNoFurtherThanItsLimit(t *testing.T) {
	s := newSite(t)
	deep, limit := put(line+"/a/b/c", "Item", ""), s.Len()+3
	equal(t, s.TryWithin(limit, deep, set(line, `{"description":"d"}`)), nil)
	equal(t, s.TryWithin(limit, remove(other, false), deep, put(line+"/d", "Item", "")), nil)
	equal(t, s.TryWithin(1, set(line, `{"description":"d"}`)), nil)
	if err := s.TryWithin(limit-1, deep); !errors.Is(err, model.ErrInvalid) || !strings.Contains(err.Error(), fmt.Sprint("more than ", limit-1, " objects")) {
		t.Errorf("got %v", err)
	}
}
