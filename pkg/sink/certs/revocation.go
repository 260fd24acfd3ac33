package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

// The ways in which a server's certificate fails against the revocation lists.
var (
	ErrRevoked   = errors.New("the server's certificate is revoked")
	ErrUnchecked = errors.New("no current revocation list comes from the issuer of the server's certificate")
)

type revocations []*x509.RevocationList

func parseRevocations(text []byte) (lists revocations, err error) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "X509 CRL" {
			continue
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("crl: %w", err)
		}
		lists = append(lists, list)
	}
	if len(lists) == 0 {
		return nil, errors.New("the crl holds no PEM revocation list")
	}
	return lists, nil
}

// verify passes a server if one of its chains passes.
func (r revocations) verify(state tls.ConnectionState) error {
	err := ErrUnchecked
	for _, chain := range state.VerifiedChains {
		if err = r.check(chain); err == nil {
			return nil
		}
	}
	return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
}

// check demands a current list for the leaf, as OpenSSL does, so that a wrong
// or stale one does not pass everything.
func (r revocations) check(chain []*x509.Certificate) error {
	verdict := ErrUnchecked
	for i, cert := range chain {
		issuer := chain[min(i+1, len(chain)-1)]
		for _, list := range r {
			if list.CheckSignatureFrom(issuer) != nil {
				continue
			}
			for _, entry := range list.RevokedCertificateEntries {
				if entry.SerialNumber.Cmp(cert.SerialNumber) == 0 {
					return ErrRevoked
				}
			}
			if i == 0 && (list.NextUpdate.IsZero() || time.Now().Before(list.NextUpdate)) {
				verdict = nil
			}
		}
	}
	return verdict
}
