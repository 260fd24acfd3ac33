package session_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/brokertest"
	"penstock/pkg/broker/session"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/journal/crashfs"
)

// policy lets anyone in under the name that it gives, until the time in its password if any. It has rules by a topic's first level.
type policy struct{}

func (policy) Admit(login session.Login, now time.Time) (*session.Rights, error) {
	if expires, err := time.Parse(time.RFC3339, login.Password); err == nil {
		if !now.Before(expires) {
			return nil, errors.New("expired")
		}
		return &session.Rights{Expires: expires}, nil
	}
	topics := session.Topics{All: login.Name != "guest", Filters: []string{"lobby/#"}}
	return &session.Rights{User: login.Name, Publish: topics, Subscribe: topics}, nil
}

func (policy) Active(string, time.Time) bool { return true }

func (policy) Rules(topic string) session.Rules {
	level, _, _ := strings.Cut(topic, "/")
	return map[string]session.Rules{
		"last2": {Replay: 2}, "all": {Replay: 1 << 62}, "narrow": {MaxInflight: 2}, "slow": {Rate: 10},
		"retry": {Retry: 5 * time.Second}, "up": {Upgrade: true}, "held": {Replay: 3, MaxInflight: 1}, "ordeal": {MaxInflight: 7, Replay: 1},
	}[level]
}

// rig is a server on a disk in memory, under a clock that moves only when all wait. It keeps messages for ten minutes.
type rig struct {
	t       *testing.T
	disk    *crashfs.Disk
	maxSize int64

	mu      sync.Mutex
	ctx     context.Context
	server  *session.Server // nil while it is down
	clients sync.WaitGroup
	stop    func()
}

func with(t *testing.T, test func(*rig)) { withDisk(t, crashfs.New(1), 1<<30, test) }

func withDisk(t *testing.T, disk *crashfs.Disk, maxSize int64, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, disk: disk, maxSize: maxSize}
		r.start()
		defer func() { r.stop() }()
		test(r)
	})
}

