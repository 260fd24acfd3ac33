package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"

	"penstock/pkg/sink/certs"
	"penstock/pkg/sink/internal/driver"
	"penstock/pkg/sink/internal/reach"
)

// endpoint is where a broker listens.
type endpoint struct {
	host, address string
	secure        bool
}

func parseEndpoint(broker string) (endpoint, error) {
	// The text is not quoted back, as it may hold a password.
	malformed := errors.New("broker must be tcp://host:port or tls://host:port")
	u, err := url.Parse(broker)
	if err != nil || u.Hostname() == "" || len(u.Path) > 1 {
		return endpoint{}, malformed
	}
	if u.User != nil {
		return endpoint{}, errors.New("broker must not hold a login: set username and password")
	}
	e, port := endpoint{host: u.Hostname()}, u.Port()
	switch u.Scheme {
	case "tcp", "mqtt":
		port = cmp.Or(port, "1883")
	case "tls", "ssl", "mqtts":
		port, e.secure = cmp.Or(port, "8883"), true
	default:
		return endpoint{}, malformed
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return endpoint{}, malformed
	}
	e.address = net.JoinHostPort(e.host, port)
	return e, nil
}

// socket is a connection to the broker, with or without TLS.
type socket struct {
	net.Conn
	tcp *net.TCPConn
}

// abort closes the socket at once. The kernel drops what it has not sent, which
// could otherwise arrive behind the resend on the next connection.
func (s socket) abort() {
	_ = s.tcp.SetLinger(0) // fails only if already closed
	_ = s.tcp.Close()
}

// loadTLS gives nil for a plain connection. It reads the files each time, so a
// renewed certificate needs no restart.
func (d *dialer) loadTLS() (*tls.Config, error) {
	if !d.broker.secure {
		return nil, nil
	}
	conf, err := certs.Config(d.cfg.TLS)
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	conf.ServerName = d.broker.host
	return conf, nil
}

func (d *dialer) open(ctx context.Context) (socket, error) {
	conf, err := d.loadTLS()
	if err != nil {
		return socket{}, err
	}
	c, err := new(net.Dialer).DialContext(ctx, "tcp", d.broker.address)
	if err != nil {
		return socket{}, driver.Transient(err)
	}
	tcp := c.(*net.TCPConn)
	s := socket{Conn: promptAcks(tcp), tcp: tcp}
	if conf != nil {
		secured := tls.Client(s.Conn, conf)
		if err := secured.HandshakeContext(ctx); err != nil {
			s.abort()
			return socket{}, handshakeError(err)
		}
		s.Conn = secured
	}
	return s, nil
}

// handshakeError tells a TLS failure, which someone must mend, from an outage.
func handshakeError(err error) error {
	if tlsFailure(err) {
		return err
	}
	return driver.Transient(err)
}

func tlsFailure(err error) bool {
	return reach.IsAlert(err) ||
		errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.As(err, new(tls.RecordHeaderError))
}
