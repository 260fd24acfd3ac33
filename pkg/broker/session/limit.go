package session

import (
	"maps"
	"time"

	"golang.org/x/time/rate"
)

// limit holds one subscriber to a topic's rules.
type limit struct {
	inflight int
	pace     *rate.Limiter // nil if there is no rate
}

// limit gives nil for a topic that has none.
func (s *session) limit(topic string, rules Rules) *limit {
	if rules.MaxInflight == 0 && rules.Rate == 0 {
		return nil
	}
	l := s.limits[topic]
	if l == nil {
		l = &limit{}
		s.limits[topic] = l
	}
	if rules.Rate == 0 {
		l.pace = nil
	} else if l.pace == nil || l.pace.Limit() != rate.Limit(rules.Rate) {
		// A burst of 10 ms makes up for timers that are late.
		l.pace = rate.NewLimiter(rate.Limit(rules.Rate), 1+rules.Rate/100)
	}
	return l
}

// holds reports whether the next message must wait, and for how long if time alone will do.
func (l *limit) holds(rules Rules, now time.Time) (held bool, wait time.Duration) {
	switch {
	case l == nil:
		return false, 0
	case rules.MaxInflight > 0 && l.inflight >= rules.MaxInflight:
		return true, 0
	case l.pace == nil:
		return false, 0
	}
	missing := 1 - l.pace.TokensAt(now)
	return missing > 0, 1 + time.Duration(missing/float64(rules.Rate)*float64(time.Second))
}

func (l *limit) spend(now time.Time) {
	if l != nil && l.pace != nil {
		l.pace.AllowN(now, 1)
	}
}

// count has the limit count a flight, unless one does.
func (l *limit) count(f *flight) {
	if l != nil && f.limit == nil {
		f.limit = l
		l.inflight++
	}
}

func (s *session) dropIdleLimits(now time.Time) {
	maps.DeleteFunc(s.limits, func(_ string, l *limit) bool {
		return l.inflight == 0 && (l.pace == nil || l.pace.TokensAt(now) >= float64(l.pace.Burst()))
	})
}
