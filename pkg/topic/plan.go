package topic

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
	"penstock/pkg/model"
)

// family is the routes of a topic and of the ended ones below it, between which backlogs pass.
type family struct {
	// basis is all of the model that the routes were planned from.
	basis  []ground
	routes []*route
}

// ground is an object that routes depend on, and whether its place is enabled.
type ground struct {
	object  *model.Object
	enabled bool
}

// familiesOf gives, by the id of the topic that heads each, its active objects: the ended ones first, the oldest of them first.
func familiesOf(e *edition) map[uint64][]*model.Object {
	members := make(map[uint64][]*model.Object, len(e.active))
	for _, o := range e.active {
		head := o.ID
		if o.Ended() {
			head = e.tree.Get(model.Dir(o.Path)).ID
		}
		members[head] = append(members[head], o)
	}
	rank := func(o *model.Object) uint64 {
		if o.Ended() {
			return o.ID
		}
		return math.MaxUint64
	}
	for _, objects := range members {
		slices.SortFunc(objects, func(a, b *model.Object) int { return cmp.Compare(rank(a), rank(b)) })
	}
	return members
}

// grounds finds bases. It looks up each folder and connection once, since thousands of topics share them.
type grounds struct {
	tree  *model.Tree
	known map[string]ground
}

func (g grounds) at(path string) ground {
	found, ok := g.known[path]
	if !ok {
		found = ground{g.tree.Get(path), g.tree.Enabled(path)}
		g.known[path] = found
	}
	return found
}

func (g grounds) appendBasis(basis []ground, objects []*model.Object) []ground {
	for _, o := range objects {
		basis = append(basis, ground{o, g.at(model.Dir(o.Path)).enabled})
		for _, r := range kind.ReferencesOf(o.Spec) {
			basis = append(basis, g.at(r.Path))
		}
	}
	return basis
}

// reroute starts and stops routes, and leaves alone those whose settings are the same. After a restore, every role notes the new era.
func (t *Tenant) reroute(e *edition, restored bool) {
	members, planned := familiesOf(e), map[uint64]family{}
	for head := range t.families {
		if members[head] == nil {
			planned[head] = family{}
		}
	}
	g := grounds{e.tree, map[string]ground{}}
	var basis []ground
	for head, objects := range members {
		if basis = g.appendBasis(basis[:0], objects); restored || !slices.Equal(basis, t.families[head].basis) {
			f := family{basis: slices.Clone(basis)}
			for _, o := range objects {
				f.routes = append(f.routes, t.plan(e, e.tree.ByID(head), o)...)
			}
			planned[head] = f
		}
	}
	t.assign(planned, e.tree.Era())
	t.adoptStrays(planned)
	for head, f := range planned {
		t.replace(t.families[head].routes, f.routes, restored)
		t.show(e, head, members[head], f.routes)
		if t.families[head] = f; members[head] == nil {
			delete(t.families, head)
		}
	}
	maps.DeleteFunc(t.started, func(_ string, r *route) bool { return r.stopped() })
}

// assign gives the planned routes their consumers. That is one commit, so no message falls between a consumer that ends and one that starts.
func (t *Tenant) assign(planned map[uint64]family, era uint64) {
	changed, left := map[string]topiclog.Role{}, map[string]topiclog.Role{}
	for head, f := range planned {
		var roles map[string]topiclog.Role
		f.routes, roles = match(f.routes, t.roles[head], era)
		planned[head] = f
		for id, role := range roles {
			if role != t.roles[head][id] {
				changed[id] = role
			}
		}
		for id, role := range t.roles[head] {
			if _, kept := roles[id]; !kept {
				left[id] = role
			}
		}
		if t.roles[head] = roles; len(roles) == 0 {
			delete(t.roles, head)
		}
	}
	if gone := t.strand(left, changed, era); len(changed)+len(gone) > 0 {
		t.log.Assign(changed, gone...)
	}
}

// replace starts a family's routes, or puts in their place the former ones that are the same.
func (t *Tenant) replace(former, routes []*route, restored bool) {
	running := map[string]*route{}
	for _, r := range former {
		running[r.id] = r
	}
	for i, r := range routes {
		if old := running[r.id]; old != nil && reflect.DeepEqual(old.settings(), r.settings()) {
			routes[i] = old
		} else {
			r.queueBehind(routes[:i])
			t.start(r)
		}
		delete(running, r.id)
	}
	for _, r := range running {
		if restored { // nobody took it off, so another broker goes on queueing for it
			r.stop(nil)
		} else {
			r.stop(errRetired)
		}
	}
}

func (t *Tenant) show(e *edition, head uint64, objects []*model.Object, routes []*route) {
	if o := e.tree.ByID(head); o != nil && o.Kind == kind.TopicKind && !slices.Contains(objects, o) {
		objects = append(objects, o) // which has no routes left to show
	}
	for _, o := range objects {
		t.stage.Topic(o.ID).show(view{t, o, slices.DeleteFunc(slices.Clone(routes), func(r *route) bool { return r.object.ID != o.ID })})
	}
}

