package mqtt

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/url"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"penstock/pkg/sink"
)

// wire3 speaks MQTT 3.1.1 through a paho client that is never allowed to
// reconnect: when it does, it completes tokens that the broker never confirmed,
// and resends in random order.
type wire3 struct {
	socket socket
	client paho.Client
	qos    byte
	retain bool

	life    context.Context // ends with the connection, and says why
	end     context.CancelCauseFunc
	queue   chan publication
	tokens  chan paho.Token
	pending int
}

type publication struct {
	topic   string
	payload []byte
	retain  bool
}

func (d *dialer) connect3(ctx context.Context) (wire, error) {
	s, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, s.abort)()
	w := &wire3{
		socket: s, qos: byte(d.cfg.QoS), retain: d.cfg.Retain,
		queue: make(chan publication, maxWindow), tokens: make(chan paho.Token, maxWindow),
	}
	w.life, w.end = context.WithCancelCause(context.Background())
	w.client = paho.NewClient(paho.NewClientOptions().
		AddBroker("tcp://" + d.broker.address).
		SetCustomOpenConnectionFn(func(*url.URL, paho.ClientOptions) (net.Conn, error) { return s, nil }).
		SetProtocolVersion(4).SetCleanSession(d.cfg.CleanSession).SetAutoReconnect(false).SetConnectRetry(false).
		SetClientID(d.cfg.ClientID).SetUsername(d.cfg.Username).SetPassword(d.cfg.Password).
		SetKeepAlive(d.cfg.KeepAlive).SetPingTimeout(d.cfg.KeepAlive).
		SetConnectTimeout(d.cfg.Timeout).SetWriteTimeout(d.cfg.Timeout).
		SetConnectionLostHandler(func(_ paho.Client, err error) { w.end(err) }))

	token := w.client.Connect().(*paho.ConnectToken)
	if token.Wait(); token.Error() != nil {
		w.abort()
		if code := token.ReturnCode(); code == packets.ErrNetworkError || code == packets.ErrRefusedServerUnavailable {
			return nil, handshakeError(token.Error())
		}
		return nil, fmt.Errorf("%w: %w", errLogin, token.Error())
	}
	go w.feed()
	return w, nil
}

// feed calls Publish on behalf of the sender, because a call that races with
// the loss of the connection blocks for the whole write timeout. For the same
// reason, close does not wait for it.
func (w *wire3) feed() {
	for {
		select {
		case p := <-w.queue:
			w.tokens <- w.client.Publish(p.topic, w.qos, p.retain, p.payload)
		case <-w.life.Done():
			return
		}
	}
}

func (w *wire3) window() int {
	if w.qos == 2 {
		return 10 // brokers limit these without saying so, Mosquitto to 20
	}
	return maxWindow
}

func (w *wire3) room(topic string, _ *sink.Message) int { return maxPacket - 4 - len(topic) }

func (w *wire3) publish(topic string, m *sink.Message) error {
	w.pending++
	w.queue <- publication{topic, bytes.Clone(m.Payload), w.retain || m.Retain} // paho may read it after Send returns
	return nil
}

func (w *wire3) await() error {
	token, ok := receive(w.life, w.tokens)
	if ok {
		receive(w.life, token.Done())
		select {
		case <-token.Done():
			if err := token.Error(); err != nil {
				return lost(err)
			}
			w.pending--
			return nil
		default:
		}
	}
	return lost(context.Cause(w.life))
}

// receive waits for c until ctx ends, preferring what c already holds.
func receive[T any](ctx context.Context, c <-chan T) (v T, ok bool) {
	select {
	case v, ok = <-c:
	default:
		select {
		case v, ok = <-c:
		case <-ctx.Done():
		}
	}
	return v, ok
}

func (w *wire3) abort() {
	w.end(net.ErrClosed)
	w.socket.abort()
}

func (w *wire3) close() {
	if w.pending > 0 {
		w.abort()
	}
	w.end(net.ErrClosed)
	w.client.Disconnect(uint(farewell / time.Millisecond))
	_ = w.socket.tcp.Close() // paho has usually closed it
}
