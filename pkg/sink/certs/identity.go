package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"penstock/pkg/kind"
)

// Identity loads the client's certificate and key, or gives nil if there is none.
func Identity(t kind.TLS) (*tls.Certificate, error) {
	load := fromPair
	switch {
	case t.Keystore+t.KeystoreFile != "":
		load = fromKeystore
	case t.Cert+t.CertFile == "":
		return nil, nil
	}
	identity, err := load(t)
	if err != nil {
		return nil, fmt.Errorf("client certificate: %w", err)
	}
	return &identity, nil
}

// PEM writes an identity's chain and its key, which is not encrypted.
func PEM(identity *tls.Certificate) (chain, key []byte, err error) {
	for _, der := range identity.Certificate {
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	key, err = keyPEM(identity.PrivateKey)
	return chain, key, err
}

func keyPEM(key any) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func fromKeystore(t kind.TLS) (identity tls.Certificate, err error) {
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(t.Keystore), ""))
	if err != nil {
		return identity, errors.New("keystore is not base64")
	}
	store, err := read(string(decoded), t.KeystoreFile)
	if err != nil {
		return identity, err
	}
	key, leaf, issuers, err := pkcs12.DecodeChain(store, t.KeystorePassword)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return identity, errors.New("keystore_password is wrong")
	} else if err != nil {
		return identity, fmt.Errorf("the keystore is not PKCS#12 with one key: %w", err)
	}
	identity = tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}
	for _, issuer := range issuers {
		identity.Certificate = append(identity.Certificate, issuer.Raw)
	}
	return identity, nil
}

func fromPair(t kind.TLS) (identity tls.Certificate, err error) {
	cert, certErr := read(t.Cert, t.CertFile)
	key, keyErr := read(t.Key, t.KeyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return identity, err
	}
	for block, rest := pem.Decode(key); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != encryptedPKCS8 && block.Headers["DEK-Info"] == "" {
			continue
		}
		if t.KeyPassword == "" {
			return identity, errors.New("the key is encrypted: set key_password")
		}
		if key, err = decrypt(block, []byte(t.KeyPassword)); err != nil {
			return identity, fmt.Errorf("key_password does not open the key: %w", err)
		}
		break
	}
	return tls.X509KeyPair(cert, key)
}

const encryptedPKCS8 = "ENCRYPTED PRIVATE KEY"

// decrypt returns the key as plain PEM.
func decrypt(block *pem.Block, password []byte) (plain []byte, err error) {
	if block.Type != encryptedPKCS8 {
		der, err := x509.DecryptPEMBlock(block, password) //nolint:staticcheck // weak, but what older tools wrote
		return pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: der}), err
	}
	defer func() {
		if recover() != nil { // the library trusts the lengths in the file
			err = errors.New("it is damaged")
		}
	}()
	key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, password)
	if err != nil {
		return nil, err
	}
	return keyPEM(key)
}
