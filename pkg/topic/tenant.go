package topic

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"penstock/pkg/actor"
	"penstock/pkg/broker"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

// Tenant runs the topics of one broker, while its log is open.
type Tenant struct {
	stage   *Stage
	broker  *broker.Broker
	log     *topiclog.Log
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	outlets outlets
	// identity differs from that of every other broker, in any system.
	identity string
	current  atomic.Pointer[edition]

	// Only Apply uses these, which are by key. A retired route has left the model, and may not have stopped yet.
	routes, retired map[string]*route
}

// edition is what one version of the model says of a broker's topics.
type edition struct {
	tree   *model.Tree
	broker *model.Object
	// active are the topics that have work to do, or a backlog to show.
	active []*model.Object
	// catalog is made when it is first needed, which it is not for most versions while thousands of topics are being configured.
	catalog func() *broker.Catalog
	// transformers has those of the topics that have one, by id.
	transformers map[uint64]*transformer
	circles      circles
}

// Tenant is for broker.Env.
func (s *Stage) Tenant(b *broker.Broker, log *topiclog.Log) broker.Tenant {
	t := &Tenant{stage: s, broker: b, log: log, retired: map[string]*route{}, outlets: outlets{log: s.env().Log, open: map[outletKey]*outlet{}}}
	t.life, t.end = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.brokers[b.ID()] = b
	return t
}

// Apply implements broker.Tenant.
func (t *Tenant) Apply(tree *model.Tree) {
	e := &edition{tree: tree, broker: tree.ByID(t.broker.ID())}
	if e.broker == nil {
		return
	}
	if t.identity == "" {
		t.identity = digest(fmt.Sprintf("%x %d", tree.Authority().GetCertificate(), e.broker.ID))
	}
	e.catalog = sync.OnceValue(func() *broker.Catalog { return broker.TopicsOf(tree, e.broker) })
	former := t.current.Load()
	same := former != nil && tree.SameActors(former.tree)
	if same {
		e.active = former.active
	} else {
		e.active = slices.DeleteFunc(tree.Actors(), func(o *model.Object) bool { return o.Kind != kind.TopicKind || !model.Within(o.Path, e.broker.Path) })
	}
	t.compile(e, former)
	if t.current.Store(e); len(e.transformers) == 0 {
		t.log.SetTransform(nil)
	} else {
		t.log.SetTransform(e.transform)
	}
	if !same {
		t.reroute(e)
		t.stage.prune(t, tree)
	}
}

// reroute starts and stops routes, and leaves alone those whose settings are the same.
func (t *Tenant) reroute(e *edition) {
	stored, routes := t.log.Consumers(), map[string]*route{}
	for _, o := range e.active {
		topic := t.stage.Topic(o.ID)
		planned := t.plan(e, topic, o)
		adopt(planned, stored)
		for i, r := range planned {
			if old := t.routes[r.key]; old != nil && reflect.DeepEqual(old.settings(), r.settings()) {
				planned[i] = old
			} else {
				t.start(r, cmp.Or(old, t.retired[r.key]))
			}
			routes[r.key] = planned[i]
		}
		topic.show(view{t, o, planned})
	}
	for key, r := range t.routes {
		if routes[key] == nil {
			r.logDropped()
			r.stop(errRetired)
			t.retired[key] = r
		}
	}
	for _, key := range stored {
		if routes[key] == nil {
			t.log.RemoveConsumer(key)
		}
	}
	t.routes = routes
	maps.DeleteFunc(t.retired, func(_ string, r *route) bool { return r.stopped() })
}

// plan gives the routes that an object asks for, not started.
func (t *Tenant) plan(e *edition, topic *Topic, o *model.Object) (routes []*route) {
	spec := o.Spec.(*kind.Topic)
	add := func(class, identity, name string, r *route) {
		r.tenant, r.topic, r.object, r.name = t, topic, o, name
		r.class = fmt.Sprintf("%d %s ", o.ID, class)
		r.key, r.paused = r.class+digest(identity), !e.tree.Enabled(o.Path)
		if r.connection != nil && !e.tree.Enabled(r.connection.Path) {
			r.held = "the connection " + r.connection.Path + " is disabled"
		}
		if !slices.ContainsFunc(routes, func(other *route) bool { return other.key == r.key }) {
			routes = append(routes, r)
		}
	}
	for _, target := range spec.ForwardToTopics {
		if kind.Target(target, spec.MQTTTopic) != spec.MQTTTopic {
			add("local", target, "forward to "+kind.Target(target, spec.MQTTTopic), &route{target: target, work: (*route).forward})
		}
	}
	for _, f := range spec.ForwardToExternalBrokers {
		c, target := e.tree.Get(f.Connection), kind.Target(f.Topic, spec.MQTTTopic)
		add("external", fmt.Sprint(c.ID, " ", target), "forward to "+target+" on "+c.Name(), &route{connection: c, target: f.Topic, qos: f.QoS, work: (*route).export})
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

// adopt gives a forward that has no consumer one of its kind that has no forward.
// So a forward keeps its backlog when its target is mended, as a store does when its sink is.
func adopt(routes []*route, stored []string) {
	for _, r := range routes {
		if _, found := slices.BinarySearch(stored, r.key); found {
			continue
		}
		for i, _ := slices.BinarySearch(stored, r.class); i < len(stored) && strings.HasPrefix(stored[i], r.class); i++ {
			if !slices.ContainsFunc(routes, func(other *route) bool { return other.key == stored[i] }) {
				r.key = stored[i]
				break
			}
		}
	}
}

// Report implements broker.Tenant.
func (t *Tenant) Report(status *pb.ObjectStatus) {
	const named = 5
	if !t.Running() {
		return
	}
	var held []string
	var routes []*route
	e := t.current.Load()
	for _, o := range e.active {
		topic := t.stage.Topic(o.ID)
		if routes = append(routes, topic.shown().routes...); topic.Status().State == actor.Bad {
			held = append(held, o.Path)
		}
	}
	if e.broker.Removing {
		status.Routes = []*pb.TopicRoute{{Name: "forwards and items", Queued: backlog(routes)}}
	}
	if len(held) > 0 {
		status.Warnings = append(status.Warnings, fmt.Sprintf("topics are held up (%d), such as %s", len(held), strings.Join(held[:min(len(held), named)], ", ")))
	}
}

// backlog reads all that is done before all that is due, so that it cannot miss a message that moves from one route to another.
func backlog(routes []*route) uint64 {
	var done, due uint64
	routes = slices.DeleteFunc(routes, func(r *route) bool { return r.consumer == nil })
	for _, r := range routes {
		_, acked := r.consumer.Ledger()
		done += acked
	}
	for _, r := range routes {
		accepted, _ := r.consumer.Ledger()
		due += accepted
	}
	return due - done
}

// Running reports whether a tenant, which may be nil, has a model and has not stopped.
func (t *Tenant) Running() bool { return t != nil && t.current.Load() != nil && t.life.Err() == nil }

// Stop implements broker.Tenant.
func (t *Tenant) Stop() {
	t.end()
	t.workers.Wait()
	t.stage.mu.Lock()
	defer t.stage.mu.Unlock()
	delete(t.stage.brokers, t.broker.ID())
}