// inBoth runs a test for MQTT 3.1.1 and 5.0.
func inBoth(t *testing.T, test func(r *rig, version byte)) {
	for _, version := range []byte{4, 5} {
		t.Run(fmt.Sprint("level ", version), func(t *testing.T) { with(t, func(r *rig) { test(r, version) }) })
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) equal(got, want any) {
	r.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.t.Fatalf("got %.500v, want %.500v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) start() {
	quiet := slog.New(slog.DiscardHandler)
	log, err := topiclog.Open(topiclog.Options{FS: r.disk.Mount(), Limits: topiclog.Limits{MaxSize: r.maxSize}, Log: quiet, Retention: func(topic string) topiclog.Retention {
		return topiclog.Retention{Keep: 10 * time.Minute, Volatile: topic == "ram"}
	}})
	r.must(err)
	server, err := session.NewServer(session.Options{Topics: log, Policy: func() session.Policy { return policy{} }, Limits: session.Limits{MaxPacket: 100_000, MaxSessions: 20}, MaxState: 200_000, Log: quiet})
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	storing, stopStoring := context.WithCancel(context.Background())
	stored := make(chan error)
	go func() { stored <- log.Run(storing) }()
	server.Tick(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clients.Go(func() { server.Run(ctx) })
	r.ctx, r.server, r.stop = ctx, server, func() {
		r.mu.Lock()
		r.server = nil
		r.mu.Unlock()
		cancel()
		r.clients.Wait()
		stopStoring()
		_ = errors.Join(<-stored, log.Close()) // which fail after a power cut
	}
}

// cut is a power cut that keeps nothing unsynced.
func (r *rig) cut() {
	synctest.Wait()
	r.disk.DropUnsynced()
	r.stop()
	r.start()
}

// holdSyncs has each sync wait for a value from the channel.
func (r *rig) holdSyncs() chan<- struct{} {
	synced := make(chan struct{})
	r.disk.Intercept(func(c crashfs.Call) crashfs.Fault {
		if c.Op == crashfs.OpSync {
			<-synced
		}
		return crashfs.None
	})
	return synced
}

func (r *rig) dial() (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ctx, server := r.ctx, r.server
	if server == nil {
		return nil, net.ErrClosed
	}
	near, far := net.Pipe()
	r.clients.Go(func() { server.Serve(ctx, far, true) })
	return near, nil
}

type client struct {
	*brokertest.Client
	r   *rig
	ack *v5.Connack
}

func (r *rig) connect(hello v5.Connect) *client {
	r.t.Helper()
	conn, _ := r.dial()
	c, ack, err := brokertest.Connect(conn, hello)
	r.must(err)
	return &client{c, r, ack}
}

func (r *rig) passing(id string, version byte) *client {
	return r.connect(v5.Connect{ClientID: id, ProtocolVersion: version, CleanStart: true})
}

func (c *client) send(packets ...v5.Packet) {
	c.r.t.Helper()
	for _, p := range packets {
		c.r.must(c.Send(p))
	}
	synctest.Wait()
}

func (c *client) subscribe(filter string, qos byte) *client {
	c.r.t.Helper()
	codes, err := c.Subscribe(v5.SubOptions{Topic: filter, QoS: qos})
	c.r.equal([]any{codes, err}, []any{[]byte{qos}, nil})
	return c
}

func (c *client) drop() {
	synctest.Wait()
	c.Close()
	synctest.Wait()
}

// publish sends messages at QoS 1 from a client of their own. A payload that starts with ! is retained, without it.
func (r *rig) publish(topic string, payloads ...string) {
	r.t.Helper()
	c := r.passing("", 5)
	defer c.drop()
	for _, payload := range payloads {
		payload, retain := strings.CutPrefix(payload, "!")
		c.send(&v5.Publish{Topic: topic, Payload: []byte(payload), QoS: 1, PacketID: 1, Retain: retain})
		c.got("puback#1")
	}
}

// news describes what has arrived by now.
func (c *client) news() string {
	synctest.Wait()
	var news []string
	for {
		select {
		case p := <-c.In:
			if news = append(news, describe(p)); p != nil {
				continue
			}
		default:
		}
		return strings.Join(news, " ")
	}
}

func (c *client) got(want string) {
	c.r.t.Helper()
	c.r.equal(c.news(), want)
}

// describe writes a message as topic=payload, then #id at QoS 1 or ##id at 2, ! if retained and + if repeated.
func describe(p v5.Packet) string {
	answer := func(name string, id uint16, code byte) string {
		return strings.TrimSuffix(fmt.Sprintf("%s#%d:%x", name, id, code), ":0")
	}
	switch p := p.(type) {
	case nil:
		return "closed"
	case *v5.Publish:
		text := fmt.Sprintf("%s=%s", p.Topic, p.Payload)
		if p.QoS > 0 {
			text += fmt.Sprint(strings.Repeat("#", int(p.QoS)), p.PacketID)
		}
		return text + map[bool]string{true: "!"}[p.Retain] + map[bool]string{true: "+"}[p.Duplicate]
	case *v5.Puback:
		return answer("puback", p.PacketID, p.ReasonCode)
	case *v5.Pubrec:
		return answer("pubrec", p.PacketID, p.ReasonCode)
	case *v5.Pubrel:
		return answer("pubrel", p.PacketID, p.ReasonCode)
	case *v5.Pubcomp:
		return answer("pubcomp", p.PacketID, 0)
	case *v5.Disconnect:
		return fmt.Sprintf("disconnect:%x", p.ReasonCode)
	}
	return strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", p), "*packets."))
}

// cutOff is what a client sees of that.
func cutOff(version, code byte) string {
	if version == 4 {
		return "closed"
	}
	return fmt.Sprintf("disconnect:%x closed", code)
}
