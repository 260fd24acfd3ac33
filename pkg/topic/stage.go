// Package topic does what Topic objects ask of a broker beyond storing and delivering:
// it transforms, forwards, subscribes to other brokers, and feeds items.
//
// Each forward and each feed is a consumer of the broker's log. So it has its own position,
// costs no memory while it waits, and keeps retention from taking what it still needs.
package topic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"penstock/pkg/actor"
	"penstock/pkg/aside"
	"penstock/pkg/broker"
	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	pb "penstock/proto/penstock/v1"
)

// Stage has the topics of one node. Their brokers run them, and their actors only show them.
type Stage struct {
	env func() input.Env

	mu      sync.Mutex
	topics  map[uint64]*Topic
	brokers map[uint64]*broker.Broker // those that run
}

// NewStage makes one with no topics. It calls env only once the node runs.
func NewStage(env func() input.Env) *Stage {
	return &Stage{env: env, topics: map[uint64]*Topic{}, brokers: map[uint64]*broker.Broker{}}
}

// Topic gives the actor of the object with that id.
func (s *Stage) Topic(id uint64) *Topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics[id] == nil {
		t := &Topic{stage: s}
		t.input, t.desk.Retake = input.New(s.env(), id, t.openDecoder), t.retake
		s.topics[id] = t
	}
	return s.topics[id]
}

// catchUp has the brokers apply the latest model, so that what a user has just changed is what a topic shows.
func (s *Stage) catchUp() {
	s.mu.Lock()
	brokers := slices.Collect(maps.Values(s.brokers))
	s.mu.Unlock()
	for _, b := range brokers {
		b.Tenant()
	}
}

// prune forgets the topics that a broker once had.
func (s *Stage) prune(tenant *Tenant, tree *model.Tree) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.topics, func(id uint64, t *Topic) bool { return t.shown().tenant == tenant && tree.ByID(id) == nil })
}

// Topic is the actor of a Topic object. It outlasts the runs of its broker.
type Topic struct {
	stage *Stage
	input *input.Input
	desk  aside.Desk
	// feeding is held by the route that has the input open, since an ended topic's feed uses it too.
	feeding sync.Mutex

	mu sync.Mutex
	view
	// The transform's failures since the node started.
	failures    uint64
	lastFailure string
	failedAt    time.Time
}

// view is a topic as its broker last applied it.
type view struct {
	tenant *Tenant
	object *model.Object
	routes []*route
}

func (t *Topic) shown() view {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.view
}

func (t *Topic) show(v view) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.view = v
}

func (t *Topic) failed(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.failures, t.lastFailure, t.failedAt = t.failures+1, reason, time.Now()
}

var errNoBroker = errors.New("its broker is not running")

// Run implements actor.Actor.
func (t *Topic) Run(context.Context, *model.Object) {}

// Rest implements actor.Actor.
func (t *Topic) Rest() {}

// Status implements actor.Actor.
func (t *Topic) Status() *pb.ObjectStatus {
	t.stage.catchUp()
	status, v := &pb.ObjectStatus{State: actor.Good}, t.shown()
	if !v.tenant.Running() {
		return &pb.ObjectStatus{State: actor.Offline, LastError: errNoBroker.Error()}
	} else if spec := v.object.Spec.(*kind.Topic); spec.Items != nil && !spec.Ended {
		status = t.input.Status()
	}
	t.mu.Lock()
	if t.failures > 0 {
		status.ScriptErrorCount, status.ScriptErrorTime, status.LastError = t.failures, timestamppb.New(t.failedAt), t.lastFailure
		status.Warnings = append(status.Warnings, fmt.Sprintf("the transform has failed on messages (%d), which are kept with the error: see `ctl topic read`", t.failures))
	}
	t.mu.Unlock()
	for _, r := range v.routes {
		shown := r.show()
		if r.heir != "" && shown.Queued == 0 {
			continue
		}
		if status.Routes = append(status.Routes, shown); shown.Error != "" {
			status.State, status.LastError = actor.Bad, shown.Name+": "+shown.Error
		} else if r.connecting.Load() {
			status.Warnings = append(status.Warnings, shown.Name+" is connecting")
		}
		if shown.Error != "" && shown.Queued > 0 {
			status.Warnings = append(status.Warnings, fmt.Sprintf("%s waits, with %d queued", shown.Name, shown.Queued))
		}
		if looped := r.looped.Load(); looped > 0 {
			status.Warnings = append(status.Warnings, fmt.Sprintf("%s has left out messages that came back in a loop (%d)", shown.Name, looped))
		}
	}
	return status
}
