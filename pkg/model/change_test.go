package model_test

import (
	"slices"
	"strings"
	"testing"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

func TestFound(t *testing.T) {
	(&system{model.Empty(), t}).refuses(change(), model.ErrInvalid, "not founded")
	s := newSite(t)
	s.refuses(command(&nodev1.Found{}), model.ErrExists, "founded already")
	equal(t, s.id(master), model.MasterID)
	equal(t, s.Stores(other+"/x"), []uint64{s.id(model.ProductionPath)})

	s.do(change(put(master, "Core", sets("mine", store)), set(other, `{"archive":"test"}`)))
	equal(t, s.Stores(other+"/x"), []uint64{s.id(model.TestPath)}) // the built-in sets stay
}

func TestQueries(t *testing.T) {
	s := newSite(t)
	s.do(change(
		put(line+"/pump 2", "Item", ""), put(line+"/pump^/3", "Item", ""),
		set(plant, `{"script_libraries":{"a":"far","b":"far"}}`),
		set(line+"/pump", `{"enabled":false,"script_libraries":{"a":"near"}}`),
	))
	equal(t, paths(s.Children(line)), []string{line + "/pump", line + "/pump 2", line + "/pump^/3"})
	equal(t, paths(s.Children("/")), []string{model.SystemPath})
	equal(t, paths(s.Components()), []string{master, other, plant, line})
	equal(t, paths(s.Actors()), []string{store, model.ProductionPath, model.TestPath})
	equal(t, s.Owner(line+"/not/yet").Path, line)
	equal(t, s.Parent(s.Get(line)).Path, plant)
	equal(t, []bool{s.Enabled(line + "/pump/flow"), s.Enabled(line + "/pump 2")}, []bool{false, true})
	a, _ := s.Library(line+"/pump/flow", "a")
	b, _ := s.Library(line+"/pump/flow", "b")
	equal(t, a+" "+b, "near far")
}

func TestPutReplacesAndSetMerges(t *testing.T) {
	s := newSite(t)
	const item = line + "/pump/flow"
	id := s.id(item)
	s.do(change(put(item, "Item", `{"units":"bar"}`), set(item, `{"description":"d"}`)))
	equal(t, s.Get(item).Properties, `{"description":"d","units":"bar"}`)
	result := s.do(change(put(item, "Item", `{"units":"Pa"}`)))
	equal(t, s.Get(item).Properties, `{"units":"Pa"}`)
	equal(t, len(result.Differences[0].Properties), 2)
	equal(t, s.id(item), id)

	before := s.Tree
	equal(t, actions(s.do(change(put(item, "Item", `{ "units": "Pa" }`)))), "[]")
	equal(t, s.Tree == before, true)
}

func TestRefusals(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		edit  *penstockv1.Edit
		class error
		want  string
	}{
		{&penstockv1.Edit{Operation: penstockv1.Operation_OPERATION_CREATE, Path: line, Kind: "Connector"}, model.ErrExists, "exists already"},
		{&penstockv1.Edit{Path: line}, model.ErrInvalid, "unknown operation"},
		{nil, model.ErrInvalid, "must start with /"},
		{set(master+"/Plnt/Line", ""), model.ErrNotFound, "the nearest is " + line},
		{put("/", "Folder", ""), model.ErrInvalid, "is not below"},
		{put("/System/Else", "Folder", ""), model.ErrInvalid, "is not below"},
		{put(line+"/C", "Connector", ""), model.ErrInvalid, "must be below a core"},
		{put(master+"/C", "Core", ""), model.ErrInvalid, "use LocalCore"},
		{put(line, "Buffer", ""), model.ErrInvalid, "cannot become Buffer"},
		{put(master+"/X", "", ""), model.ErrInvalid, "kind is missing"},
		{set(line, `{"description":"`+strings.Repeat("x", model.MaxProperties)+`"}`), model.ErrInvalid, "the limit is 768KiB"},
		{set(other, `{"archive":"cloud"}`), model.ErrInvalid, `no core at or above it has a data store set "cloud"`},
		{set(plant, sets("cloud", line)), model.ErrInvalid, "there is no store"},
		{set(plant, sets("renamed", store)), model.ErrInvalid, `"cloud" would be gone, but ` + line + " uses it"},
		{remove(store, false), model.ErrInvalid, `"cloud" would have no store`},
		{remove(model.TestPath, true), model.ErrInvalid, "built in"},
		{move(master, "/System/M"), model.ErrInvalid, "built in"},
		{move(plant, line+"/P"), model.ErrInvalid, "below itself"},
		{move(line, other), model.ErrExists, "exists already"},
		{move(line+"/pump", other+"/pump"), model.ErrInvalid, "cannot move from " + line},
		{move(line, master+"/Line"), model.ErrInvalid, `"cloud" would be gone`},
		{move(line, plant+"/"+strings.Repeat("x", 1000)), model.ErrInvalid, "longer than"},
	} {
		s.refuses(change(put(master+"/First", "Item", ""), c.edit), c.class, c.want)
	}
}

