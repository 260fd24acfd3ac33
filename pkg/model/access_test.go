package model_test

import (
	"testing"

	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

func TestJoin(t *testing.T) {
	s := newSite(t)
	s.refuses(s.issue(line, "t"), model.ErrInvalid, plant+" has never joined")
	s.refuses(s.join(plant, "", "key"), model.ErrDenied, "wrong")
	s.do(s.issue(plant, "old"))
	s.do(s.issue(plant, "t"))
	s.refuses(s.join(plant, "old", "key"), model.ErrDenied, "a newer one has replaced it")
	late := s.join(plant, "t", "key")
	late.Time.Seconds += 3601
	s.refuses(late, model.ErrDenied, "expired")

	s.do(s.join(plant, "t", "key"))
	s.do(late) // a node that lost the answer may ask again
	s.do(s.issue(plant, "t"))
	s.refuses(s.join(plant, "t", "second"), model.ErrDenied, "used by another node")
	equal(t, s.Get(plant).Node.Address, "key:7420")

	s.do(s.issue(line, "u"))
	s.do(s.join(line, "u", "line"))
	s.refuses(change(move(line, master+"/Line")), model.ErrInvalid, "has joined")
	equal(t, actions(s.do(change(remove(line, false)))), []string{"removing " + line})
}

func TestUsers(t *testing.T) {
	s := newSite(t)
	user := func(name, role, under string) *nodev1.Command {
		return command(&nodev1.User{Name: name, Role: role, Under: under, TokenHash: []byte(name + role)})
	}
	s.do(user("ann", model.RoleViewer, line+"/"))
	s.do(user("ann", model.RoleViewer, line))
	equal(t, s.User([]byte("annviewer")).Under, line)
	equal(t, s.User(nil) == nil, true)
	s.refuses(user("ann", model.RoleAdmin, ""), model.ErrExists, "ann exists")
	s.refuses(user("b b", model.RoleAdmin, ""), model.ErrInvalid, "user name")
	s.refuses(user("bob", "root", ""), model.ErrInvalid, "unknown role")
	s.refuses(user("bob", model.RolePusher, "/System/Kore"), model.ErrNotFound, "the nearest is "+master)
}
