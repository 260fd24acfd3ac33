// Package broker is an MQTT broker whose messages and sessions are in a journal of its own.
package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"penstock/pkg/broker/session"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/datafolder"
	"penstock/pkg/identity/access"
	"penstock/pkg/journal"
	"penstock/pkg/model"
	"penstock/pkg/wake"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

const (
	// retryDelay spaces the tries at a journal or a port that failed.
	retryDelay = time.Second
	// reviewDelay lets changes in quick succession share a look at every topic's retention.
	reviewDelay = 100 * time.Millisecond
	// maxState bounds what the sessions keep in memory and in each checkpoint.
	maxState = 128 << 20
)

// Env is what a node gives its brokers.
type Env struct {
	Node  uint64
	Model *model.Live
	// Folder gives the folder of a broker's journal, and makes it if it is missing.
	Folder func(id uint64) (journal.FS, error)
	// Certificate gives the node's own.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// Tenant, unless nil, is called each time that the log opens, before any client is served.
	Tenant func(*Broker, *topiclog.Log) Tenant
	Now    func() time.Time
	Log    *slog.Logger
}

// Tenant works on a broker's log beside its clients.
type Tenant interface {
	// Apply is called with versions of the model, one at a time, and before any client's message is accepted under a later one.
	Apply(*model.Tree)
	// Report adds to the broker's status.
	Report(*api.ObjectStatus)
	// Stop ends its work and waits. The log is still running.
	Stop()
}

// Broker is the actor.
type Broker struct {
	env     Env
	id      uint64
	running atomic.Pointer[run]
	failure atomic.Pointer[error] // why it is not running
	// settled is the context of the last Run that has opened its ports, or has failed.
	settled atomic.Pointer[context.Context]
}

// New makes the actor for an object.
func New(env Env, id uint64) *Broker { return &Broker{env: env, id: id} }

// run is a broker from the opening of its log to the closing.
type run struct {
	*Broker
	log    *slog.Logger
	topics *topiclog.Log
	server *session.Server
	tenant Tenant // or nil
	ports  atomic.Pointer[ports]

	applying sync.Mutex
	// reviewing is set while a look at the retention is due.
	reviewing atomic.Bool
	applied   atomic.Pointer[model.Tree]
	policy    atomic.Pointer[policy]
}

// Run serves until ctx ends, and follows the model meanwhile. After a failure of its disk it starts again from what that holds.
func (b *Broker) Run(ctx context.Context, object *model.Object) {
	log := b.env.Log.With("broker", object.Path)
	b.failure.Store(nil)
	for ctx.Err() == nil {
		r := &run{Broker: b, log: log}
		if err := r.work(ctx); err != nil {
			if last := b.failure.Swap(&err); last == nil || (*last).Error() != err.Error() {
				log.Error("the broker failed, and will start again", "error", err)
			}
		}
		b.settled.Store(&ctx)
		wake.After(ctx, retryDelay)
	}
}

// Settle waits a little for the ports to be open or closed as the model says, so that a client can connect once a change is answered.
func (b *Broker) Settle(ctx context.Context) {
	const patience, delay = 2 * time.Second, 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil; wake.After(ctx, delay) {
		tree, last := b.env.Model.Tree(), b.settled.Load()
		o := tree.ByID(b.id)
		wanted := o != nil && tree.Performing(o) != nil && tree.Host(o).ID == b.env.Node
		r := b.running.Load()
		if wanted && last != nil && (*last).Err() == nil && (r == nil || r.ports.Load().object == o) || !wanted && r == nil {
			return
		}
	}
}

func (r *run) work(ctx context.Context) error {
	tree := r.env.Model.Tree()
	if tree.ByID(r.id) == nil {
		return nil
	}
	r.policy.Store(newPolicy(tree, tree.ByID(r.id), nil))
	folder, err := r.env.Folder(r.id)
	if err == nil {
		r.topics, err = topiclog.Open(topiclog.Options{
			FS: folder, Limits: r.policy.Load().logLimits(),
			Retention: func(topic string) topiclog.Retention { return r.policy.Load().retention(topic) }, Now: r.env.Now, Log: r.log,
		})
	}
	if err != nil {
		return fmt.Errorf("opening the broker's journal: %w", err)
	}
	// The log outlasts the clients, so that their last progress is saved.
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	storing, stop := context.WithCancel(context.WithoutCancel(ctx))
	stored := make(chan error, 1)
	go func() {
		defer fail()
		stored <- r.topics.Run(storing)
	}()
	err = r.serve(ctx)
	stop()
	if failure := <-stored; failure != nil {
		_ = r.topics.Close() // which would only repeat it
		return failure
	}
	return errors.Join(err, r.topics.Close())
}

