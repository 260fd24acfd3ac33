package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	v5 "github.com/eclipse/paho.golang/packets"
	"google.golang.org/protobuf/proto"

	"penstock/pkg/broker/packet"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/journal"
	pb "penstock/proto/penstock/broker/v1"
)

const (
	// connectTime is for the TLS handshake and the CONNECT, which may have connectSize.
	connectTime = 10 * time.Second
	connectSize = 256 << 10
	// farewellTime is for the last packets of a connection that has ended.
	farewellTime = time.Second
	// maxWindow bounds the messages that a subscriber may have unacknowledged, whatever it asks for.
	maxWindow = 1024
	// smallWill is the size of a will that is taken even when the sessions are crowded, so that devices can come back.
	smallWill = 1 << 10
	// protocolSize is the largest packet that MQTT can frame.
	protocolSize = 1<<28 + 4
)

// Ends of a connection that are no fault.
var (
	errLost = errors.New("the connection was lost")
	errLeft = errors.New("the client has left")
)

// conn is one network connection. One goroutine reads it. Another writes, and lasts only while there is something to write.
type conn struct {
	net.Conn
	server   *Server
	ctx      context.Context
	end      context.CancelCauseFunc
	finished chan struct{} // closed once it has let go of its session
	reader   *packet.Reader

	// These are fixed by its CONNECT.
	id                string
	version           packet.Version
	login             Login
	keepAlive         time.Duration
	window, maxPacket int
	session           *session

	// These are under the session's lock.
	policy Policy
	rights *Rights
	out    outbox
	timed  bool // whether any packet has a retry
	// advanced is when the client last answered in order. While it does, it is slow rather than deaf, and repeats would bury it.
	advanced time.Time

	in     inbox
	writer writer
}

func (c *conn) String() string {
	if c.id == "" {
		return fmt.Sprintf("the client at %s", c.RemoteAddr())
	}
	return fmt.Sprintf("client %.64q at %s", c.id, c.RemoteAddr())
}

// Serve speaks MQTT on a connection until that or ctx ends, and closes it. Private says that a password is safe on it.
// The end of ctx is the server's stop, unless its cause is a packet.Fault.
func (v *Server) Serve(ctx context.Context, network net.Conn, private bool) {
	defer network.Close()
	c := &conn{
		Conn: network, server: v, finished: make(chan struct{}), reader: packet.NewReader(network, min(v.limits.Load().MaxPacket, connectSize)),
		login: Login{Private: private}, window: maxWindow, maxPacket: protocolSize,
	}
	defer close(c.finished)
	c.writer.calls.Store(1)                        // so that none starts before the greeting is over
	_ = c.SetDeadline(time.Now().Add(connectTime)) // a failure shows in the read
	c.ctx, c.end = context.WithCancelCause(ctx)
	defer c.end(errLost)
	if err := c.greet(); err != nil {
		if fault := faultOf(err); fault != nil && ctx.Err() == nil {
			v.refused.Add(1)
			v.report("%s was refused: %v", c, fault)
			_, _ = c.Write(fault.AppendRefusal(nil, c.version, c.maxPacket)) // it may be gone
		}
		return
	}
	_ = c.SetDeadline(time.Time{})
	parted := make(chan struct{})
	context.AfterFunc(c.ctx, func() {
		defer close(parted)
		_ = c.SetWriteDeadline(time.Now().Add(farewellTime))
		c.farewell()
		_ = c.SetReadDeadline(time.Now())
	})
	go c.write()
	c.end(c.read())
	<-parted
	if fault := faultOf(context.Cause(c.ctx)); fault != nil && fault.Code != packet.ShuttingDown {
		v.report("%s was cut off: %v", c, fault)
	}
	c.leave(ctx)
}

// faultOf gives what to tell a client of an error, or nil.
func faultOf(err error) *packet.Fault {
	if fault, ok := errors.AsType[*packet.Fault](err); ok {
		return fault
	}
	switch {
	case errors.Is(err, errLost), errors.Is(err, errLeft):
		return nil
	case errors.Is(err, context.Canceled), errors.Is(err, topiclog.ErrClosed):
		return &packet.Fault{Code: packet.ShuttingDown, Reason: topiclog.ErrClosed.Error()}
	case errors.Is(err, journal.ErrFull), errors.Is(err, topiclog.ErrTooManyTopics):
		return &packet.Fault{Code: packet.QuotaExceeded, Reason: err.Error()}
	}
	return &packet.Fault{Code: packet.Unspecified, Reason: err.Error()}
}

