package sinktest

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/kind"
)

// Passphrase protects the keys and keystores of SoundTLS.
const Passphrase = "open-sesame"

// SoundTLS returns, by name, every way of setting up a client for a server that
// trusts ca and has a certificate from it.
func SoundTLS(tb testing.TB, ca service.Certificate) map[string]kind.TLS {
	file := func(content []byte) string {
		path := filepath.Join(tb.TempDir(), "file")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			tb.Fatal(err)
		}
		return path
	}
	client := ca.Issue(tb)
	grandchild := client.Issue(tb) // the server needs the whole chain
	store, crl := grandchild.Keystore(tb, Passphrase, client), ca.Revoke(tb, time.Hour, ca.Issue(tb))
	return map[string]kind.TLS{
		"text":          {CA: ca.Cert, CRL: crl, Cert: grandchild.Cert + client.Cert, Key: grandchild.Key},
		"files":         {CAFile: ca.CertFile, CRLFile: file([]byte(crl)), CertFile: client.CertFile, KeyFile: client.KeyFile},
		"encrypted key": {CA: ca.Cert, Cert: client.Cert, Key: client.EncryptedKey(tb, Passphrase), KeyPassword: Passphrase},
		"keystore":      {CA: ca.Cert, Keystore: base64.StdEncoding.EncodeToString(store), KeystorePassword: Passphrase},
		"keystore file": {CA: ca.Cert, KeystoreFile: file(store), KeystorePassword: Passphrase},
	}
}

// FaultyTLS returns set-ups that must fail against that server, by what a probe says of them.
func FaultyTLS(tb testing.TB, ca, server service.Certificate) map[string]kind.TLS {
	stranger := service.NewCertificate(tb)
	return map[string]kind.TLS{
		"is not trusted: put its issuer": {CA: stranger.Cert, Cert: ca.Cert, Key: ca.Key},
		"is revoked":                     {CA: ca.Cert, CRL: ca.Revoke(tb, time.Hour, server), Cert: ca.Cert, Key: ca.Key},
		"no current revocation list":     {CA: ca.Cert, CRL: ca.Revoke(tb, -time.Minute), Cert: ca.Cert, Key: ca.Key},
		"wants a client certificate":     {CA: ca.Cert},
		"for the client certificate":     {CA: ca.Cert, Cert: stranger.Cert, Key: stranger.Key},
		"no such file":                   {CA: ca.Cert, KeystoreFile: ca.KeyFile + ".absent"},
	}
}
