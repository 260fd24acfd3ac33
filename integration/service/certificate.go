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
)

// The login that the servers' secure listeners accept.
const (
	Username = "plant"
	Password = "sluice-gate"
)

// Certificate is a self-signed certificate for 127.0.0.1, as PEM text and in
// files. A secure listener presents it and requires it of clients, so it is CA,
// server certificate and client certificate in one.
type Certificate struct {
	Cert, Key         string
	CertFile, KeyFile string
}

// NewCertificate makes a certificate that no other trusts.
func NewCertificate(tb testing.TB) Certificate {
	tb.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(tb, err)
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: rand.Text()},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(tb, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(tb, err)

	dir := tb.TempDir()
	c := Certificate{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}
	c.CertFile, c.KeyFile = writeFile(tb, dir, "cert.pem", c.Cert), writeFile(tb, dir, "key.pem", c.Key)
	return c
}

func writeFile(tb testing.TB, dir, name, content string) (path string) {
	tb.Helper()
	path = filepath.Join(dir, name)
	must(tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}
