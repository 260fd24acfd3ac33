package action

import (
	"errors"
	"testing"
	"time"

	"penstock/pkg/identity/access"
)

func TestASessionEndsAfterAnIdleHour(t *testing.T) {
	now := time.Unix(0, 0)
	s := sessions{now: func() time.Time { return now }}
	id := s.add(session{user: "ann", token: "secret"})
	for range 3 {
		now = now.Add(time.Hour - time.Second)
		if found, err := s.use(id); err != nil || found.token != "secret" {
			t.Fatalf("got %+v, %v", found, err)
		}
	}
	now = now.Add(time.Hour)
	if _, err := s.use(id); !errors.Is(err, access.ErrUnknown) {
		t.Errorf("got %v", err)
	}
}

func TestAUsersSessionsCrowdOutOnlyItsOwn(t *testing.T) {
	now := time.Unix(0, 0)
	s := sessions{now: func() time.Time { now = now.Add(time.Millisecond); return now }}
	other, first := s.add(session{user: "bob"}), s.add(session{user: "ann"})
	for range maxSessions {
		s.add(session{user: "ann"})
	}
	_, otherErr := s.use(other)
	if _, err := s.use(first); err == nil || otherErr != nil || len(s.open) != maxSessions+1 {
		t.Errorf("got %v and %v, with %d open", err, otherErr, len(s.open))
	}
}
