package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"penstock/pkg/broker/filter"
	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	pb "penstock/proto/penstock/broker/v1"
)

// session is what the broker knows of one client id.
type session struct {
	server *Server
	id     string
	watch  *topiclog.Watch
	// listener repeats conn, for those who have no lock.
	listener atomic.Pointer[conn]
	stirred  atomic.Bool // whether the next tick looks at it

	mu     sync.Mutex
	conn   *conn // changed under Server.mu too
	state  *pb.Session
	stored bool // whether the log may have a record of it
	ended  bool

	subscriptions map[string]*pb.Subscription
	index         filter.Index[*pb.Subscription]
	weight        int // of the subscriptions

	// Its progress, which has changed since it was saved if dirty is set.
	dirty    bool
	at       topiclog.Position
	lanes    map[string]*lane
	retained []uint64
	relisted bool // whether retained has grown or run out since it was saved
	flights  flights
	received map[uint16]retry // the client's QoS 2 messages that it has yet to release
	lost     uint64

	limits map[string]*limit
}

func (v *Server) newSession(id string, state *pb.Session) *session {
	s := &session{
		server: v, id: id, state: state, subscriptions: map[string]*pb.Subscription{}, at: topiclog.Position{Next: v.Topics.End()},
		lanes: map[string]*lane{}, received: map[uint16]retry{}, limits: map[string]*limit{},
	}
	s.watch = topiclog.NewWatch(s.wake, s.missed)
	v.sessions[id] = s
	return s
}

// wake has its connection, if any, look for something to write.
func (s *session) wake() {
	if c := s.listener.Load(); c != nil {
		c.wake()
	} else {
		s.stir()
	}
}

// setConn needs both locks.
func (s *session) setConn(c *conn) {
	s.conn = c
	s.listener.Store(c)
	s.stir()
}

// durable reports whether the session outlasts its connection.
func (s *session) durable() bool { return s.state.ExpirySeconds > 0 }

// awayFor reports whether the client has been gone for some seconds.
func (s *session) awayFor(seconds uint32, now time.Time) bool {
	return s.state.LeftNs != 0 && seconds != packet.Forever && (seconds == 0 || now.UnixNano()-s.state.LeftNs >= int64(seconds)*int64(time.Second))
}

func (s *session) expired(now time.Time) bool {
	return s.awayFor(s.server.boundExpiry(s.state.ExpirySeconds), now)
}

func (s *session) willIsDue(now time.Time) bool {
	return s.state.Will != nil && (s.awayFor(s.state.Will.DelaySeconds, now) || s.expired(now))
}

func (v *Server) boundExpiry(seconds uint32) uint32 {
	most := v.limits.Load().MaxExpiry
	if most == 0 {
		return seconds
	}
	return uint32(min(int64(seconds), max(1, int64(most/time.Second))))
}

func (s *session) catchUp() {
	next := s.at.Next
	s.server.Topics.CatchUp(s.watch, &s.at)
	s.dirty = s.dirty || s.at.Next != next
}

// wind publishes a session's will and ends it, as far as these are due. The connection that is leaving, if any, then lets go of it.
func (v *Server) wind(ctx context.Context, s *session, leaving *conn) {
	now := v.Topics.Now()
	// A broker that is stopping leaves the wills to its next start, when there are subscribers again.
	_, dismissed := errors.AsType[*packet.Fault](context.Cause(ctx))
	stopping := ctx.Err() != nil && !dismissed
	var will *pb.Will
	s.mu.Lock()
	if s.conn == leaving && s.willIsDue(now) && !stopping {
		will, s.state.Will = s.state.Will, nil
	}
	s.mu.Unlock()
	v.publishWill(ctx, s.id, will)

	v.mu.Lock()
	defer v.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != leaving || s.ended {
		return
	}
	if s.setConn(nil); s.expired(now) && s.state.Will == nil {
		s.end()
	} else {
		_, _ = s.commit(nil, s.stateChange()) // a log that fails ends the server
	}
}

func (v *Server) publishWill(ctx context.Context, id string, will *pb.Will) {
	if will == nil {
		return
	}
	m := topiclog.Message{Topic: will.Topic, Payload: will.Payload, QoS: byte(will.Qos), Retain: will.Retain, Properties: will.Properties, Origin: id}
	if will.ExpirySeconds != nil {
		m.Expires = v.expiresIn(*will.ExpirySeconds)
	}
	if err := v.Topics.PublishWill(context.WithoutCancel(ctx), m); err != nil {
		v.report("the will of client %.64q is lost: %v", id, err)
	}
}

func (v *Server) expiresIn(seconds uint32) int64 {
	return v.Topics.Now().Add(time.Duration(seconds) * time.Second).UnixNano()
}

// end forgets the session. It needs both locks.
func (s *session) end() {
	s.erase()
	for name := range s.subscriptions {
		s.server.Topics.Unwatch(s.watch, name)
	}
	s.ended = true
	delete(s.server.sessions, s.id)
}

// missed counts the messages about to be purged that the session had yet to get.
func (s *session) missed(messages []*topiclog.Message, lost func(*topiclog.Message)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	if s.ended || len(s.lanes) == 0 && len(s.flights.list) == 0 && (!s.at.Behind() || len(messages) > 0 && s.at.Next > messages[len(messages)-1].ID) {
		return
	}
	unconfirmed := s.flights.unconfirmed()
	before, now := s.lost, s.server.Topics.Now().UnixNano()
	var r route
	for _, m := range messages {
		if r.topic != m.Topic {
			s.find(&r, m.Topic)
		}
		if f := unconfirmed[m.ID]; f != nil {
			f.flags |= flightLost
		} else if m.ID < s.position(&r) || hasExpired(m, now) || !s.address(&r, m, false, &packet.Publish{}) {
			continue
		}
		s.lost++
		lost(m)
	}
	if s.lost > before {
		_, _ = s.commit(nil, nil) // a log that fails ends the server
		if s.server.logging.Allow() {
			s.server.Log.Warn("messages were purged before a subscriber had them", "client", s.id, "count", s.lost-before,
				"first_id", messages[0].ID, "last_id", messages[len(messages)-1].ID)
		}
	}
}

func hasExpired(m *topiclog.Message, now int64) bool { return m.Expires != 0 && now > m.Expires }
