package mqtt

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"

	"penstock/pkg/kind"
	"penstock/pkg/sink/internal/driver"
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

func (d *dialer) open(ctx context.Context) (socket, error) {
	var conf *tls.Config
	if d.broker.secure {
		var err error // files are read each time, so a renewed certificate needs no restart
		if conf, err = loadTLS(*cmp.Or(d.cfg.TLS, &kind.TLS{})); err != nil {
			return socket{}, fmt.Errorf("tls: %w", err)
		}
		conf.ServerName = d.broker.host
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
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error" || // how crypto/tls reports the peer's alert
		errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.As(err, new(tls.RecordHeaderError))
}

// checkTLS checks the parts that are given as text.
func checkTLS(t kind.TLS) error {
	if err := t.Validate(); err != nil {
		return err
	}
	text := kind.TLS{CA: t.CA}
	if t.Cert != "" && t.Key != "" {
		text.Cert, text.Key = t.Cert, t.Key
	}
	_, err := loadTLS(text)
	return err
}

func loadTLS(t kind.TLS) (*tls.Config, error) {
	ca, caErr := textOrFile(t.CA, t.CAFile)
	cert, certErr := textOrFile(t.Cert, t.CertFile)
	key, keyErr := textOrFile(t.Key, t.KeyFile)
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return nil, err
	}
	conf := new(tls.Config)
	if t.CA+t.CAFile != "" {
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if t.Cert+t.CertFile != "" {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("client certificate: %w", err)
		}
		conf.Certificates = []tls.Certificate{pair}
	}
	return conf, nil
}

func textOrFile(text, file string) ([]byte, error) {
	if file == "" {
		return []byte(text), nil
	}
	return os.ReadFile(file)
}
