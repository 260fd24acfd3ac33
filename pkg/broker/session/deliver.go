package session

import (
	"maps"
	"math"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	pb "penstock/proto/penstock/broker/v1"
)

const (
	// A round ends once so many bytes wait to be written, or it has looked at so many messages.
	roundSize, roundCount = 64 << 10, 4096
	// Each retained message may cost a read of its own, and purges wait for the round.
	roundRetained = 256
	// A timer waits at least this long for each lane, so that thousands of them share rounds.
	laneTime = time.Microsecond
)

// lane is a session's position in one topic, while that lags behind the rest: it is being replayed, or a limit has held it.
// So a slow topic delays no other. A lane is never ahead of the session's position, and ends when it has caught up.
type lane struct {
	*pb.Lane
	open bool // in this round

	// Each round looks at every lane, so these spare it the look-ups. The topic has a message of at least the ID newest.
	newest uint64
	policy Policy
	rules  Rules
}

func (s *session) lane(topic string, next uint64) *lane {
	if s.lanes[topic] == nil {
		s.lanes[topic] = &lane{Lane: &pb.Lane{Topic: topic, Next: next}}
	}
	return s.lanes[topic]
}

// route is what a session does with one topic's messages.
type route struct {
	topic string
	subs  []*pb.Subscription
	lane  *lane
	rules Rules
	limit *limit
}

// find fills in a route.
func (s *session) find(r *route, topic string) {
	*r = route{topic: topic, subs: s.matching(r.subs[:0], topic), lane: s.lanes[topic]}
	if c := s.conn; c != nil && len(r.subs) > 0 {
		if r.rules = c.policy.Rules(topic); !c.rights.Subscribe.Has(topic) {
			r.subs = r.subs[:0]
		}
		r.limit = s.limit(topic, r.rules)
	}
}

// position gives the first ID of a route's topic that is yet to be looked at.
func (s *session) position(r *route) uint64 {
	if r.lane != nil {
		return r.lane.Next
	}
	return s.at.Next
}

// address gives a packet the QoS, flag and identifiers of the subscriptions that cover a message, and reports whether any does.
// With old, they cover what came before them.
func (s *session) address(r *route, m *topiclog.Message, old bool, p *packet.Publish) (covered bool) {
	old = old || r.lane != nil && r.lane.ReplayFrom <= m.ID && m.ID < r.lane.ReplayEnd
	p.QoS, p.Retain, p.Subscriptions = 0, false, p.Subscriptions[:0]
	for _, sub := range r.subs {
		if m.ID < sub.From && !old || sub.NoLocal && m.Origin == s.id {
			continue
		}
		covered, p.QoS, p.Retain = true, max(p.QoS, byte(sub.Qos)), p.Retain || m.Retain && sub.RetainAsPublished
		if sub.Identifier != 0 {
			p.Subscriptions = append(p.Subscriptions, sub.Identifier)
		}
	}
	if !r.rules.Upgrade {
		p.QoS = min(p.QoS, m.QoS)
	}
	return covered
}

// receives reports whether a round could have anything to do.
func (s *session) receives() bool {
	return len(s.subscriptions)+len(s.flights.list)+len(s.retained) > 0 || s.at.Behind()
}

// round is one turn at filling a connection's outbox. It runs under the session's lock, and while nothing is purged.
type round struct {
	*session
	c      *conn
	log    *topiclog.Log
	now    time.Time
	route  route
	packet packet.Publish
	open   int // lanes
	sent   uint64

	// exact is set once it has a packet of QoS 2, which must wait until the progress is durable.
	exact bool
	// more says that another round could go on at once, and wait, unless 0, when one could at the latest.
	more bool
	wait time.Duration
}

