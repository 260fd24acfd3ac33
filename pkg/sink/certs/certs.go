// Package certs loads what a kind.TLS section names, for any client.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"penstock/pkg/kind"
)

// Config reads the section's files and returns a client's configuration. A nil
// section trusts the system's authorities.
func Config(t *kind.TLS) (*tls.Config, error) {
	conf := new(tls.Config)
	if t == nil {
		return conf, nil
	}
	ca, caErr := read(t.CA, t.CAFile)
	crl, crlErr := read(t.CRL, t.CRLFile)
	identity, identityErr := Identity(*t)
	if err := cmp.Or(caErr, crlErr, identityErr); err != nil {
		return nil, err
	}
	if t.CA+t.CAFile != "" {
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if t.CRL+t.CRLFile != "" {
		lists, err := parseRevocations(crl)
		if err != nil {
			return nil, err
		}
		conf.VerifyConnection = lists.verify
	}
	if identity != nil {
		conf.Certificates = []tls.Certificate{*identity}
	}
	return conf, nil
}

// Check checks the parts that are given as text, and reads no file.
func Check(t *kind.TLS) error {
	if t == nil {
		return nil
	}
	text := *t
	text.CAFile, text.CRLFile, text.KeystoreFile = "", "", ""
	if t.CertFile+t.KeyFile != "" { // half of a pair cannot be checked
		text.Cert, text.CertFile, text.Key, text.KeyFile = "", "", "", ""
	}
	err := t.Validate()
	if err == nil {
		_, err = Config(&text)
	}
	if err != nil {
		return fmt.Errorf("tls: %w", err)
	}
	return nil
}

func read(text, file string) ([]byte, error) {
	if file == "" {
		return []byte(text), nil
	}
	// A device or a pipe might never end.
	const maxFile = 64 << 20
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile) {
		return nil, fmt.Errorf("%s is not a file of at most 64 MiB", file)
	}
	return os.ReadFile(file)
}
