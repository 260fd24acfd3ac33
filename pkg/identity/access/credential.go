package access

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/identity"
	"penstock/pkg/model"
	nodev1 "penstock/proto/penstock/node/v1"
)

// Header carries a user's token or pass.
const Header = "authorization"

type (
	credentialKey struct{}
	onBehalfKey   struct{}
)

// credential is what a caller has proved to hold: a node's key, a token, or a pass made from a token.
type credential struct {
	certificate *x509.Certificate
	token       string
	tokenHash   []byte
	now         func() time.Time
}

// IssueToken gives a user a new bearer token.
func IssueToken(user *nodev1.User) (token string) {
	token = "penstock-user-" + rand.Text()
	user.TokenHash, user.PassKey, user.Revoked = identity.Hash(token), passKey(token).Public().(ed25519.PublicKey), false
	return token
}

// FirstAdmin is the user that a system starts with.
const FirstAdmin = "admin"

// NewAdmin makes an admin with no limit, and its bearer token.
func NewAdmin(name string) (user *nodev1.User, token string) {
	user = &nodev1.User{Name: name, Role: model.RoleAdmin}
	return user, IssueToken(user)
}

func passKey(token string) ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed(identity.Hash("pass " + token))
}

func passText(node uint64) []byte { return binary.BigEndian.AppendUint64(nil, node) }

// Gate is where calls enter a node.
type Gate struct {
	// Node is the id by which others call it.
	Node uint64
	Now  func() time.Time
}

// Admit gives the context for Identify. It goes by the values of Header if there are any, else by the certificate.
func (g Gate) Admit(ctx context.Context, tree *model.Tree, authorization []string) (context.Context, error) {
	c := credential{certificate: Certificate(ctx)}
	if len(authorization) > 0 {
		var err error
		if c, err = g.read(tree, authorization[0]); err != nil {
			return nil, err
		}
	}
	if c.certificate != nil || c.tokenHash != nil {
		ctx = context.WithValue(ctx, credentialKey{}, c)
	}
	_, err := Identify(ctx, tree)
	return ctx, err
}

func (g Gate) read(tree *model.Tree, authorization string) (credential, error) {
	scheme, value, _ := strings.Cut(authorization, " ")
	switch value = strings.TrimSpace(value); strings.ToLower(scheme) {
	case "bearer":
		return credential{token: value, tokenHash: identity.Hash(value), now: g.Now}, nil
	case "pass":
		pass, _ := base64.RawURLEncoding.DecodeString(value) // a damaged one does not verify
		hash := pass[:min(len(pass), sha256.Size)]
		if key := tree.User(hash).GetPassKey(); len(key) != ed25519.PublicKeySize || !ed25519.Verify(key, passText(g.Node), pass[len(hash):]) {
			return credential{}, wrongToken()
		}
		return credential{tokenHash: hash, now: g.Now}, nil
	}
	return credential{}, model.Refuse(ErrUnknown, `the authorization must read "Bearer TOKEN"`)
}

// OnBehalf gives the context for passing a user's call on to other nodes.
func OnBehalf(ctx context.Context) context.Context {
	c, _ := ctx.Value(credentialKey{}).(credential)
	return context.WithValue(ctx, onBehalfKey{}, c.token)
}

// PassFor is the gRPC credential of calls to a node. For one made OnBehalf it sends a pass, which proves
// the user's token to that node and is worthless at any other. The token itself would let a stolen node act as the user.
type PassFor uint64

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (node PassFor) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, onBehalf := ctx.Value(onBehalfKey{}).(string)
	if !onBehalf {
		return nil, nil
	} else if token == "" {
		return nil, status.Error(codes.Unavailable, "the call was passed on once already: the nodes may differ on where it belongs")
	}
	pass := append(identity.Hash(token), ed25519.Sign(passKey(token), passText(uint64(node)))...)
	return map[string]string{Header: "Pass " + base64.RawURLEncoding.EncodeToString(pass)}, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (PassFor) RequireTransportSecurity() bool { return true }
