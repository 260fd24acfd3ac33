package model

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	nodev1 "penstock/proto/penstock/node/v1"
	penstockv1 "penstock/proto/penstock/v1"
)

// The roles of users.
const (
	RoleAdmin  = "admin"
	RoleViewer = "viewer"
	RolePusher = "pusher"
)

// Users lists all users, the revoked and expired too.
func (t *Tree) Users() []*nodev1.User { return slices.Clone(t.users) }

// User finds a user by the hash of its token.
func (t *Tree) User(tokenHash []byte) *nodev1.User {
	for _, user := range t.users {
		if bytes.Equal(user.TokenHash, tokenHash) {
			return user
		}
	}
	return nil
}

// Unlimited reports whether a user's subtree is the whole model.
func Unlimited(under string) bool { return Within(SystemPath, under) }

var userName = regexp.MustCompile(`^[\pL\pN._@-]+$`)

func (d *draft) addUser(user *nodev1.User) error {
	switch role := user.GetRole(); {
	case !userName.MatchString(user.GetName()) || utf8.RuneCountInString(user.GetName()) > 64:
		return Invalid("user name %.80q must be 1 to 64 letters, digits or any of . _ @ -", user.GetName())
	case role != RoleAdmin && role != RoleViewer && role != RolePusher:
		return Invalid("unknown role %.64q: use %s, %s or %s", role, RoleAdmin, RoleViewer, RolePusher)
	case len(user.TokenHash) == 0 || len(user.TokenHash) > maxField:
		return Invalid("the user needs a token's hash")
	}
	user = proto.CloneOf(user)
	if user.Under != "" {
		var err error
		if user.Under, err = Clean(user.Under); err != nil {
			return err
		}
		// It need not exist, since a push creates folders, but a slip higher up should show.
		if !Within(user.Under, MasterPath) && !Within(MasterPath, user.Under) {
			return d.Missing(user.Under)
		}
	}
	for _, other := range d.users {
		if proto.Equal(other, user) {
			return nil
		}
		if other.Name == user.Name || bytes.Equal(other.TokenHash, user.TokenHash) {
			return Refuse(ErrExists, "user %s exists already", other.Name)
		}
	}
	d.ownRegistry()
	d.users = append(slices.Clip(d.users), user)
	d.reportUser(user.Name)
	return nil
}

// moveUsers lets users keep a subtree that moves.
func (d *draft) moveUsers(from, to string) {
	for i, user := range d.users {
		if Within(user.Under, from) {
			d.ownRegistry()
			d.users = slices.Clone(d.users)
			d.users[i] = proto.CloneOf(user)
			d.users[i].Under = to + user.Under[len(from):]
		}
	}
}

// replaceUser keeps one admin who can always get in. Even a new token for the last
// is refused, since an answer that is lost would lock everyone out.
func (d *draft) replaceUser(r *nodev1.ReplaceUser) error {
	named := func(user *nodev1.User) bool { return user.Name == r.GetName() }
	lasting := func(user *nodev1.User) bool {
		return user.Role == RoleAdmin && Unlimited(user.Under) && !user.Revoked && user.Expires == nil
	}
	i, others := slices.IndexFunc(d.users, named), slices.DeleteFunc(d.Users(), named)
	switch {
	case r.GetOld() == nil:
	case i < 0 || !proto.Equal(d.users[i], r.Old):
		return Invalid("user %s has changed meanwhile: look again", r.Name)
	case lasting(r.Old) && !slices.ContainsFunc(others, lasting):
		return Invalid("%s is the last admin with no --under and no expiry: add another first", r.Name)
	}
	d.ownRegistry()
	if d.users = others; r.GetUser() == nil {
		d.reportUser(r.GetName())
		return nil
	}
	return d.addUser(r.User)
}

// reportUser tells what has become of the user of a name.
func (d *draft) reportUser(name string) {
	find := func(users []*nodev1.User) (user *nodev1.User, expires string) {
		if i := slices.IndexFunc(users, func(u *nodev1.User) bool { return u.Name == name }); i >= 0 {
			user = users[i]
		}
		if user.GetExpires() != nil {
			expires = user.Expires.AsTime().Format(time.RFC3339)
		}
		return user, expires
	}
	old, oldExpiry := find(d.before.users)
	user, expiry := find(d.users)
	action := "renewed"
	switch {
	case proto.Equal(old, user):
		return
	case old == nil:
		action = "created"
	case user == nil:
		action = "removed"
	case user.Revoked:
		action = "revoked"
	}
	path := cmp.Or(user, old).Under
	if Unlimited(path) {
		path = SystemPath
	}
	d.differences = append(d.differences, &penstockv1.Difference{
		Action: action, Kind: UserKind, Name: name, Path: path,
		Properties: append(changes("role", old.GetRole(), user.GetRole()), changes("expires", oldExpiry, expiry)...),
	})
}
