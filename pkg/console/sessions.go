package console

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// idleLimit ends a session that no page has used.
	idleLimit = 12 * time.Hour
	// sessionsPerUser bounds their memory. One more ends the one that was idle longest.
	sessionsPerUser = 32
)

// session keeps a token on the node, so that a browser holds only an id that logging out makes worthless.
type session struct {
	id, user, token string
	used            time.Time
	// lasting ends with the session, and so do its open calls.
	lasting context.Context
	end     context.CancelFunc
}

type sessions struct {
	now func() time.Time

	mu   sync.Mutex
	byID map[string]*session
}

func newSessions(now func() time.Time) *sessions {
	return &sessions{now: now, byID: map[string]*session{}}
}

// cookie is named after the address, since browsers share cookies among the ports of a host.
func cookie(r *http.Request, id string) *http.Cookie {
	return &http.Cookie{
		Name: fmt.Sprintf("penstock-%08x", crc32.ChecksumIEEE([]byte(r.Host))), Value: id,
		Path: Prefix, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode,
	}
}

func (s *sessions) open(user, token string) (id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var own []*session
	for _, other := range s.byID {
		if s.isIdle(other) {
			s.drop(other)
		} else if other.user == user {
			own = append(own, other)
		}
	}
	if len(own) >= sessionsPerUser {
		s.drop(slices.MinFunc(own, func(a, b *session) int { return a.used.Compare(b.used) }))
	}
	opened := &session{id: rand.Text(), user: user, token: token, used: s.now()}
	opened.lasting, opened.end = context.WithCancel(context.Background())
	s.byID[opened.id] = opened
	return opened.id
}

// of finds a request's session, and counts it as used.
func (s *sessions) of(r *http.Request) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sent, err := r.Cookie(cookie(r, "").Name); err == nil {
		if found := s.byID[sent.Value]; found != nil && !s.isIdle(found) {
			found.used = s.now()
			return found, nil
		}
	}
	return nil, status.Error(codes.Unauthenticated, "the session has ended")
}

// close ends a request's session, if it has one.
func (s *sessions) close(r *http.Request) {
	if found, err := s.of(r); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop(found)
	}
}

func (s *sessions) isIdle(of *session) bool { return s.now().Sub(of.used) > idleLimit }

func (s *sessions) drop(gone *session) {
	gone.end()
	delete(s.byID, gone.id)
}
