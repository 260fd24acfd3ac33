package topic

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"penstock/pkg/actor"
	"penstock/pkg/broker"
	"penstock/pkg/broker/topiclog"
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
	identity  string
	current   atomic.Pointer[edition]
	unclaimed atomic.Pointer[[]stray]

	// Only Apply uses these. The first two are by the id of a family's head, and the rest by that of a route.
	families map[uint64]family
	roles    map[uint64]map[string]topiclog.Role
	// A started route may have left the model, and not have stopped yet.
	started map[string]*route
	strays  map[string]topiclog.Role
}

// edition is what one version of the model says of a broker's topics.
type edition struct {
	tree   *model.Tree
	broker *model.Object
	// active are the topics that have work to do, or a backlog to show.
	active  []*model.Object
	catalog *broker.Catalog
	// transformers has those of the topics that have one, by id.
	transformers map[uint64]*transformer
	circles      circles
}

// Tenant is for broker.Env.
func (s *Stage) Tenant(b *broker.Broker, log *topiclog.Log) broker.Tenant {
	t := &Tenant{stage: s, broker: b, log: log, started: map[string]*route{}, outlets: outlets{log: s.env().Log, open: map[outletKey]*outlet{}}}
	t.families, t.roles, t.strays = map[uint64]family{}, map[uint64]map[string]topiclog.Role{}, map[string]topiclog.Role{}
	t.loadRoles()
	t.unclaimed.Store(new([]stray))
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
	e.catalog = broker.TopicsOf(tree, e.broker)
	former := t.current.Load()
	restored := former != nil && tree.Era() != former.tree.Era()
	same := former != nil && !restored && tree.SameActors(former.tree)
	if same {
		e.active = former.active
	} else {
		e.active = activeBelow(tree, e.broker)
	}
	t.compile(e, former)
	if t.current.Store(e); len(e.transformers) == 0 {
		t.log.SetTransform(nil)
	} else {
		t.log.SetTransform(e.transform)
	}
	if !same {
		t.reroute(e, restored)
		t.stage.prune(t, tree)
	}
}

// named is how many of a kind a status names.
const named = 5

// Report implements broker.Tenant.
func (t *Tenant) Report(status *pb.ObjectStatus) {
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
	strayed := t.warnOfStrays(status)
	if e.broker.Removing {
		status.Routes = []*pb.TopicRoute{{Name: "forwards and items", Queued: backlog(routes) + strayed}}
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
