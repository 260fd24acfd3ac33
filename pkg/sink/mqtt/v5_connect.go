package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"penstock/pkg/sink/internal/driver"
)

var (
	errNoVersion5 = errors.New("the broker does not speak MQTT 5")
	errLogin      = errors.New("login refused")
	errNoAnswer   = errors.New("no answer to an MQTT 5 connect")
)

func (d *dialer) connect5(ctx context.Context, wait time.Duration) (wire, error) {
	s, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, s.abort)()
	w := &wire5{
		socket: s, in: bufio.NewReader(s), out: bufio.NewWriterSize(s, 32<<10),
		qos: byte(d.cfg.QoS), retain: d.cfg.Retain,
		quota: maxWindow, limit: maxPacket, keepAlive: d.cfg.KeepAlive,
		answers: make(chan packets.Packet, maxWindow), closed: make(chan struct{}),
	}
	terms := new(packets.Properties)
	if !d.cfg.CleanSession {
		terms.SessionExpiryInterval = new(uint32(math.MaxUint32)) // never, as under 3.1.1
	}
	ack, err := d.greet5(s, w.in, terms, wait)
	if err == nil {
		err = w.accept(ack)
	}
	if err != nil {
		s.abort()
		return nil, err
	}
	w.workers.Go(w.read)
	w.workers.Go(w.ping)
	return w, nil
}

// greet5 sends CONNECT and returns the broker's answer, unless that is a refusal.
func (d *dialer) greet5(s socket, in *bufio.Reader, terms *packets.Properties, wait time.Duration) (*packets.Connack, error) {
	_ = s.SetReadDeadline(time.Now().Add(wait)) // a closed socket fails the read too
	cfg, out := d.cfg, bufio.NewWriter(s)
	// After a write's error, the read that follows fails as well.
	_, _ = (&packets.Connect{
		ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: cfg.CleanSession, Properties: terms,
		ClientID: cfg.ClientID, KeepAlive: uint16(cfg.KeepAlive / time.Second),
		UsernameFlag: cfg.Username != "", Username: cfg.Username,
		PasswordFlag: cfg.Password != "", Password: []byte(cfg.Password),
	}).WriteTo(out)
	_ = out.Flush()

	head, err := in.Peek(2)
	if bytes.Equal(head, []byte{packets.CONNACK << 4, 2}) {
		return nil, errNoVersion5 // too short for version 5, whatever it says
	}
	var answer *packets.ControlPacket
	if err == nil {
		answer, err = readPacket(in)
	}
	if tlsFailure(err) {
		return nil, err
	}
	if err != nil {
		return nil, driver.Transient(fmt.Errorf("%w: %w", errNoAnswer, err))
	}
	ack, ok := answer.Content.(*packets.Connack)
	if !ok {
		return nil, errNoVersion5
	}
	return ack, refusal5(ack)
}

func refusal5(ack *packets.Connack) error {
	terms := ack.Properties
	switch code := ack.ReasonCode; code {
	case packets.ConnackSuccess:
		return nil
	case 1, // 3.1.1's code for a wrong version
		packets.ConnackUnsupportedProtocolVersion, packets.ConnackMalformedPacket, packets.ConnackProtocolError:
		return errNoVersion5
	case packets.ConnackServerUnavailable, packets.ConnackServerBusy, packets.ConnackConnectionRateExceeded:
		return driver.Transient(reason{code, terms.ReasonString})
	default:
		return fmt.Errorf("%w: %w", errLogin, reason{code, terms.ReasonString})
	}
}

// accept takes on the broker's terms, or says why it cannot.
func (w *wire5) accept(ack *packets.Connack) error {
	terms := ack.Properties
	if q := terms.MaximumQOS; q != nil && *q < w.qos {
		return fmt.Errorf("the broker allows at most qos %d", *q)
	}
	if w.noRetain = terms.RetainAvailable != nil && *terms.RetainAvailable == 0; w.noRetain && w.retain {
		return errors.New("the broker does not allow retain")
	}
	if n := terms.ReceiveMaximum; n != nil && *n > 0 && w.qos > 0 {
		w.quota = min(w.quota, int(*n))
	}
	if n := terms.MaximumPacketSize; n != nil && *n > 0 {
		w.limit = int(min(maxPacket, *n))
	}
	if s := terms.ServerKeepAlive; s != nil && *s > 0 {
		w.keepAlive = time.Duration(*s) * time.Second
	}
	return nil
}

// firstFailure is the lowest reason code that means failure.
const firstFailure = 0x80

// reason is a broker's refusal: a code, and perhaps words of its own.
type reason struct {
	code byte
	text string
}

// blamesMessage reports whether sending the same message again is pointless.
func (r reason) blamesMessage() bool {
	return r.code == packets.DisconnectTopicNameInvalid || r.code == packets.DisconnectPacketTooLarge ||
		r.code == packets.DisconnectPayloadFormatInvalid
}

func (r reason) Error() string {
	meaning := "refused by the broker"
	switch r.code {
	case packets.ConnackInvalidClientID:
		meaning = "invalid client id"
	case packets.ConnackBadUsernameOrPassword:
		meaning = "wrong username or password"
	case packets.ConnackNotAuthorized, packets.ConnackBanned:
		meaning = "permission denied"
	case packets.ConnackServerUnavailable, packets.ConnackServerBusy, packets.DisconnectServerShuttingDown:
		meaning = "the broker is unavailable"
	case packets.DisconnectSessionTakenOver:
		meaning = "another client has the same id"
	case packets.DisconnectTopicNameInvalid, packets.SubackTopicFilterinvalid:
		meaning = "invalid topic"
	case packets.SubackWildcardsubscriptionsnotsupported:
		meaning = "the broker allows no wildcards"
	case packets.SubackSharedSubscriptionnotsupported:
		meaning = "the broker has no shared subscriptions"
	case packets.DisconnectPacketTooLarge:
		meaning = "too large for the broker"
	case packets.DisconnectQuotaExceeded:
		meaning = "quota exceeded"
	case packets.DisconnectPayloadFormatInvalid:
		meaning = "invalid payload"
	}
	if r.text != "" {
		meaning += ": " + r.text
	}
	return fmt.Sprintf("%s (reason code %#x)", meaning, r.code)
}