func TestArchiveIsInherited(t *testing.T) {
	s := newSite(t)
	s.do(change(
		put(master+"/Far", "Buffer", ""), set(master, sets("cloud", master+"/Far")), set(other, `{"archive":"cloud"}`),
		set(line+"/pump", `{"archive":"none"}`), put(line+"/pump/speed", "Item", `{"archive":"test"}`),
	))
	equal(t, s.Stores(line+"/new"), []uint64{s.id(store)})
	equal(t, s.Stores(other+"/new"), []uint64{s.id(master + "/Far")})
	equal(t, s.Stores(line+"/pump/flow"), "[]")
	equal(t, s.Stores(line+"/pump/speed"), []uint64{s.id(model.TestPath)})
	equal(t, s.CanAddress(s.id(line), s.id(model.TestPath)), true)
	equal(t, s.CanAddress(s.id(line), s.id(model.ProductionPath)), false)
}

func TestMoveKeepsIDsAndReferences(t *testing.T) {
	s := newSite(t)
	s.do(command(&nodev1.User{Name: "u", Role: model.RolePusher, Under: line, TokenHash: []byte("u")}))
	before := slices.Collect(s.Walk(plant))
	const site = master + "/Europe/Site"
	s.do(change(move(plant, site)))
	for _, o := range before {
		equal(t, s.ByID(o.ID).Path, strings.Replace(o.Path, plant, site, 1))
		equal(t, s.Get(o.Path), nil)
	}
	equal(t, s.User([]byte("u")).Under, site+"/Line")

	id := s.id(site + "/Stores/ToKafka")
	s.do(change(move(site+"/Stores/ToKafka", other+"/Out")))
	equal(t, s.Stores(site+"/Line/x"), []uint64{id})
}

func TestRemovalWaitsForTheDrain(t *testing.T) {
	s := newSite(t)
	s.do(change(put(plant+"/Spare", "Buffer", ""), set(plant, sets("cloud", store, plant+"/Spare"))))
	id, folder := s.id(store), model.Dir(store)
	equal(t, actions(s.do(change(remove(folder, false)))), []string{"removing " + folder})
	equal(t, paths(s.Removals()), []string{folder})
	equal(t, s.Stores(line+"/x"), []uint64{s.id(plant + "/Spare")})
	equal(t, s.CanAddress(s.id(line), id), true)
	s.refuses(change(put(folder+"/New", "Buffer", "")), model.ErrInvalid, "is being removed")

	// Putting it back cancels the removal, and voids a finish that was on its way.
	stale := command(&nodev1.FinishRemoval{Id: s.id(folder), Version: s.Get(folder).Version})
	s.do(change(put(folder, "Folder", "")))
	equal(t, len(s.Stores(line+"/x")), 2)
	s.do(change(remove(folder, false)))
	equal(t, actions(s.do(stale)), "[]")

	s.do(command(&nodev1.FinishRemoval{Id: s.id(folder), Version: s.Get(folder).Version}))
	equal(t, s.ByID(id), nil)
	equal(t, s.Dropped(id), false)
	equal(t, s.Get(plant).Spec.(*kind.Core).DataStoreSets[0].Stores, []string{plant + "/Spare"})
}

func TestRemovalAtOnce(t *testing.T) {
	s := newSite(t)
	id := s.id(store)
	s.do(change(remove(other, false), remove(line+"/pump", false), remove(store, true)))
	equal(t, []*model.Object{s.Get(other), s.Get(line + "/pump/flow"), s.ByID(id)}, "[<nil> <nil> <nil>]")
	equal(t, s.Dropped(id), true)
	s.do(change(put(store, "Buffer", ""))) // the set that is now empty blocks no other change
	equal(t, s.id(store) > id, true)
}

func TestRegisterItems(t *testing.T) {
	s := newSite(t)
	first, folder, flow := s.Get(line).Node.NextItem, s.id(line+"/pump"), s.id(line+"/pump/flow")
	s.do(change(put(line+"/B", "Buffer", "")))
	register := s.register(line, "tank/level", "pump/flow", "pump", "B", other+"/x", "a//b")
	equal(t, len(s.do(register).Skipped), 3)
	equal(t, s.id(line+"/tank/level"), first)
	equal(t, s.Get(line).Node.NextItem, first+6*model.IDStep)
	// Made on both sides, an item keeps both ids.
	equal(t, s.ByID(first+model.IDStep).ID, flow)
	equal(t, s.ByID(folder).ID, first+2*model.IDStep)
	equal(t, s.ByID(folder).Kind, kind.ItemKind)

	before := s.Tree
	s.do(register)
	equal(t, s.Tree == before, true)
	s.refuses(command(&nodev1.RegisterItems{Component: s.id(other), Items: []*nodev1.NewItem{{Id: first, Path: "x"}}}), model.ErrDenied, "not in the lease")
}
