// Package access says who is calling, and what the caller may do.
package access

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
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

const header = "authorization"

// Caller is a user or a component.
type Caller struct {
	User      *nodev1.User
	Component *model.Object
}

// Identify goes by the bearer token if the call has one, else by the certificate.
func Identify(ctx context.Context, tree *model.Tree) (Caller, error) {
	if values := metadata.ValueFromIncomingContext(ctx, header); len(values) > 0 {
		scheme, token, _ := strings.Cut(values[0], " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return Caller{}, model.Refuse(ErrUnknown, `the authorization must read "Bearer TOKEN"`)
		}
		if user := tree.User(identity.Hash(strings.TrimSpace(token))); user != nil {
			return Caller{User: user}, nil
		}
		return Caller{}, model.Refuse(ErrUnknown, "the bearer token is wrong: no user of this system has it")
	}
	cert := Certificate(ctx)
	if cert == nil {
		return Caller{}, model.Refuse(ErrUnknown, `the call has no token: send "authorization: Bearer TOKEN"`)
	}
	switch c := tree.ByID(identity.Node(cert)); {
	case c == nil || c.Node == nil:
		return Caller{}, model.Refuse(ErrUnknown, "the calling node's component is not in the model: it may have been removed")
	case !bytes.Equal(c.Node.JoinKey, cert.RawSubjectPublicKeyInfo):
		return Caller{}, model.Refuse(ErrUnknown, "this node no longer runs %s: it was replaced, or another has since joined", c.Path)
	default:
		return Caller{Component: c}, nil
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

// Check identifies the caller, and refuses one who lacks a right at a path.
func Check(ctx context.Context, tree *model.Tree, right Right, path string) (Caller, error) {
	caller, err := Identify(ctx, tree)
	if err == nil {
		err = caller.May(right, path)
	}
	return caller, err
}

// May refuses a caller who lacks a right at a clean path. Components act for users whom they have checked, but edit nothing.
func (c Caller) May(right Right, path string) error {
	switch user := c.User; {
	case user == nil && right == Edit:
		return model.Refuse(model.ErrDenied, "only a user may change the model")
	case user == nil:
	case user.Role != model.RoleAdmin && user.Role != map[Right]string{Push: model.RolePusher, View: model.RoleViewer}[right]:
		return model.Refuse(model.ErrDenied, "user %s is a %s, and may not %s %s", user.Name, user.Role, right, path)
	case !model.Within(path, user.Under):
		return model.Refuse(model.ErrDenied, "user %s is limited to %s, and may not %s %s", user.Name, user.Under, right, path)
	}
	return nil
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

// OnBehalf gives the context for passing a call on with its caller's token. A call
// with none gets an empty one, or it would pass as this node's own.
func OnBehalf(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, header, append(metadata.ValueFromIncomingContext(ctx, header), "")[0])
}