func (r *round) run() error {
	start := len(r.c.out.data)
	err := r.resend()
	if err == nil {
		err = r.sendRetained()
	}
	if err == nil && r.hasRoom() && len(r.retained) == 0 {
		err = r.scan()
	}
	if r.sent > 0 {
		r.server.sent.Add(r.sent)
	}
	if r.exact {
		receipt, failure := r.commit(nil, nil)
		if failure != nil {
			r.c.out.data = r.c.out.data[:start]
			return failure
		}
		r.c.gate(start, receipt)
	}
	return err
}

func (r *round) hasRoom() bool {
	return len(r.c.out.data) < roundSize && r.flights.waiting == 0 && !r.flights.full(r.c.window)
}

func (r *round) follow(topic string) *route {
	if r.route.topic != topic {
		r.find(&r.route, topic)
	}
	return &r.route
}

// resend sends again, in order, what the last connection left unanswered or is overdue.
func (r *round) resend() error {
	fs, c := &r.flights, r.c
	for i := 0; fs.waiting > 0 && fs.out() < c.window && len(c.out.data) < roundSize; i++ {
		f := &fs.list[i]
		if !f.waiting {
			continue
		}
		if !f.has(flightReleased) {
			if sent, err := r.sendAgain(f); err != nil {
				return err
			} else if !sent && !f.has(flightExact) {
				fs.remove(i)
				i, r.dirty = i-1, true
				continue
			} else if !sent {
				f.flags |= flightReleased // the client may hold its id
			}
		}
		if f.has(flightReleased) {
			c.out.data = packet.Ack{Type: v5.PUBREL, ID: f.packet}.Append(c.out.data, c.version)
		}
		fs.setWaiting(f, false)
		f.retry, r.exact = retryAfter(f.retry.every, r.now), r.exact || f.has(flightExact)
	}
	return nil
}

// sendAgain reports false if the message is purged, or the client may no longer have it.
func (r *round) sendAgain(f *flight) (bool, error) {
	m, err := r.log.Get(f.message)
	if m == nil && err == nil && !f.has(flightLost) { // it went while the client might still have answered
		r.lost, r.dirty = r.lost+1, true
		r.log.CountLost()
	}
	if m == nil || !r.c.rights.Subscribe.Has(m.Topic) {
		return false, err
	}
	route, p := r.follow(m.Topic), &r.packet
	r.address(route, m, f.has(flightRetain), p)
	p.QoS, p.Retain, p.Dup, p.ID = 1+f.flags&flightExact, f.has(flightRetain), true, f.packet
	if !r.encode(m) {
		return false, nil
	}
	route.limit.count(f)
	f.retry.every = r.c.retryEvery(route.rules)
	return true, nil
}

func (r *round) sendRetained() error {
	for looked := 0; len(r.retained) > 0 && r.hasRoom(); r.retained, r.dirty = r.retained[1:], true {
		if looked++; looked > roundRetained {
			r.more = true
			break
		}
		m, err := r.log.Get(r.retained[0])
		if err != nil {
			return err
		}
		if m != nil && !hasExpired(m, r.now.UnixNano()) && r.address(r.follow(m.Topic), m, true, &r.packet) {
			r.packet.Retain = true
			r.send(m)
		}
		r.relisted = r.relisted || len(r.retained) == 1
	}
	return nil
}

// openLanes ends the lanes that have caught up, opens those that no limit holds, and gives the least of their positions.
func (r *round) openLanes() (first uint64) {
	first = math.MaxUint64
	for topic, l := range r.lanes {
		if l.policy != r.c.policy {
			l.policy, l.rules = r.c.policy, r.c.policy.Rules(topic)
		}
		if l.Next > l.newest {
			t, _ := r.log.Topic(topic)
			l.newest = t.Newest
		}
		if l.Next > l.newest || l.Next >= max(r.at.Next, l.ReplayEnd) {
			delete(r.lanes, topic)
		} else if l.open = !r.held(r.limit(topic, l.rules), l.rules); l.open {
			r.open, first = r.open+1, min(first, l.Next)
		}
	}
	r.route.topic = ""
	return first
}

