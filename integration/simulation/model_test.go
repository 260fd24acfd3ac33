package simulation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/model"
	"penstock/pkg/status"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

const (
	master = model.MasterPath
	plant  = master + "/Plant"
	line   = plant + "/Line"
	far    = master + "/Far"

	storesFolder = "Stores"
)

// setNames are the data store sets. Each component has a folder of items for each.
func setNames() []string { return []string{"a", "b"} }

func storePath(host, name string) string { return host + "/" + storesFolder + "/" + name }

// wideSite has three hops from Line to Far.
func wideSite(t *testing.T) *model.Tree {
	x, y, z := storePath(plant, "X"), storePath(master, "Y"), storePath(far, "Z")
	return newSite(t, [][2]string{{plant, "LocalCore"}, {line, "Connector"}, {far, "Connector"}}, []string{x, y, z}, []string{x, y}, []string{y, z})
}

// loneSite is a master with two stores of its own.
func loneSite(t *testing.T) *model.Tree {
	x, y := storePath(master, "X"), storePath(master, "Y")
	return newSite(t, nil, []string{x, y}, []string{x}, []string{x, y})
}

func newSite(t *testing.T, components [][2]string, stores []string, sets ...[]string) *model.Tree {
	tree := model.Empty()
	do := func(command *nodev1.Command) {
		var err error
		if tree, _, err = model.Apply(tree, command); err != nil {
			t.Fatal(err)
		}
	}
	do(&nodev1.Command{Body: &nodev1.Command_Found{Found: &nodev1.Found{Address: "127.0.0.1:1", Key: []byte(master)}}})
	edits := []*api.Edit{setsEdit(sets...)}
	put := func(path, kind, properties string) {
		edits = append(edits, &api.Edit{Operation: api.Operation_OPERATION_PUT, Path: path, Kind: kind, Properties: properties})
	}
	for _, c := range append(components, [2]string{master, ""}) {
		if c[1] != "" {
			put(c[0], c[1], "{}")
		}
		for _, set := range setNames() {
			put(c[0]+"/"+set, "Folder", fmt.Sprintf(`{"archive": %q}`, set))
		}
		put(c[0]+"/a/item0", "Item", "{}")
	}
	for _, path := range stores {
		put(path, "Buffer", "{}")
	}
	do(change(edits...))
	for _, c := range components {
		id, secret := tree.Get(c[0]).ID, []byte(c[0])
		do(&nodev1.Command{Body: &nodev1.Command_IssueJoin{IssueJoin: &nodev1.IssueJoin{Component: id, TokenHash: secret, Expires: timestamppb.Now()}}})
		do(&nodev1.Command{Body: &nodev1.Command_Join{Join: &nodev1.Join{Component: id, TokenHash: secret, Key: secret, Address: "127.0.0.1:1"}}})
	}
	return tree
}

func change(edits ...*api.Edit) *nodev1.Command {
	return &nodev1.Command{Body: &nodev1.Command_Change{Change: &nodev1.Change{Edits: edits}}}
}

func setsEdit(stores ...[]string) *api.Edit {
	var sets []map[string]any
	for i, name := range setNames() {
		sets = append(sets, map[string]any{"name": name, "stores": append([]string{}, stores[i]...)})
	}
	properties, _ := json.Marshal(map[string]any{"data_store_sets": sets}) // strings always encode
	return &api.Edit{Operation: api.Operation_OPERATION_SET, Path: master, Properties: string(properties)}
}

// propose reports whether the model took a command. It may refuse, as it would a user.
func (w *world) propose(command *nodev1.Command) bool {
	command.Time = timestamppb.New(time.Now())
	tree, _, err := model.Apply(w.tree, command)
	if w.tree = tree; err != nil {
		w.say("the model refuses: %v", err)
	}
	return err == nil
}

func (w *world) enable(s *store, enabled bool) {
	if o := w.tree.ByID(s.id); o != nil && w.tree.Enabled(o.Path) != enabled {
		w.say("%s is enabled: %v", s.name, enabled)
		w.propose(change(&api.Edit{Operation: api.Operation_OPERATION_SET, Path: o.Path, Properties: fmt.Sprintf(`{"enabled": %v}`, enabled)}))
	}
}

