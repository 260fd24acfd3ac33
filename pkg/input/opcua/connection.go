package opcua

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
	"golang.org/x/sync/errgroup"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/vqt"
)

// connection is what the subscriber, the receiver and the watch on one session share.
type connection struct {
	*session
	spec *kind.OpcUaInput
	feed *input.Feed
	// subscribed is closed when there is a first subscription.
	subscribed chan struct{}

	mu        sync.Mutex
	monitored []*monitored
	// refused has points by handle for the receiver to write.
	refused []vqt.Point
	// interval is the publishing interval, and silence the longest wait for a publish, as the server revised them.
	interval, silence time.Duration
	// synced has the messages that the next request acknowledges.
	synced []*ua.SubscriptionAcknowledgement
}

func (c *connection) enlist(v *variable) *monitored {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := &monitored{variable: v, handle: uint32(len(c.monitored))}
	c.monitored = append(c.monitored, m)
	return m
}

// Connect implements input.Source. A new connection starts from the current values, so the time between two is a gap.
func (s *source) Connect(ctx context.Context, feed *input.Feed) error {
	s.in.noteSilence(feed)
	session, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer session.close()
	c := &connection{session: session, spec: s.spec, feed: feed, subscribed: make(chan struct{})}
	r := &receiver{connection: c, sequences: map[uint32]uint32{}, heard: time.Now()}
	connected := false
	group, live := errgroup.WithContext(ctx)
	group.Go(func() error { return c.watch(live) })
	group.Go(func() error { return r.run(live) })
	group.Go(func() error {
		sub := &subscriber{connection: c, wary: s.wary, byItem: map[string]*monitored{}, most: least(s.spec.MaxItemsPerSubscription, session.limits.perSubscription)}
		if err := sub.scan(live); err != nil {
			return err
		}
		if s.in.noteSilence(feed) {
			feed.Gaps.Close()
		}
		connected, s.in.silentSince = true, time.Time{}
		feed.Connected()
		return repeat(live, s.spec.RescanInterval, sub.scan)
	})
	err = group.Wait()
	if s.wary = s.wary || errors.Is(err, errGarbled); connected && len(c.monitored) > 0 {
		s.in.silentSince = r.heard
	}
	if connected && ctx.Err() == nil {
		feed.Gaps.Close()
		s.in.noteSilence(feed)
		err = fmt.Errorf("lost the server: %w", err)
	}
	return err
}

// noteSilence extends the gap up to now, and reports whether there is one. After an edit the next begins where it ends.
func (in *Input) noteSilence(feed *input.Feed) bool {
	from := in.silentSince
	if !from.IsZero() {
		in.silentSince = time.Now()
		feed.Gaps.Miss(feed.Log, from, in.silentSince, 0, "there was no connection to the server")
	}
	return !from.IsZero()
}

// repeat pauses before each call, for ever if the pause is 0.
func repeat(ctx context.Context, pause time.Duration, work func(context.Context) error) error {
	for {
		var due <-chan time.Time
		if pause > 0 {
			due = time.After(pause)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-due:
		}
		if err := work(ctx); err != nil {
			return err
		}
	}
}

// watch notices a server that has hung or is shutting down, and keeps the session alive while the journal is full.
func (c *connection) watch(ctx context.Context) error {
	pause := max(50*time.Millisecond, min(c.timeout, c.lifetime)/3)
	return repeat(ctx, pause, func(ctx context.Context) error {
		state, err := c.read(ctx, ua.AttributeIDValue, []*ua.NodeID{standard(id.Server_ServerStatus_State)})
		if err == nil && ua.ServerState(valueAs[int32](state[0])) == ua.ServerStateShutdown {
			err = errors.New("it is shutting down")
		}
		return err
	})
}