func (c *conn) firstFrame() (packet.Frame, error) {
	defer context.AfterFunc(c.ctx, func() { _ = c.SetReadDeadline(time.Now()) })()
	for {
		if f, whole, err := c.reader.Next(); whole || err != nil {
			return f, err
		}
		switch err := c.reader.Fill(); {
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET): // as after a load balancer's probe
			return packet.Frame{}, errLost
		case err != nil:
			return packet.Frame{}, fmt.Errorf("it sent no CONNECT: %w", err)
		}
	}
}

// greet reads the CONNECT, and gives the client its session.
func (c *conn) greet() error {
	f, err := c.firstFrame()
	if err != nil {
		return err
	}
	var hello *v5.Connect
	if hello, c.version, err = packet.DecodeConnect(f); err != nil {
		return err
	}
	v, asked := c.server, hello.Properties
	c.id, c.login.Name, c.login.Password = hello.ClientID, hello.Username, string(hello.Password)
	c.keepAlive, c.reader.Limit = time.Duration(hello.KeepAlive)*time.Second, v.limits.Load().MaxPacket
	c.window = min(c.window, int(*cmp.Or(asked.ReceiveMaximum, new(uint16(maxWindow)))))
	c.maxPacket = int(min(protocolSize, *cmp.Or(asked.MaximumPacketSize, new(uint32(protocolSize)))))

	v.Refresh()
	c.policy = v.Policy()
	if c.rights, err = c.policy.Admit(c.login, v.Topics.Now()); err != nil {
		return err
	}
	state := &pb.Session{User: c.rights.User}
	if state.Will, err = c.willOf(hello); err != nil {
		return err
	}
	told := &v5.Properties{MaximumPacketSize: new(uint32(c.reader.Limit)), TopicAliasMaximum: new(uint16(0)), SharedSubAvailable: new(byte(0))}
	if expiry := asked.SessionExpiryInterval; expiry != nil {
		if state.ExpirySeconds = v.boundExpiry(*expiry); state.ExpirySeconds != *expiry {
			told.SessionExpiryInterval = new(state.ExpirySeconds)
		}
	}
	if c.id == "" {
		c.id = "penstock-" + rand.Text()
		told.AssignedClientID = c.id
	}
	for {
		wait, err := c.attach(state, hello.CleanStart, told)
		if wait == nil {
			return err
		}
		wait()
	}
}

func (c *conn) willOf(hello *v5.Connect) (*pb.Will, error) {
	if !hello.WillFlag {
		return nil, nil
	} else if !c.rights.Publish.Has(hello.WillTopic) {
		return nil, packet.Faultf(packet.NotAuthorized, "it may not publish its will to %.64q", hello.WillTopic)
	}
	p := hello.WillProperties
	properties, err := packet.PassedOn(p)
	return &pb.Will{
		Topic: hello.WillTopic, Payload: hello.WillMessage, Qos: uint32(hello.WillQOS), Retain: hello.WillRetain,
		Properties: properties, DelaySeconds: *cmp.Or(p.WillDelayInterval, new(uint32)), ExpirySeconds: p.MessageExpiry,
	}, err
}

