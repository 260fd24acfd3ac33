package session

import (
	"context"
	"math"
	"sync"
	"time"

	"penstock/pkg/broker/packet"
)

// tickDelay spaces the looks at timers, and the saves of QoS 1 progress, which a crash thus repeats at most.
const tickDelay = 250 * time.Millisecond

// clock keeps ticks away from quiet sessions, of which there may be tens of thousands.
type clock struct {
	// All sessions are looked at when either of these is replaced, and at the first of their deadlines. Only Tick uses them.
	policy   Policy
	limits   *Limits
	deadline int64

	mu      sync.Mutex // is taken last of all
	stirred []*session
}

// Run keeps the sessions' timers until ctx ends.
func (v *Server) Run(ctx context.Context) {
	for tick := time.Tick(tickDelay); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			v.Tick(ctx)
		}
	}
}

// Tick does what is due: wills, ends of sessions and of logins, resends and saves.
// A first one before any client is served publishes the wills of those that the last stop cut off.
func (v *Server) Tick(ctx context.Context) {
	v.Refresh()
	k, now := &v.clock, v.Topics.Now()
	k.mu.Lock()
	sessions := k.stirred
	k.stirred = nil
	k.mu.Unlock()
	for _, s := range sessions {
		s.stirred.Store(false)
	}
	if policy, limits := v.Policy(), v.limits.Load(); policy != k.policy || limits != k.limits || now.UnixNano() >= k.deadline {
		k.policy, k.limits, k.deadline, sessions = policy, limits, math.MaxInt64, v.all()
	}
	for _, s := range sessions {
		due, deadline := s.tick(now)
		if k.deadline = min(k.deadline, deadline); due {
			v.wind(ctx, s, nil)
		}
	}
}

// stir has the next tick look at the session.
func (s *session) stir() {
	if !s.stirred.Swap(true) {
		k := &s.server.clock
		k.mu.Lock()
		defer k.mu.Unlock()
		k.stirred = append(k.stirred, s)
	}
}

// stirIfBusy stirs a session that has progress to save, or a limit or a retry to time. It needs the session's lock.
func (s *session) stirIfBusy() {
	if c := s.conn; s.dirty || c != nil && (len(s.limits) > 0 || c.timed && len(s.flights.list)+len(s.received) > 0) {
		s.stir()
	}
}

// tick looks at the session's timers. It reports whether its will or its end is due, and when time alone next changes anything.
func (s *session) tick(now time.Time) (due bool, deadline int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if deadline = math.MaxInt64; s.ended {
		return false, deadline
	}
	if c := s.conn; c != nil {
		c.review(now)
		if c.retry(now); !c.rights.Expires.IsZero() {
			deadline = now.UnixNano() + int64(min(c.rights.Expires.Sub(now), time.Hour))
		}
	} else {
		// Saving where the backlog starts spares a search for it after a restart.
		s.catchUp()
		seconds := s.server.boundExpiry(s.state.ExpirySeconds)
		if will := s.state.Will; will != nil {
			seconds = min(seconds, will.DelaySeconds)
		}
		if due = s.willIsDue(now) || s.expired(now); !due && seconds != packet.Forever {
			deadline = s.state.LeftNs + int64(seconds)*int64(time.Second)
		}
	}
	if s.dropIdleLimits(now); s.dirty {
		_, _ = s.commit(nil, nil) // a log that fails ends the server
	}
	s.stirIfBusy()
	return due, deadline
}
