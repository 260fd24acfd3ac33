package certs_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"testing"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/sink/certs"
	"penstock/pkg/sink/internal/sinktest"
)

func TestCheckNamesTheFault(t *testing.T) {
	c := service.NewCertificate(t)
	store, key := base64.StdEncoding.EncodeToString(c.Keystore(t, "right")), c.EncryptedKey(t, "right")
	for cause, section := range map[string]kind.TLS{
		"keystore_password is wrong": {Keystore: store, KeystorePassword: "hush-hush"},
		"not base64":                 {Keystore: "hush-hush"},
		"not PKCS#12":                {Keystore: store[:100]},
		"not both":                   {Keystore: store, Cert: c.Cert, Key: c.Key},
		"set key_password":           {Cert: c.Cert, Key: key},
		"does not open the key":      {Cert: c.Cert, Key: key, KeyPassword: "hush-hush"},
		"does not match":             {Cert: c.Cert, Key: service.NewCertificate(t).Key},
		"no PEM revocation list":     {CRL: c.Cert},
	} {
		err := certs.Check(&section)
		sinktest.Mentions(t, err, cause)
		sinktest.Conceals(t, err.Error(), "hush-hush")
	}
	_, err := certs.Config(&kind.TLS{CAFile: t.TempDir()})
	sinktest.Mentions(t, err, "is not a file")
}

func TestOldKeyEncryption(t *testing.T) {
	c := service.NewCertificate(t)
	plain, _ := pem.Decode([]byte(c.Key))
	block, err := x509.EncryptPEMBlock(rand.Reader, plain.Type, plain.Bytes, []byte("right"), x509.PEMCipherAES256) //nolint:staticcheck // the form under test
	if err != nil {
		t.Fatal(err)
	}
	if err := certs.Check(&kind.TLS{Cert: c.Cert, Key: string(pem.EncodeToMemory(block)), KeyPassword: "right"}); err != nil {
		t.Error(err)
	}
}
