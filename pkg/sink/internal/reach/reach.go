// Package reach finds out why a server cannot be reached, in its user's words.
package reach

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"penstock/pkg/sink/certs"
)

const (
	// Patience bounds each step of a probe, for which someone is waiting.
	Patience = 10 * time.Second
	// alertWait is for a TLS 1.3 server, which refuses a client after the handshake.
	alertWait = 3 * time.Second
)

// Dial says why nothing can connect to the address, or gives nil.
func Dial(ctx context.Context, address string) error {
	return over(ctx, address, func(context.Context, net.Conn) error { return nil })
}

// Diagnose looks for a fault below the broker's own protocol, and gives nil if
// it finds none. The client uses TLS unless conf is nil. No login is sent.
func Diagnose(ctx context.Context, address string, conf *tls.Config) error {
	return over(ctx, address, func(ctx context.Context, c net.Conn) error {
		trial := new(tls.Config)
		if conf != nil {
			trial = conf.Clone()
		}
		trial.ServerName, _, _ = net.SplitHostPort(address) // it has been dialled
		secured := tls.Client(c, trial)
		err := secured.HandshakeContext(ctx)
		switch {
		case conf == nil && (err == nil || IsAlert(err) || errors.As(err, new(*tls.CertificateVerificationError))):
			return fmt.Errorf("%s speaks TLS, but the connection is set to plain text", address)
		case conf == nil:
			return nil
		case err == nil:
			_ = c.SetReadDeadline(time.Now().Add(alertWait)) // a closed socket fails the read too
			if _, err = secured.Read(make([]byte, 1)); !IsAlert(err) {
				return nil
			}
		}
		return explainTLS(address, err, len(conf.Certificates) > 0)
	})
}

func over(ctx context.Context, address string, try func(context.Context, net.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	c, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return explainDial(address, err)
	}
	defer c.Close()
	return try(ctx, c)
}

func explainDial(address string, err error) error {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("the name %s is not resolved: %s", dns.Name, dns.Err)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%s refused the connection: the broker is down, or the port is wrong", address)
	}
	if e, ok := errors.AsType[net.Error](err); ok && e.Timeout() {
		return fmt.Errorf("%s does not answer: the host is down, or a firewall is in the way", address)
	}
	return fmt.Errorf("%s cannot be reached: %w", address, err)
}

func explainTLS(address string, err error, identified bool) error {
	failure, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, certs.ErrRevoked):
		return fmt.Errorf("the certificate of %s is revoked", address)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return fmt.Errorf("the certificate of %s is not trusted: put its issuer in tls.ca or tls.ca_file", address)
	case unverified:
		return fmt.Errorf("the certificate of %s is not trusted: %w", address, failure.Err)
	case IsAlert(err) && identified:
		return fmt.Errorf("%s refused the TLS handshake, probably for the client certificate: %w", address, err)
	case IsAlert(err):
		return fmt.Errorf("%s refused the TLS handshake, and probably wants a client certificate: %w", address, err)
	}
	return fmt.Errorf("%s does not answer in TLS, and is probably a plain text port: %w", address, err)
}

// IsAlert reports whether err is a TLS peer's refusal.
func IsAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" // crypto/tls has no type for it
}