// loadRoles sorts the log's consumers into their families.
func (t *Tenant) loadRoles() {
	for id, role := range t.log.Roles() {
		if strings.HasPrefix(role.Label, strayLabel) {
			t.strays[id] = role
			continue
		}
		var head uint64
		if _, _ = fmt.Sscan(id, &head); t.roles[head] == nil { // one with no number has no family, and goes
			t.roles[head], t.families[head] = map[string]topiclog.Role{}, family{}
		}
		t.roles[head][id] = role
	}
}

// plan gives the routes that an object asks for, with no consumers and not started.
func (t *Tenant) plan(e *edition, head, o *model.Object) (routes []*route) {
	spec := o.Spec.(*kind.Topic)
	if head.Kind != kind.TopicKind {
		return nil
	}
	add := func(class, identity, name string, r *route) {
		r.tenant, r.topic, r.head, r.object, r.name = t, t.stage.Topic(head.ID), head, o, name
		r.class, r.identity, r.place = fmt.Sprintf("%d %s ", head.ID, class), digest(identity), len(routes)
		r.id, r.paused = r.class+r.identity, !e.tree.Enabled(o.Path)
		if r.connection != nil && !e.tree.Enabled(r.connection.Path) {
			r.held = "the connection " + r.connection.Path + " is disabled"
		}
		routes = append(routes, r)
	}
	for _, target := range spec.LocalForwards() {
		add("local", target, "forward to "+kind.Target(target, spec.MQTTTopic), &route{target: target, work: (*route).forward})
	}
	for _, f := range spec.ExternalForwards() {
		c, target := e.tree.Get(f.Connection), kind.Target(f.Topic, spec.MQTTTopic)
		add("external", fmt.Sprint(c.ID, " ", f.Topic), "forward to "+target+" on "+c.Name(), &route{connection: c, target: f.Topic, qos: f.QoS, work: (*route).export})
	}
	if source := spec.SubscribeToExternalBroker; source != nil && !o.Removing {
		c := e.tree.Get(source.Connection)
		add("subscription", fmt.Sprint(c.ID, " ", spec.MQTTTopic), "subscription on "+c.Name(), &route{connection: c, qos: source.QoS, inbound: true, work: (*route).subscribe})
	}
	if spec.Items != nil {
		add("items", "", "items", &route{decoding: spec.Items, work: (*route).feed})
	}
	return routes
}

// label says where a consumer's route was last seen. Those of one object sort as its list does.
func (r *route) label() string { return fmt.Sprintf("%d %04d %s", r.object.ID, r.place, r.identity) }

// title is what a route has in common with one that is put back, whose objects may have other ids.
func (r *route) title() string {
	if r.connection == nil {
		return r.name
	}
	return strings.TrimSuffix(r.name, r.connection.Name()) + r.connection.Path
}

// match gives each route the consumer that has its backlog, or else a new one. It leaves out an ended route that has none.
// A site that was cut off sees many changes as one, so it goes by what is stored and not by the route's past.
func match(routes []*route, stored map[string]topiclog.Role, era uint64) ([]*route, map[string]topiclog.Role) {
	roles, matched := map[string]topiclog.Role{}, map[*route]bool{}
	take := func(r *route, id string) {
		r.id, matched[r], roles[id] = id, true, topiclog.Role{Filter: r.spec().MQTTTopic, Label: r.label(), Title: r.title(), Era: era, Ended: r.object.Ended()}
	}
	free := slices.SortedFunc(maps.Keys(stored), func(a, b string) int { return strings.Compare(stored[a].Label, stored[b].Label) })
	// First a route's own, then the one that its topic had for it, and last one whose target was mended.
	for _, pass := range []struct{ own, same bool }{{true, true}, {false, true}, {true, false}, {false, false}} {
		for _, r := range routes {
			if matched[r] || r.inbound {
				continue
			}
			own := fmt.Sprint(r.object.ID, " ")
			if i := slices.IndexFunc(free, func(id string) bool {
				role := stored[id]
				// What has ended stays with its object, unless that has handed it to another that is ended too.
				heir := r.object.Ended() && (!role.Ended || pass.same)
				mended := !pass.same && role.Era == era // a restore mends nothing
				return strings.HasPrefix(id, r.class) && role.Filter == r.spec().MQTTTopic &&
					(strings.HasPrefix(role.Label, own) || !pass.own && heir) && (mended || strings.HasSuffix(role.Label, r.identity))
			}); i >= 0 {
				take(r, free[i])
				free = slices.Delete(free, i, i+1)
			}
		}
	}
	for _, r := range routes {
		if !matched[r] && !r.inbound && !r.object.Ended() {
			take(r, fmt.Sprintf("%s%s%d %x", r.id, keyEnd, r.object.Version, era))
		}
	}
	return slices.DeleteFunc(routes, func(r *route) bool { return !matched[r] && !r.inbound }), roles
}