// attach gives the connection its session and queues the CONNACK, or gives what must be done first.
func (c *conn) attach(state *pb.Session, clean bool, told *v5.Properties) (wait func(), err error) {
	v := c.server
	v.mu.Lock()
	defer v.mu.Unlock()
	if s := v.sessions[c.id]; s != nil {
		if wait, err := c.displace(s, clean); wait != nil || err != nil {
			return wait, err
		}
	}
	s, present := v.sessions[c.id]
	adds := !present && state.ExpirySeconds > 0 || state.Will != nil && len(c.id)+proto.Size(state.Will) > smallWill
	switch most := v.limits.Load().MaxSessions; {
	case !present && len(v.sessions) >= most:
		return nil, packet.Faultf(packet.QuotaExceeded, "the broker has all the sessions that it may (max_sessions is %d)", most)
	case adds && v.crowded():
		return nil, packet.Faultf(packet.QuotaExceeded, "the broker's sessions take all the %s that they may: max_session_expiry ends abandoned ones", humanize.IBytes(uint64(v.MaxState)))
	case !present:
		s = v.newSession(c.id, state)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setConn(c)
	if s.state, c.session = state, s; !s.durable() {
		s.erase()
	}
	c.out.data = packet.AppendConnack(nil, c.version, present, told)
	// Even with nothing to save it waits for the writes so far, which may have erased a session.
	receipt, err := s.commit(nil, s.stateChange())
	if receipt == nil && err == nil {
		receipt, err = v.Topics.Append(topiclog.Write{})
	}
	if c.gate(0, receipt); err != nil {
		s.setConn(nil)
		return nil, packet.Faultf(packet.Unavailable, "%v", err)
	}
	return nil, nil
}

// displace readies the session of the same client id to be taken up, or ends it. It needs Server.mu.
func (c *conn) displace(s *session, clean bool) (wait func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := c.server.Topics.Now()
	// Or any user could read or discard another's backlog.
	if owner := s.state.User; owner != "" && owner != c.rights.User && !c.rights.Admin && c.policy.Active(owner, now) {
		return nil, packet.Faultf(packet.NotAuthorized, "its client id has a session of another user")
	}
	if other := s.conn; other != nil {
		other.end(packet.Faultf(packet.TakenOver, "another connection, from %s, has the same client id", c.RemoteAddr()))
		return func() { <-other.finished }, nil
	}
	over := clean || s.expired(now)
	if will := s.state.Will; will != nil && (over || s.willIsDue(now)) {
		s.state.Will = nil
		return func() { c.server.publishWill(c.ctx, s.id, will) }, nil
	}
	if over {
		s.end()
	}
	return nil, nil
}

// leave lets go of the session.
func (c *conn) leave(ctx context.Context) {
	s := c.session
	s.mu.Lock()
	s.state.LeftNs = c.server.Topics.Now().UnixNano()
	s.flights.recall()
	s.mu.Unlock()
	c.server.wind(ctx, s, c)
}

// review holds the connection to the present policy, and reports whether it may go on. It needs the session's lock.
func (c *conn) review(now time.Time) bool {
	if policy := c.server.Policy(); policy != c.policy || !c.rights.Expires.IsZero() && !now.Before(c.rights.Expires) {
		rights, err := policy.Admit(c.login, now)
		if err != nil {
			c.end(packet.Faultf(packet.NotAuthorized, "%v", err))
			return false
		}
		c.policy, c.rights = policy, rights
		if will := c.session.state.Will; will != nil && !rights.Publish.Has(will.Topic) {
			c.session.state.Will = nil
		}
		if len(c.session.lanes) > 0 { // a limit may have gone
			c.wake()
		}
	}
	return true
}

// retryEvery gives how long to wait for an answer before a packet is sent again, or 0. MQTT 5 forbids it. It needs the session's lock.
func (c *conn) retryEvery(rules Rules) time.Duration {
	if c.version == packet.V5 || rules.Retry == 0 {
		return 0
	}
	c.timed = true
	return rules.Retry
}

// retry has the overdue packets sent again. It needs the session's lock.
func (c *conn) retry(now time.Time) {
	s := c.session
	if !c.timed {
		return
	}
	for i := range s.flights.list {
		if f := &s.flights.list[i]; f.retry.due(now) && now.Sub(c.advanced) >= f.retry.every {
			s.flights.setWaiting(f, true)
			c.wake()
		}
	}
	for id, r := range s.received {
		if r.due(now) && len(c.out.data) < roundSize {
			c.out.data, s.received[id] = packet.Ack{Type: v5.PUBREC, ID: id}.Append(c.out.data, c.version), retryAfter(r.every, now)
			c.wake()
		}
	}
}

// fill waits for the client's next bytes.
func (c *conn) fill() error {
	if c.keepAlive > 0 {
		_ = c.SetReadDeadline(time.Now().Add(c.keepAlive * 3 / 2)) // a failure shows in the read
	}
	// Only now, or that deadline could replace the one that is meant to end the read.
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	switch err := c.reader.Fill(); {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		return packet.Faultf(packet.KeepAliveTimeout, "it was silent for longer than its keep-alive of %s allows", c.keepAlive)
	case errors.Is(err, io.EOF): // it may still be reading
		return errLeft
	case err != nil:
		return errors.Join(errLost, err)
	}
	return nil
}