func (r *run) serve(ctx context.Context) (err error) {
	r.server, err = session.NewServer(session.Options{
		Topics: r.topics, Policy: func() session.Policy { return r.policy.Load() }, Refresh: r.refresh,
		Limits: r.policy.Load().sessionLimits(), MaxState: maxState, Log: r.log,
	})
	if err != nil {
		return err
	}
	if r.env.Tenant != nil {
		r.tenant = r.env.Tenant(r.Broker, r.topics)
		defer r.tenant.Stop()
	}
	r.server.Tick(ctx)
	defer r.running.Store(nil)
	var working sync.WaitGroup
	defer working.Wait()
	tree := r.applied.Load()
	r.ports.Store(&ports{})
	r.listen(ctx, tree, &working)
	r.failure.Store(nil)
	r.running.Store(r)
	r.settled.Store(&ctx)
	working.Go(func() { r.server.Run(ctx) })
	for {
		if tree, err = r.env.Model.Await(ctx, tree.Version()+1); err != nil {
			return nil
		}
		r.refresh()
		r.listen(ctx, tree, &working)
	}
}

// refresh puts the model's latest version into effect, unless it is. Clients do so too, so that no message slips past a change.
func (r *run) refresh() {
	if r.applied.Load() == r.env.Model.Tree() {
		return
	}
	r.applying.Lock()
	defer r.applying.Unlock()
	tree := r.env.Model.Tree()
	if r.applied.Load() == tree {
		return
	}
	if object := tree.ByID(r.id); object != nil {
		if r.tenant != nil {
			r.tenant.Apply(tree)
		}
		last := r.policy.Load()
		if next := newPolicy(tree, object, last); next != last {
			r.policy.Store(next)
			r.topics.SetLimits(next.logLimits())
			r.server.SetLimits(next.sessionLimits())
			if !r.reviewing.Swap(true) {
				time.AfterFunc(reviewDelay, func() { r.reviewing.Store(false); r.topics.Review() })
			}
		}
	}
	r.applied.Store(tree)
}

// Rest implements actor.Actor. The journal stays, since an undo of the change may want it.
func (b *Broker) Rest() {
	b.env.Log.Info("a broker no longer runs here, and its journal stays in the data folder", "folder", fmt.Sprintf("%s/%d", datafolder.BrokerDir, b.id))
}

// ID is that of the broker's object.
func (b *Broker) ID() uint64 { return b.id }

// current gives nil while the broker is not running.
func (b *Broker) current() *run {
	r := b.running.Load()
	if r != nil {
		r.refresh()
	}
	return r
}

// Log gives the broker's messages, or nil while it is not running.
func (b *Broker) Log() *topiclog.Log {
	if r := b.current(); r != nil {
		return r.topics
	}
	return nil
}

// Tenant gives nil while the broker is not running.
func (b *Broker) Tenant() Tenant {
	if r := b.current(); r != nil {
		return r.tenant
	}
	return nil
}

// Subscribers lists, for each topic, the ids of the clients whose subscriptions cover it.
func (b *Broker) Subscribers(topics []string) [][]string {
	if r := b.running.Load(); r != nil {
		return r.server.Subscribers(topics)
	}
	return make([][]string, len(topics))
}

// May reports whether a user may publish to a topic, which is access.Push, or receive it. Nobody may while the broker is not running.
func (b *Broker) May(user *nodev1.User, right access.Right, topic string) bool {
	r := b.current()
	if r == nil {
		return false
	}
	rights := r.policy.Load().rights(user)
	if right == access.Push {
		return rights.Publish.Has(topic)
	}
	return rights.Subscribe.Has(topic)
}
