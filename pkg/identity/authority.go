// Package identity is how nodes know each other: the system's certificate
// authority, join tokens, and the TLS settings that follow from them.
package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"time"

	"penstock/pkg/client"
)

// The schemes of the URIs by which a certificate names its node and its component.
const (
	nodeScheme      = "penstock-node"
	componentScheme = "penstock-component"
)

// A node's certificate lasts lifetime from its issue, and is renewed at renewalAge.
const (
	lifetime   = 2 * 365 * 24 * time.Hour
	renewalAge = 30 * 24 * time.Hour
)

// RenewalDue reports whether a certificate is old, or was issued by a clock that was far ahead.
func RenewalDue(expires, now time.Time) bool {
	return now.Sub(expires.Add(-lifetime)).Abs() >= renewalAge
}

// timeless is a time at which every certificate is valid. Nodes check each other by it, since a gateway that boots
// with a wrong clock, or was cut off for years, must still link. The model says which keys count.
func timeless() time.Time { return time.Unix(1, 0) }

func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, BasicConstraintsValid: true,
	}
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// NewKey makes a private key, as PEM.
func NewKey() (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return encodePEM("EC PRIVATE KEY", der), err
}

func parseKey(text string) (*ecdsa.PrivateKey, error) {
	return x509.ParseECPrivateKey(decodePEM(text))
}

// decodePEM gives nil for text that is not PEM, which every parser then refuses.
func decodePEM(text string) []byte {
	if block, _ := pem.Decode([]byte(text)); block != nil {
		return block.Bytes
	}
	return nil
}

// PublicKey gives the public half of a private key, in the form that certificates hold it.
func PublicKey(privatePEM string) ([]byte, error) {
	key, err := parseKey(privatePEM)
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKIXPublicKey(key.Public())
}

// Authority is a system's CA, as PEM.
type Authority struct{ Cert, Key string }

// NewAuthority makes the CA of a new system.
func NewAuthority() (Authority, error) {
	keyPEM, err := NewKey()
	if err != nil {
		return Authority{}, err
	}
	key, err := parseKey(keyPEM)
	if err != nil {
		return Authority{}, err
	}
	root := template("Penstock CA " + rand.Text()[:8])
	root.IsCA, root.MaxPathLenZero, root.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	return Authority{Cert: encodePEM("CERTIFICATE", der), Key: keyPEM}, err
}

// Issue gives a node's certificate, as PEM. Only a node of the master has another id than its component.
// It also names the host of the node's address, for outside clients that check host names.
func (a Authority) Issue(node, component uint64, publicKey []byte, address string, now time.Time) (string, error) {
	signer, err := tls.X509KeyPair([]byte(a.Cert), []byte(a.Key))
	if err != nil {
		return "", fmt.Errorf("the certificate authority: %w", err)
	}
	key, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return "", fmt.Errorf("the node's key: %w", err)
	}
	leaf := template(fmt.Sprint("Penstock node ", node))
	leaf.NotAfter = now.Add(lifetime)
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	leaf.URIs = []*url.URL{{Scheme: nodeScheme, Opaque: fmt.Sprint(node)}, {Scheme: componentScheme, Opaque: fmt.Sprint(component)}}
	leaf.DNSNames, leaf.IPAddresses = []string{client.ServerName, "localhost"}, []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback}
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) != nil {
		leaf.IPAddresses = append(leaf.IPAddresses, net.ParseIP(host))
	} else if host != "" {
		leaf.DNSNames = append(leaf.DNSNames, host)
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, signer.Leaf, key, signer.PrivateKey)
	return encodePEM("CERTIFICATE", der), err
}

// Node is the id of a certificate's node, or 0.
func Node(cert *x509.Certificate) uint64 { return named(cert, nodeScheme) }

// Component is the id of a certificate's component, or 0.
func Component(cert *x509.Certificate) uint64 { return named(cert, componentScheme) }

func named(cert *x509.Certificate, scheme string) (id uint64) {
	for _, uri := range cert.URIs {
		if uri.Scheme == scheme {
			id, _ = strconv.ParseUint(uri.Opaque, 10, 53) // a CA issues no other
		}
	}
	return id
}