func (r *round) held(l *limit, rules Rules) bool {
	held, wait := l.holds(rules, r.now)
	if held && wait > 0 && (r.wait == 0 || wait < r.wait) {
		r.wait = max(wait, time.Duration(len(r.lanes))*laneTime)
	}
	return held
}

// scan reads on from the least position that can move, for the session and all its open lanes together.
func (r *round) scan() error {
	r.catchUp()
	id := r.openLanes()
	if r.at.Behind() {
		id = min(id, r.at.Next)
	} else if r.open == 0 {
		return nil
	}
	// With no lane open, only the session's own stretch of the log is of use.
	useful := func(id uint64) bool { return r.hasRoom() && (r.open > 0 || r.at.Next <= id && id < r.at.End) }
	first := id
	for looked := 0; looked < roundCount && useful(id); looked++ {
		messages, next, err := r.log.Fetch(id)
		if err != nil {
			r.advance(id)
			return err
		} else if next == id {
			break
		}
		sent := r.sent
		for i := range messages {
			m := &messages[i]
			if looked++; !useful(m.ID) {
				next = m.ID
				break
			}
			r.offer(m)
		}
		if id = next; r.sent == sent && useful(id) {
			id = r.skip(id)
		}
	}
	r.advance(id)
	r.more = id > first
	return nil
}

// skip jumps over other topics' messages. Below the session's position only the lanes have any to get.
func (r *round) skip(id uint64) uint64 {
	if id < r.at.Next {
		return min(r.at.Next, r.log.Skip(id, maps.Keys(r.lanes)))
	}
	return r.log.Skip(id, maps.Keys(r.subscriptions))
}

func (r *round) advance(id uint64) {
	for _, l := range r.lanes {
		if l.open {
			l.Next = max(l.Next, id)
		}
	}
	r.at.Next, r.dirty = max(r.at.Next, id), true
}

// offer sends a message if it is the session's to get now.
func (r *round) offer(m *topiclog.Message) {
	route := r.follow(m.Topic)
	switch {
	case route.lane != nil && !route.lane.open, m.ID < r.position(route):
	case !r.address(route, m, false, &r.packet), r.log.Purged(m), m.Expires != 0 && hasExpired(m, r.now.UnixNano()):
	case r.held(route.limit, route.rules):
		if route.lane != nil {
			r.open--
		}
		route.lane = r.lane(m.Topic, m.ID)
		route.lane.Next, route.lane.open = m.ID, false
	default:
		r.send(m)
	}
}

// send sends a message for the first time, as it is addressed.
func (r *round) send(m *topiclog.Message) {
	p, route := &r.packet, &r.route
	if p.Dup, p.ID = false, r.flights.nextID(); !r.encode(m) {
		return
	}
	if route.limit.spend(r.now); p.QoS == 0 {
		return
	}
	f := flight{message: m.ID, packet: p.ID, flags: (p.QoS - 1) * flightExact}
	if p.Retain {
		f.flags |= flightRetain
	}
	if every := r.c.retryEvery(route.rules); every > 0 {
		f.retry = retryAfter(every, r.now)
	}
	route.limit.count(&f)
	r.flights.add(f)
	r.exact = r.exact || p.QoS == 2
}

// encode adds the packet to the outbox, unless it is too large for the client, in which case MQTT has it left out.
func (r *round) encode(m *topiclog.Message) bool {
	p, c := &r.packet, r.c
	if p.Topic, p.Payload, p.Properties, p.Expires = m.Topic, m.Output(), m.Properties, m.Expires != 0; p.Expires {
		p.Expiry = uint32(max(0, m.Expires-r.now.UnixNano()+int64(time.Second-1)) / int64(time.Second))
	}
	if size := p.Size(c.version); size > c.maxPacket {
		r.server.report("%s takes packets of up to %d bytes, so it missed one of %d on %.64q", c, c.maxPacket, size, m.Topic)
		return false
	}
	c.out.data = p.Append(c.out.data, c.version)
	r.sent++
	return true
}
