package service

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// The login that the servers' secure listeners accept.
const (
	Username = "plant"
	Password = "sluice-gate"
)

// Certificate is a certificate for 127.0.0.1, as PEM text and in files. Any of
// them can serve as CA, server certificate and client certificate.
type Certificate struct {
	Cert, Key         string
	CertFile, KeyFile string

	parsed *x509.Certificate
	signer *ecdsa.PrivateKey
}

// NewCertificate makes a self-signed certificate that no other trusts.
func NewCertificate(tb testing.TB) Certificate {
	tb.Helper()
	return Certificate{}.Issue(tb)
}

// Issue makes a certificate that c has signed.
func (c Certificate) Issue(tb testing.TB) Certificate {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: rand.Text()},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
	}
	if c.parsed == nil {
		c.parsed, c.signer = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, c.parsed, key.Public(), c.signer)
	must(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(tb, err)

	dir := tb.TempDir()
	issued := Certificate{Cert: encodePEM("CERTIFICATE", certDER), Key: encodePEM("PRIVATE KEY", keyDER), signer: key}
	issued.CertFile, issued.KeyFile = writeFile(tb, dir, "cert.pem", issued.Cert), writeFile(tb, dir, "key.pem", issued.Key)
	issued.parsed, err = x509.ParseCertificate(certDER)
	must(tb, err)
	return issued
}

// Subject is the name that it is for, as in RFC 2253.
func (c Certificate) Subject() string { return c.parsed.Subject.String() }

// Revoke returns c's revocation list, as PEM, which holds for the given time.
func (c Certificate) Revoke(tb testing.TB, lasting time.Duration, revoked ...Certificate) string {
	tb.Helper()
	list := &x509.RevocationList{Number: c.parsed.SerialNumber, ThisUpdate: c.parsed.NotBefore, NextUpdate: time.Now().Add(lasting)}
	for _, r := range revoked {
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries,
			x509.RevocationListEntry{SerialNumber: r.parsed.SerialNumber, RevocationTime: list.ThisUpdate})
	}
	der, err := x509.CreateRevocationList(rand.Reader, list, c.parsed, c.signer)
	must(tb, err)
	return encodePEM("X509 CRL", der)
}

// Keystore returns the certificate, its key and its issuers as PKCS#12.
func (c Certificate) Keystore(tb testing.TB, password string, issuers ...Certificate) []byte {
	tb.Helper()
	var chain []*x509.Certificate
	for _, issuer := range issuers {
		chain = append(chain, issuer.parsed)
	}
	store, err := pkcs12.Modern.Encode(c.signer, c.parsed, chain, password)
	must(tb, err)
	return store
}

// EncryptedKey returns the key as encrypted PKCS#8 in PEM.
func (c Certificate) EncryptedKey(tb testing.TB, password string) string {
	tb.Helper()
	der, err := pkcs8.MarshalPrivateKey(c.signer, []byte(password), nil)
	must(tb, err)
	return encodePEM("ENCRYPTED PRIVATE KEY", der)
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func writeFile(tb testing.TB, dir, name, content string) (path string) {
	tb.Helper()
	path = filepath.Join(dir, name)
	must(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}
