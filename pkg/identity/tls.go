package identity

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"penstock/pkg/client"
)

// What is wrong with a server that is not the one meant.
var (
	ErrOtherSystem    = errors.New("the server belongs to another system")
	ErrOtherComponent = errors.New("the server is another component than the one meant")
	ErrRevoked        = errors.New("the server's key was revoked: its node was removed or replaced")
)

// Keyring is a node's certificate and the CA that it trusts.
type Keyring struct {
	ca, key string
	roots   *x509.CertPool
	cert    atomic.Pointer[tls.Certificate]
	revoked func(*x509.Certificate) bool
}

// NewKeyring takes its arguments as PEM. Revoked says which servers to refuse.
func NewKeyring(ca, cert, key string, revoked func(*x509.Certificate) bool) (*Keyring, error) {
	k := &Keyring{ca: ca, key: key, roots: x509.NewCertPool(), revoked: revoked}
	if !k.roots.AppendCertsFromPEM([]byte(ca)) {
		return nil, errors.New("the CA certificate is damaged")
	}
	return k, k.Renew(cert)
}

// Renew uses another certificate for the same key on new connections.
func (k *Keyring) Renew(cert string) error {
	pair, err := tls.X509KeyPair([]byte(cert+k.ca), []byte(k.key))
	if err != nil {
		return fmt.Errorf("the node's certificate: %w", err)
	}
	k.cert.Store(&pair)
	return nil
}

// Expires is the end of the certificate in use.
func (k *Keyring) Expires() time.Time { return k.cert.Load().Leaf.NotAfter }

// ServerTLS lets in clients with no certificate too, which must then show a token.
func (k *Keyring) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, ClientCAs: k.roots, ClientAuth: tls.VerifyClientCertIfGiven,
		Time: timeless, SessionTicketsDisabled: true, // whose keys would never age
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return k.cert.Load(), nil },
	}
}

// ClientTLS trusts one node, or any of one component, at whatever address.
func (k *Keyring) ClientTLS(component uint64) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, RootCAs: k.roots, ServerName: client.ServerName, Time: timeless,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.cert.Load(), nil },
		VerifyConnection: func(state tls.ConnectionState) error {
			return expect(state.PeerCertificates[0], component, k.revoked)
		},
	}
}

// Listed reports whether the Hash of a certificate's key is in a list.
func Listed(cert *x509.Certificate, hashes [][]byte) bool {
	hash := Hash(string(cert.RawSubjectPublicKeyInfo))
	return slices.ContainsFunc(hashes, func(h []byte) bool { return bytes.Equal(h, hash) })
}

func expect(cert *x509.Certificate, component uint64, revoked func(*x509.Certificate) bool) error {
	if Component(cert) != component && Node(cert) != component {
		return ErrOtherComponent
	} else if revoked(cert) {
		return ErrRevoked
	}
	return nil
}
