package model

import (
	"bytes"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	nodev1 "penstock/proto/penstock/node/v1"
)

// The roles of users.
const (
	RoleAdmin  = "admin"
	RoleViewer = "viewer"
	RolePusher = "pusher"
)

// maxField bounds an address, key or hash, which a node could otherwise make too large for a chunk.
const maxField = 4096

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

// issueJoin gives the id of the node that the token is for.
func (d *draft) issueJoin(issue *nodev1.IssueJoin, now time.Time) (uint64, error) {
	component, err := d.component(issue.GetComponent())
	if err != nil {
		return 0, err
	}
	if len(issue.TokenHash) == 0 || len(issue.TokenHash) > maxField || issue.Expires.AsTime().Unix() <= 0 {
		return 0, Invalid("a join token needs a hash and a time at which it expires")
	}
	if parent := d.Parent(component); parent != nil && !parent.Joined() {
		return 0, Invalid("%s has never joined, so %s has no parent to dial yet: start it first", parent.Path, component.Path)
	}
	if component.ComponentID() == MasterID {
		if component, err = d.vacancy(issue.TokenHash, now); err != nil {
			return 0, err
		}
	}
	if !bytes.Equal(issue.TokenHash, component.Node.JoinHash) { // or a repeat would make a used token fresh
		d.updateNode(component, func(n *Node) {
			if n.JoinHash, n.JoinExpires = issue.TokenHash, issue.Expires.AsTime(); issue.Revoke {
				n.JoinKey = nil
			}
		})
	}
	return component.ID, nil
}

func (d *draft) join(join *nodev1.Join, now time.Time) error {
	component, err := d.component(join.GetComponent())
	if err != nil {
		return refusal{ErrDenied, err}
	}
	switch node := component.Node; {
	case len(join.Key) == 0 || len(join.Key) > maxField:
		return Invalid("joining needs the node's key")
	case len(node.JoinHash) == 0 || !bytes.Equal(node.JoinHash, join.TokenHash):
		return Refuse(ErrDenied, "the join token is wrong, or a newer one has replaced it")
	case node.JoinExpires.IsZero():
		if !bytes.Equal(node.JoinKey, join.Key) {
			return Refuse(ErrDenied, "the join token for %s was used by another node: ask for a new one", component.Path)
		}
	case now.After(node.JoinExpires):
		return Refuse(ErrDenied, "the join token for %s expired at %s: ask for a new one", component.Path, node.JoinExpires.Format(time.RFC3339))
	default:
		d.updateNode(component, func(n *Node) { n.JoinKey, n.JoinExpires = join.Key, time.Time{} })
	}
	if join.Address == "" {
		return nil
	}
	return d.announce(component.ID, join.Address)
}

func (d *draft) announce(id uint64, address string) error {
	component, err := d.component(id)
	if err != nil {
		return err
	}
	if len(address) > maxField {
		return Invalid("the address is longer than %d bytes", maxField)
	}
	if address != component.Node.Address {
		d.updateNode(component, func(n *Node) { n.Address = address })
	}
	return nil
}
