package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	netmail "net/mail"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wneessen/go-mail"

	"penstock/pkg/input"
	"penstock/pkg/kind"
	"penstock/pkg/sink/certs"
	"penstock/pkg/wake"
)

const (
	mailTimeout = 15 * time.Second
	// A mail lists this many tombstones, and counts the rest.
	listedTombstones = 100
)

// mailer tells of tombstones from a goroutine of its own, so that no mail server holds up a record.
type mailer struct {
	*kind.Email
	path, topic string
	warn        func(string)
	woken       chan struct{}

	mu    sync.Mutex
	count int
	lines []string
}

func newMailer(email *kind.Email, path, topic string, warn func(string)) *mailer {
	return &mailer{Email: email, path: path, topic: topic, warn: warn, woken: make(chan struct{}, 1)}
}

func (m *mailer) add(tombstone *input.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.count++; len(m.lines) < listedTombstones {
		at := time.Unix(0, tombstone.Time).UTC().Format(time.RFC3339Nano)
		m.lines = append(m.lines, fmt.Sprintf("partition %d, offset %d, at %s, key %.200q", tombstone.Partition, tombstone.Offset, at, tombstone.Key))
	}
	wake.Signal(m.woken)
}

// run ends with a last, short try at what is untold.
func (m *mailer) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-m.woken:
			m.flush(ctx)
			wake.After(ctx, m.Interval)
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainPatience)
	defer cancel()
	m.flush(ctx)
}

func (m *mailer) flush(ctx context.Context) {
	m.mu.Lock()
	count, lines := m.count, m.lines
	m.mu.Unlock()
	if count == 0 {
		return
	}
	message, err := newMessage(m.Email)
	if err == nil {
		message.Subject(cmp.Or(m.Subject, "Tombstones in the Kafka topic "+m.topic))
		body := fmt.Sprintf("%s has skipped tombstones in the topic %s (%d):\n\n%s\n", m.path, m.topic, count, strings.Join(lines, "\n"))
		if count > len(lines) {
			body += fmt.Sprintf("and %d more\n", count-len(lines))
		}
		message.SetBodyString(mail.TypeTextPlain, body)
		err = sendMail(ctx, m.Email, message)
	}
	if err != nil {
		m.warn(fmt.Sprintf("the e-mail about tombstones (%d) waits for another try: %v", count, err))
		wake.Signal(m.woken)
		return
	}
	m.warn("")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.count, m.lines = m.count-count, m.lines[len(lines):]
}

func newMessage(email *kind.Email) (*mail.Msg, error) {
	from, err := netmail.ParseAddress(email.From)
	if err != nil {
		return nil, fmt.Errorf("from: %.200q is not an address: %w", email.From, err)
	}
	to, err := netmail.ParseAddressList(email.To)
	if err != nil {
		return nil, fmt.Errorf("to: %.200q is not a list of addresses: %w", email.To, err)
	}
	message := mail.NewMsg(mail.WithNoDefaultUserAgent())
	message.FromMailAddress(from)
	message.ToMailAddress(to...)
	return message, nil
}

func splitServer(server string) (host string, port int, err error) {
	host, digits, _ := net.SplitHostPort(server)
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || host == "" || number == 0 {
		return "", 0, fmt.Errorf("server: %.200q is not host:port", server)
	}
	return host, int(number), nil
}

// sendMail only connects and logs in, if it has no messages.
func sendMail(ctx context.Context, email *kind.Email, messages ...*mail.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, mailTimeout)
	defer cancel()
	host, port, err := splitServer(email.Server)
	if err != nil {
		return err
	}
	conf, err := certs.Config(email.TLS)
	if err != nil {
		return err
	}
	conf.ServerName = host
	// The library heeds ctx only while it dials, and leaves the connection open after a failed greeting.
	dial := func(dialing context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialing, network, address)
		if err != nil {
			return nil, err
		}
		if context.AfterFunc(ctx, func() { conn.Close() }); email.Security == "tls" {
			return tls.Client(conn, conf), nil
		}
		return conn, nil
	}
	options := []mail.Option{mail.WithPort(port), mail.WithTimeout(mailTimeout), mail.WithTLSConfig(conf), mail.WithDialContextFunc(dial)}
	if email.Security != "starttls" {
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if email.Username != "" {
		options = append(options, mail.WithUsername(email.Username), mail.WithPassword(email.Password),
			mail.WithOpportunisticSMTPAuth(mail.SMTPAuthSCRAMSHA256, mail.SMTPAuthPlain, mail.SMTPAuthLogin, mail.SMTPAuthCramMD5))
	}
	client, err := mail.NewClient(host, options...)
	if err != nil {
		return err
	}
	return client.DialAndSendWithContext(ctx, messages...)
}
