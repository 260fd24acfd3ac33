package action

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"sync"
	"time"

	"penstock/pkg/identity/access"
	"penstock/pkg/model"
)

const (
	sessionPrefix = "penstock-session-"
	maxIdle       = time.Hour
	// Beyond maxSessions of one user, the one that was idle longest ends.
	maxSessions = 1000
)

// session stands for a user's token, so it ends when that does.
type session struct {
	user, token     string
	database, owner string // defaults for new topics
	used            time.Time
}

type sessions struct {
	now  func() time.Time
	mu   sync.Mutex
	open map[string]session
}

func (s *sessions) add(fresh session) (id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fresh.used = s.now(); s.open == nil {
		s.open = map[string]session{}
	}
	maps.DeleteFunc(s.open, func(_ string, other session) bool { return fresh.used.Sub(other.used) >= maxIdle })
	count, idlest := 0, ""
	for id, other := range s.open {
		if other.user == fresh.user {
			if count++; idlest == "" || other.used.Before(s.open[idlest].used) {
				idlest = id
			}
		}
	}
	if count >= maxSessions {
		delete(s.open, idlest)
	}
	id = sessionPrefix + rand.Text()
	s.open[id] = fresh
	return id
}

// use takes a user's own token for a session that never ends.
func (s *sessions) use(id string) (session, error) {
	if id == "" {
		return session{}, model.Refuse(access.ErrUnknown, "authToken is missing: get one from createSession")
	} else if !strings.HasPrefix(id, sessionPrefix) {
		return session{token: id}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found, ok := s.open[id]
	if !ok || s.now().Sub(found.used) >= maxIdle {
		return session{}, model.Refuse(access.ErrUnknown, "the session has ended, or belongs to another node: call createSession again")
	}
	found.used = s.now()
	s.open[id] = found
	return found, nil
}

func (s *sessions) remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, id)
}

func (c *call) logIn(ctx context.Context) (_ context.Context, err error) {
	if c.session, err = c.sessions.use(c.AuthToken); err != nil {
		return nil, err
	}
	return c.admit(ctx)
}

func (c *call) admit(ctx context.Context) (_ context.Context, err error) {
	if ctx, err = c.node.Admit(ctx, c.session.token); err == nil {
		c.tree = c.node.Tree()
		c.caller, err = access.User(ctx, c.tree)
	}
	return ctx, err
}

// createSession ignores the params that it does not know, which shape answers that no action here gives.
func (c *call) createSession(ctx context.Context) error {
	p := &c.params
	c.session = session{user: p.required("username"), token: p.required("password"), database: p.text("defaultDatabaseName"), owner: p.text("defaultOwnerName")}
	if *p.fault != nil {
		return *p.fault
	} else if max(len(c.session.database), len(c.session.owner)) > maxName {
		return model.Invalid("defaultDatabaseName and defaultOwnerName may have %d bytes at most", maxName)
	}
	if _, err := c.admit(ctx); err != nil || !strings.EqualFold(c.caller.User.Name, c.session.user) {
		return model.Refuse(access.ErrUnknown, "the username or password is wrong: the password is the user's token, which must be neither expired nor revoked")
	}
	c.session.user = c.caller.User.Name
	c.AuthToken = c.sessions.add(c.session)
	c.Result["authToken"], c.Result["username"], c.Result["idleConnectionTimeoutSeconds"] = c.AuthToken, c.session.user, maxIdle.Seconds()
	return nil
}

func (c *call) pingSession(ctx context.Context) (err error) {
	if c.AuthToken != "" {
		_, err = c.logIn(ctx)
	}
	return err
}

func (c *call) deleteSession(ctx context.Context) error {
	_, err := c.logIn(ctx)
	if c.sessions.remove(c.AuthToken); err == nil && c.session.user == "" {
		c.warn("authToken is a user's own token, which stays valid until `ctl user revoke`")
	}
	return err
}
