// Package access says who is calling, and what the caller may do.
package access

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"penstock/pkg/identity"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// ErrUnknown is the class of refusals of a caller who is nobody in the model.
var ErrUnknown = errors.New("unauthenticated")

// Right is a kind of thing that a user may do.
type Right string

// The rights, worded to follow "may not".
const (
	Push Right = "push to"
	View Right = "view"
	Edit Right = "change"
)

// The states of a user.
const (
	Active  = "active"
	Expired = "expired"
	Revoked = "revoked"
)

// State says whether a user's token counts at some time.
func State(user *nodev1.User, now time.Time) string {
	return state(user, func() time.Time { return now })
}

// state reads the clock only if it must, since it serves each message of a stream.
func state(user *nodev1.User, now func() time.Time) string {
	switch {
	case user.Revoked:
		return Revoked
	case user.Expires != nil && !now().Before(user.Expires.AsTime()):
		return Expired
	}
	return Active
}

// Caller is a user or a component.
type Caller struct {
	User      *nodev1.User
	Component *model.Object
	// Relayed says that a node makes the call, for itself or for the user.
	Relayed bool

	tree *model.Tree
}

// Identify finds the caller of a call that Admit let in, as of a model.
func Identify(ctx context.Context, tree *model.Tree) (Caller, error) {
	c, ok := ctx.Value(credentialKey{}).(credential)
	if !ok {
		return Caller{}, model.Refuse(ErrUnknown, `the call has no token: send "authorization: Bearer TOKEN"`)
	}
	if c.certificate != nil {
		component, err := componentOf(tree, c.certificate)
		return Caller{Component: component, Relayed: true, tree: tree}, err
	}
	user := tree.User(c.tokenHash)
	if user == nil {
		return Caller{}, wrongToken()
	}
	switch state(user, c.now) {
	case Revoked:
		return Caller{}, model.Refuse(ErrUnknown, "the token of user %s was revoked", user.Name)
	case Expired:
		return Caller{}, model.Refuse(ErrUnknown, "the token of user %s expired at %s", user.Name, user.Expires.AsTime().Format(time.RFC3339))
	}
	return Caller{User: user, Relayed: c.token == ""}, nil
}

func wrongToken() error {
	return model.Refuse(ErrUnknown, "the bearer token is wrong: no user of this system has it")
}

func componentOf(tree *model.Tree, cert *x509.Certificate) (*model.Object, error) {
	switch c := tree.ByID(identity.Node(cert)); {
	case tree.Lost(identity.Node(cert)) && identity.Component(cert) != model.MasterID:
		return nil, model.Refuse(ErrUnknown, "the master was restored from before this node's component was created. The node keeps its points: "+
			"run `ctl create KIND PATH --id %d`, and start it on the same folder with --join and a token from `ctl token PATH`", identity.Node(cert))
	case c == nil || c.Node == nil:
		return nil, model.Refuse(ErrUnknown, "the calling node's component is not in the model: it may have been removed")
	case bytes.Equal(c.Node.JoinKey, cert.RawSubjectPublicKeyInfo):
		return c, nil
	case c.Left():
		return nil, model.Refuse(ErrUnknown, "this node was removed from the master: stop it for good")
	case tree.Era() != 0 && c.Member == 0 && !identity.Listed(cert, tree.RevokedKeys(c)):
		return nil, model.Refuse(ErrUnknown, "the master was restored from before this node joined as %s. The node keeps its points: "+
			"start it on the same folder with --join and a token from `ctl token %s`", c.Path, c.Path)
	default:
		return nil, model.Refuse(ErrUnknown, "this node no longer runs %s: it was replaced, or another has since joined", c.Path)
	}
}

// Certificate gives the caller's verified certificate, or nil.
func Certificate(ctx context.Context) *x509.Certificate {
	if p, ok := peer.FromContext(ctx); ok {
		if tls, _ := p.AuthInfo.(credentials.TLSInfo); len(tls.State.VerifiedChains) > 0 {
			return tls.State.VerifiedChains[0][0]
		}
	}
	return nil
}

// Component identifies a caller who must be a component.
func Component(ctx context.Context, tree *model.Tree) (*model.Object, error) {
	caller, err := Identify(ctx, tree)
	if err == nil && caller.Component == nil {
		err = model.Refuse(model.ErrDenied, "only nodes may make this call")
	}
	return caller.Component, err
}

// Member identifies a caller who must be a node of the master.
func Member(ctx context.Context, tree *model.Tree) (*model.Object, error) {
	c, err := Component(ctx, tree)
	if err == nil && c.Member == 0 {
		err = model.Refuse(model.ErrDenied, "only the master's nodes may make this call")
	}
	return c, err
}

// User identifies a caller who must be a user.
func User(ctx context.Context, tree *model.Tree) (Caller, error) {
	caller, err := Identify(ctx, tree)
	if err == nil && caller.User == nil {
		err = model.Refuse(model.ErrDenied, "only users may make this call")
	}
	return caller, err
}

// Check identifies a user, and refuses one who lacks a right at a path.
func Check(ctx context.Context, tree *model.Tree, right Right, path string) (Caller, error) {
	caller, err := User(ctx, tree)
	if err == nil {
		err = caller.May(right, path)
	}
	return caller, err
}

// May refuses a caller who lacks a right at a clean path. A component has every right
// in its own subtree, where a call admits components at all, and views what its scripts may.
func (c Caller) May(right Right, path string) error {
	switch user := c.User; {
	case user == nil && (model.Within(path, c.Component.Path) || right == View && c.tree.Reaches(c.Component, path)):
	case user == nil:
		return model.Refuse(model.ErrDenied, "%s speaks only for itself and those below it, and may not %s %s", c.Component.Path, right, path)
	case user.Role != model.RoleAdmin && user.Role != map[Right]string{Push: model.RolePusher, View: model.RoleViewer}[right]:
		return model.Refuse(model.ErrDenied, "user %s is a %s, and may not %s %s", user.Name, user.Role, right, path)
	case !model.Within(path, user.Under):
		return model.Refuse(model.ErrDenied, "user %s is limited to %s, and may not %s %s", user.Name, user.Under, right, path)
	}
	return nil
}

// Author names the caller in the change log.
func (c Caller) Author() *nodev1.Author {
	if c.User != nil {
		return &nodev1.Author{User: c.User.Name}
	}
	return &nodev1.Author{Node: c.Component.Path}
}

// Scope cleans the path of a request. An empty one means all that the caller may reach.
func (c Caller) Scope(path string) (string, error) {
	if path == "" {
		path = c.User.GetUnder()
	}
	if path == "" || path == "/" {
		return model.SystemPath, nil
	}
	return model.Clean(path)
}
