package service

import (
	"crypto/tls"
	"encoding/base64"
	"net"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// SMTP is a mail server that keeps what it is sent. It offers STARTTLS, and takes Username and Password by PLAIN.
type SMTP struct {
	// Address greets in plain text, and TLSAddress within TLS.
	Address, TLSAddress string
	Certificate         Certificate
	// Mute makes it take new connections and say nothing.
	Mute atomic.Bool

	conf  *tls.Config
	mu    sync.Mutex
	mails []Mail
}

// Mail is one as it arrived.
type Mail struct {
	Recipients          []string
	Data                string
	Encrypted, LoggedIn bool
}

// StartSMTP serves until the test ends.
func StartSMTP(tb testing.TB) *SMTP {
	tb.Helper()
	s := &SMTP{Certificate: NewCertificate(tb)}
	pair, err := tls.X509KeyPair([]byte(s.Certificate.Cert), []byte(s.Certificate.Key))
	must(tb, err)
	s.conf = &tls.Config{Certificates: []tls.Certificate{pair}}
	for _, address := range []*string{&s.Address, &s.TLSAddress} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(tb, err)
		tb.Cleanup(func() { listener.Close() })
		*address = listener.Addr().String()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				go s.serve(conn, address == &s.TLSAddress)
			}
		}()
	}
	return s
}

// Mails gives all so far.
func (s *SMTP) Mails() []Mail {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.mails)
}

func (s *SMTP) serve(conn net.Conn, encrypted bool) {
	defer conn.Close()
	mail, text := Mail{Encrypted: encrypted}, textproto.NewConn(conn)
	if encrypted {
		text = textproto.NewConn(tls.Server(conn, s.conf))
	}
	say := func(line string) { _ = text.PrintfLine("%s", line) } // the next read fails too
	if !s.Mute.Load() {
		say("220 ready")
	}
	for line, err := text.ReadLine(); err == nil; line, err = text.ReadLine() {
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "EHLO":
			say("250-hello\r\n250-STARTTLS\r\n250 AUTH PLAIN")
		case "STARTTLS":
			say("220 go on")
			text, mail.Encrypted = textproto.NewConn(tls.Server(conn, s.conf)), true
		case "AUTH":
			mail.LoggedIn = rest == "PLAIN "+base64.StdEncoding.EncodeToString([]byte("\x00"+Username+"\x00"+Password))
			say(map[bool]string{true: "235 welcome", false: "535 wrong login"}[mail.LoggedIn])
		case "RCPT":
			mail.Recipients = append(mail.Recipients, strings.Trim(strings.TrimPrefix(rest, "TO:"), "<>"))
			say("250 ok")
		case "DATA":
			say("354 go on")
			data, _ := text.ReadDotBytes()
			mail.Data = string(data)
			s.mu.Lock()
			s.mails = append(s.mails, mail)
			s.mu.Unlock()
			say("250 ok")
		case "QUIT":
			say("221 bye")
		default:
			say("250 ok")
		}
	}
}
