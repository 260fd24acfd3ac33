// Package session is the MQTT protocol of a broker: connections, and the sessions that outlast them.
//
// A session is some subscriptions and a position in a topiclog.Log. Nothing is queued for it.
// Whatever a packet promises is in the log before that packet is sent.
package session

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"penstock/pkg/broker/filter"
	"penstock/pkg/broker/topiclog"
)

// Limits bound a server's clients.
type Limits struct {
	// A connection keeps the MaxPacket that it was told.
	MaxPacket, MaxSessions int
	// MaxExpiry, unless 0, bounds how long a session outlasts its connection.
	MaxExpiry time.Duration
}

// Options configure a server.
type Options struct {
	Topics *topiclog.Log
	// Policy gives the present one, at once.
	Policy func() Policy
	// Refresh, unless nil, is called with no lock held before a client's packets are looked at. It may replace the policy.
	Refresh func()
	// Limits hold until SetLimits.
	Limits Limits
	// MaxState bounds the bytes that all sessions have in the log.
	MaxState int
	Log      *slog.Logger
}

// Server holds the sessions. Locks are taken in the order: the log's Steady, Server.mu, session.mu.
type Server struct {
	Options
	limits        atomic.Pointer[Limits]
	buffers       sync.Pool
	sent, refused atomic.Uint64
	logging       *rate.Limiter
	trouble       atomic.Pointer[Trouble]

	clock clock

	mu       sync.Mutex
	sessions map[string]*session
}

// Trouble is something that went wrong with a client.
type Trouble struct {
	Text string
	Time time.Time
}

// NewServer takes up the sessions in a log, which need not run yet.
func NewServer(o Options) (*Server, error) {
	if o.Refresh == nil {
		o.Refresh = func() {}
	}
	v := &Server{Options: o, sessions: map[string]*session{}, logging: rate.NewLimiter(1, 20)}
	v.SetLimits(o.Limits)
	v.buffers.New = func() any { return new([]byte) }
	if err := v.load(); err != nil {
		return nil, fmt.Errorf("reading the sessions: %w", err)
	}
	return v, nil
}

// SetLimits replaces them, and cuts off no client.
func (v *Server) SetLimits(limits Limits) { v.limits.Store(&limits) }

func (v *Server) all() []*session {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Collect(maps.Values(v.sessions))
}

// report keeps a client's trouble for the status, and logs it unless there is a flood.
func (v *Server) report(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if v.trouble.Store(&Trouble{text, v.Topics.Now()}); v.logging.Allow() {
		v.Log.Warn(text)
	}
}

// Figures describe a server.
type Figures struct {
	Clients, Sessions, Subscriptions uint64
	// Sent counts messages, and Refused connections.
	Sent, Refused uint64
	// Lost has, by client id, the messages that were purged before it had them.
	Lost map[string]uint64
	// Trouble is the latest, or nil.
	Trouble *Trouble
}

// Figures gives the present ones.
func (v *Server) Figures() Figures {
	f := Figures{Sent: v.sent.Load(), Refused: v.refused.Load(), Lost: map[string]uint64{}, Trouble: v.trouble.Load()}
	for _, s := range v.all() {
		s.mu.Lock()
		if f.Sessions, f.Subscriptions = f.Sessions+1, f.Subscriptions+uint64(len(s.subscriptions)); s.conn != nil {
			f.Clients++
		}
		if s.lost > 0 {
			f.Lost[s.id] = s.lost
		}
		s.mu.Unlock()
	}
	return f
}

// Subscribers lists, for each topic, the ids of the clients whose subscriptions cover it, those that are away too.
func (v *Server) Subscribers(topics []string) [][]string {
	var index filter.Index[[]string]
	for _, s := range v.all() {
		s.mu.Lock()
		for name := range s.subscriptions {
			ids, _ := index.Get(name)
			index.Put(name, append(ids, s.id))
		}
		s.mu.Unlock()
	}
	lists := make([][]string, len(topics))
	for i, topic := range topics {
		index.Match(topic, func(ids []string) { lists[i] = append(lists[i], ids...) })
		slices.Sort(lists[i])
		lists[i] = slices.Compact(lists[i])
	}
	return lists
}
