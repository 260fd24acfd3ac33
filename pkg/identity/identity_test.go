package identity_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"penstock/pkg/identity"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func keyring(ca identity.Authority, component uint64) *identity.Keyring {
	key := must(identity.NewKey())
	return must(identity.NewKeyring(ca.Cert, must(ca.Issue(component, component, must(identity.PublicKey(key)), "plant.example:7420", time.Now())), key, func(*x509.Certificate) bool { return false }))
}

// handshake gives the client's failure, and the component that the server took it for.
func handshake(t *testing.T, client, server *tls.Config) (component uint64, err error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	seen := make(chan uint64)
	go func() {
		conn := tls.Server(must(listener.Accept()), server)
		defer conn.Close()
		if conn.HandshakeContext(t.Context()) != nil || len(conn.ConnectionState().VerifiedChains) == 0 {
			seen <- 0
		} else {
			seen <- identity.Component(conn.ConnectionState().VerifiedChains[0][0])
		}
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return <-seen, err
}

func TestNodesKnowEachOtherByComponent(t *testing.T) {
	ca, other := must(identity.NewAuthority()), must(identity.NewAuthority())
	parent, child := keyring(ca, 1).ServerTLS(), keyring(ca, 2)
	if seen, err := handshake(t, child.ClientTLS(1), parent); seen != 2 || err != nil {
		t.Errorf("the parent saw %d, and the child %v", seen, err)
	}
	if _, err := handshake(t, child.ClientTLS(3), parent); !errors.Is(err, identity.ErrOtherComponent) {
		t.Errorf("dialling the wrong component gave %v", err)
	}
	if _, err := handshake(t, child.ClientTLS(1), keyring(other, 1).ServerTLS()); err == nil {
		t.Error("a child trusted another system's parent")
	}
	stranger := keyring(other, 2).ClientTLS(1)
	stranger.RootCAs = child.ClientTLS(1).RootCAs
	if seen, _ := handshake(t, stranger, parent); seen != 0 {
		t.Errorf("the parent took another system's node for %d", seen)
	}
}

func TestAJoinTokenTrustsOnlyItsParent(t *testing.T) {
	ca, other := must(identity.NewAuthority()), must(identity.NewAuthority())
	token := identity.JoinToken{Component: 2, Kind: "Connector", Parent: 1, Addresses: []string{"a:1"}, CA: identity.Fingerprint(ca.Cert), Secret: "s"}
	if got := must(identity.ParseJoinToken(token.Encode() + "\n")); !reflect.DeepEqual(got, token) {
		t.Errorf("read back %+v", got)
	}
	if _, err := identity.ParseJoinToken(token.Encode()[:40]); err == nil || !strings.Contains(err.Error(), "cut short") {
		t.Errorf("half a token gave %v", err)
	}
	for server, want := range map[*identity.Keyring]error{
		keyring(ca, 1): nil, keyring(ca, 3): identity.ErrOtherComponent, keyring(other, 1): identity.ErrOtherSystem,
	} {
		if _, err := handshake(t, token.ClientTLS(), server.ServerTLS()); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
