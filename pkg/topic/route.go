package topic

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"penstock/pkg/aside"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink/mqtt"
	"penstock/pkg/wake"
	pb "penstock/proto/penstock/v1"
)

// route is a forward, a subscription or a feed of items, with one set of settings.
type route struct {
	tenant *Tenant
	// object asks for it. That is head, or an ended topic below head, for which it works in head's name. Topic is head's.
	object, head *model.Object
	topic        *Topic
	name         string
	// id names its consumer, and starts with its class. It stays when the route's identity, a digest of its target, is mended.
	id, class, identity string
	place               int // among its object's
	// heir is the id of the route for which this one delivers a stray, if it does. That one inherits.
	heir     string
	inherits bool
	// work goes on until ctx ends or something fails. It is then called again.
	work func(*route, context.Context) error

	connection *model.Object
	target     string
	qos        int
	decoding   *kind.Decoding
	inbound    bool // it writes to the log, and so has no consumer
	paused     bool
	held       string // why it cannot run

	consumer *topiclog.Consumer
	// behind are the ended routes to the same target, whose backlogs go first.
	behind []*route
	// subscriber outlasts its connections, since it spaces the tries.
	subscriber *mqtt.Subscriber
	// last is how many messages it has to pass on before its topic may go, if that is being removed.
	last   uint64
	stop   context.CancelCauseFunc
	done   chan struct{}
	looped atomic.Uint64
	// connecting is set until a subscription is first granted.
	connecting atomic.Bool

	mu      sync.Mutex
	trouble func() error
}

// keyEnd ends the part of an id that a route has again when it is put back.
const keyEnd = "#"

// key names the route in what it sets aside.
func (r *route) key() string {
	key, _, _ := strings.Cut(cmp.Or(r.heir, r.id), keyEnd)
	return key
}

func digest(text string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text))) }

func (r *route) spec() *kind.Topic { return r.object.Spec.(*kind.Topic) }

// settings is all that a running route depends on.
func (r *route) settings() []any {
	all := []any{r.object.Path, r.object.Removing, r.spec().MQTTTopic, r.spec().MaxSetAside, r.name, r.target, r.qos, r.decoding, r.paused, r.held, r.heir, r.inherits}
	if r.connection != nil {
		all = append(all, r.connection.Spec.(*kind.Connection).MQTT)
	}
	return all
}

// start runs r once the last route with its id has stopped.
func (t *Tenant) start(r *route) {
	old := t.started[r.id]
	t.started[r.id] = r
	if r.connecting.Store(r.inbound && !r.paused); !r.inbound {
		r.consumer = t.log.Consumer(r.id)
		r.last, _ = r.consumer.Ledger()
	}
	var ctx context.Context
	ctx, r.stop = context.WithCancelCause(t.life)
	if r.done = make(chan struct{}); old != nil {
		old.stop(nil)
	}
	t.workers.Go(func() {
		defer close(r.done)
		if old != nil {
			<-old.done
		}
		if !r.paused && r.held == "" && r.awaitTurn(ctx) {
			r.run(ctx)
		}
		if <-ctx.Done(); r.inbound && errors.Is(context.Cause(ctx), errRetired) {
			r.retire()
		}
	})
}

func (r *route) stopped() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *route) queueBehind(earlier []*route) {
	for _, other := range earlier {
		if other.class == r.class && other.identity == r.identity {
			r.behind = append(r.behind, other)
		}
	}
}

// awaitTurn keeps a target's messages in order, and reports whether the route may go on.
func (r *route) awaitTurn(ctx context.Context) bool {
	for _, other := range r.behind {
		select {
		case <-other.consumer.Drained():
			continue
		default:
		}
		r.watch(func() error { return fmt.Errorf("the backlog of %s goes first", other.object.Path) })
		select {
		case <-ctx.Done():
			return false
		case <-other.consumer.Drained():
		}
	}
	r.behind = nil
	r.watch(nil)
	return true
}

func (r *route) run(ctx context.Context) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: 3 * time.Second}
	for logged := ""; ctx.Err() == nil; {
		if r.consumer != nil {
			r.consumer.Rewind()
		}
		err := r.work(r, ctx)
		if ctx.Err() != nil || errors.Is(err, topiclog.ErrDrained) {
			return
		}
		if r.watch(func() error { return err }); err.Error() != logged {
			logged = err.Error()
			r.tenant.stage.env().Log.Warn("a topic is held up", "topic", r.object.Path, "route", r.name, "error", err)
		}
		wake.After(ctx, pauses.NextBackOff())
	}
}

// watch sets what tells why the route waits. Nil says that all is well.
func (r *route) watch(trouble func() error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trouble = trouble
}

func (r *route) show() *pb.TopicRoute {
	shown := &pb.TopicRoute{Name: aside.Brief(r.name), Error: r.held}
	if r.consumer != nil {
		accepted, acked := r.consumer.Ledger()
		if r.object.Removing { // or steady traffic would keep it for ever
			accepted = max(r.last, acked)
		}
		shown.Queued = accepted - acked
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.trouble != nil {
		if err := r.trouble(); err != nil {
			shown.Error = aside.Brief(err.Error())
		}
	}
	return shown
}