func (w *world) move(s *store, to *node) {
	o := w.tree.ByID(s.id)
	// A former host may hand on a point late, which is out of order if the journal has dropped it for the new host.
	drops := slices.ContainsFunc(w.nodes, func(n *node) bool { return n.dropOldest })
	if o == nil || drops || w.tree.Owner(o.Path).ID == to.id {
		return
	}
	w.say("%s moves to %s", s.name, to.name)
	if w.propose(change(&api.Edit{Operation: api.Operation_OPERATION_MOVE, Path: o.Path, NewPath: storePath(to.path, s.name)})) {
		// The former host may hand on its window at any later time, however far the new one has got.
		s.allow.Window = 0
		s.allowWindow()
	}
}

func (w *world) remove(s *store, force bool) {
	if o := w.tree.ByID(s.id); o != nil {
		w.say("%s is removed, by force: %v", s.name, force)
		if w.propose(change(&api.Edit{Operation: api.Operation_OPERATION_REMOVE, Path: o.Path, Force: force})) && force {
			s.allowDrops()
		}
	}
}

func (w *world) shuffleSets() {
	sets := make([][]string, len(setNames()))
	for i := range sets {
		for _, s := range w.stores {
			if o := w.tree.ByID(s.id); o != nil && !o.Removing && !w.oneIn(3) {
				sets[i] = append(sets[i], o.Path)
			}
		}
	}
	w.say("the sets become %v", sets)
	w.propose(change(setsEdit(sets...)))
}

// follow brings a node in reach up to the master's version.
func (n *node) follow() {
	w := n.world
	if !n.inReach() || n.tree.Version() == w.tree.Version() {
		return
	}
	w.say("%s follows the model", n.name)
	if n.parent == nil {
		n.tree = w.tree
	} else if tree, err := model.Patch(n.tree, w.tree.Delta(n.id, n.tree.Version())); err != nil {
		w.check(err)
	} else {
		n.tree = tree
	}
	n.apply()
	w.settle()
}

// synced has the journal take all that was accepted, and reports whether the node came through that.
func (n *node) synced() bool {
	p := n.process
	if p == nil {
		return false
	}
	answer := make(chan error, 1)
	n.world.running.Go(func() { answer <- p.ingest.Sync(context.Background()) })
	n.world.rest()
	n.commitAll()
	n.world.settle()
	return <-answer == nil && n.inReach()
}

// register tells the master of the items that pushes created.
func (n *node) register() {
	if n.follow(); !n.inReach() {
		return
	}
	if items := n.process.ingest.Unlisted(1 << 20); len(items) > 0 && n.synced() {
		n.world.say("%s registers %d items", n.name, len(items))
		n.world.propose(&nodev1.Command{Body: &nodev1.Command_RegisterItems{RegisterItems: &nodev1.RegisterItems{Component: n.id, Items: items}}})
	}
}

// finishRemovals does what the master does each second, and leaves the verdict to the real survey.
func (w *world) finishRemovals() {
	if len(w.tree.Removals()) == 0 {
		return
	}
	current := map[uint64]bool{}
	for _, n := range w.nodes {
		n.follow()
		current[n.id] = n.inReach() && n.synced()
	}
	current[w.tree.Members()[0].ID] = current[model.MasterID]
	survey := status.NewSurveyor(func(id uint64) grpc.ClientConnInterface { return peer{node: w.node(w.tree.ByID(id).ComponentID())} }, func(uint64) time.Time { return time.Time{} }).Survey(context.Background(), w.tree)
	w.settle()
	for _, o := range w.tree.Removals() {
		if cause := survey.Undrained(o.Path, current); cause != "" {
			w.say("%s stays: %s", o.Name(), cause)
			continue
		}
		w.say("%s has drained and goes", o.Name())
		w.propose(&nodev1.Command{Body: &nodev1.Command_FinishRemoval{FinishRemoval: &nodev1.FinishRemoval{Id: o.ID, Version: o.Version}}})
	}
}

// peer answers a survey's one call.
type peer struct {
	grpc.ClientConnInterface
	node *node
}

func (c peer) Invoke(_ context.Context, _ string, _, reply any, _ ...grpc.CallOption) error {
	if !c.node.inReach() {
		return errOutOfReach
	}
	p, flows := c.node.process, map[uint64]*api.FlowStatus{}
	for _, store := range p.ingest.Journal.Cursors() {
		flows[store] = p.source.Status(store)
	}
	reply.(*nodev1.InspectResponse).Flows = flows
	return nil
}
