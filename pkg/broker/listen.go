package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"penstock/pkg/actor"
	"penstock/pkg/broker/packet"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink/certs"
	"penstock/pkg/wake"
)

// listener is one of a broker's ports. One that fails is tried again, and the others work meanwhile.
type listener struct {
	property, scheme, address string
	secure, web               bool
	origins                   []string

	stop   context.CancelCauseFunc
	done   chan struct{} // closed once its clients have left
	socket net.Listener
	state  atomic.Pointer[listening]
}

// listening is where a listener is, or why it is not.
type listening struct {
	address net.Addr
	err     error
}

func listenersOf(spec *kind.Broker) []*listener {
	return slices.DeleteFunc([]*listener{
		{property: "listen", scheme: "tcp", address: spec.Listen},
		{property: "listen_tls", scheme: "tls", address: spec.ListenTLS, secure: true},
		{property: "listen_ws", scheme: "ws", address: spec.ListenWS, web: true, origins: spec.Origins},
		{property: "listen_wss", scheme: "wss", address: spec.ListenWSS, secure: true, web: true, origins: spec.Origins},
	}, func(l *listener) bool { return l.address == "" })
}

func (l *listener) same(other *listener) bool {
	return l.property == other.property && l.address == other.address && slices.Equal(l.origins, other.origins)
}

// ports is the listeners that one version of the broker's object asks for.
type ports struct {
	object    *model.Object
	listeners []*listener
}

// listen closes and opens listeners as a tree says. The others keep their clients.
func (r *run) listen(ctx context.Context, tree *model.Tree, working *sync.WaitGroup) {
	old, next := r.ports.Load(), &ports{object: tree.ByID(r.id)}
	if next.object == old.object || next.object == nil {
		return
	}
	// One that is being removed has none, or it would acknowledge messages up to its end, and never pass on the last.
	if !next.object.Removing {
		next.listeners = listenersOf(next.object.Spec.(*kind.Broker))
	}
	for _, l := range old.listeners {
		if i := slices.IndexFunc(next.listeners, l.same); i >= 0 {
			next.listeners[i] = l
		} else {
			l.stop(packet.Faultf(packet.ShuttingDown, "the broker's listener is closing"))
			<-l.done
		}
	}
	for _, l := range next.listeners {
		if l.done == nil {
			var serving context.Context
			serving, l.stop = context.WithCancelCause(ctx)
			l.done = make(chan struct{})
			l.open(r)
			working.Go(func() { defer close(l.done); l.keepServing(serving, r) })
		}
	}
	r.ports.Store(next)
}

func (l *listener) open(r *run) {
	var err error
	if l.secure {
		err = r.checkCertificate()
	}
	if err == nil {
		l.socket, err = net.Listen("tcp", l.address)
	}
	if err != nil {
		l.fail(r, err)
		return
	}
	if l.secure {
		l.socket = tls.NewListener(l.socket, &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: r.certificate})
	}
	l.state.Store(&listening{address: l.socket.Addr()})
	r.log.Info("the broker is listening", "address", l.scheme+"://"+l.socket.Addr().String())
}

func (l *listener) fail(r *run, err error) {
	l.socket, err = nil, fmt.Errorf("%s: %w", l.property, err)
	if last := l.state.Swap(&listening{err: err}); last == nil || last.err == nil || last.err.Error() != err.Error() {
		r.log.Error("the broker cannot listen", "error", err)
	}
}

// certificate reads the settings and their files for each handshake, so that a new one needs no restart.
func (r *run) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	object := r.policy.Load().object
	if object.Spec.(*kind.Broker).TLS == nil {
		return r.env.Certificate(hello)
	}
	object, err := actor.WithSecrets(object)
	if err != nil {
		return nil, err
	}
	certificate, err := certs.Identity(object.Spec.(*kind.Broker).TLS.Identity())
	return certificate, cmp.Or(errors.Unwrap(err), err) // certs speaks of a client's
}

func (r *run) checkCertificate() error {
	if r.policy.Load().spec.TLS == nil {
		return nil
	} else if _, err := r.certificate(&tls.ClientHelloInfo{}); err != nil {
		return fmt.Errorf("the broker's certificate: %w", err)
	}
	return nil
}

// keepServing returns once ctx and all its connections have ended.
func (l *listener) keepServing(ctx context.Context, r *run) {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		if socket := l.socket; socket != nil {
			stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
			err := l.serve(ctx, r, &clients)
			stop()
			if _ = socket.Close(); ctx.Err() == nil {
				l.fail(r, err)
			}
		}
		if !wake.After(ctx, retryDelay) {
			return
		}
		l.open(r)
	}
}

func (l *listener) serve(ctx context.Context, r *run, clients *sync.WaitGroup) error {
	admit := func(conn net.Conn, peer string) {
		clients.Go(func() { r.server.Serve(ctx, conn, l.secure || isLoopback(peer)) })
	}
	if l.web {
		return l.serveWeb(ctx, r, admit)
	}
	for {
		conn, err := l.socket.Accept()
		if err != nil {
			return err
		}
		admit(conn, conn.RemoteAddr().String())
	}
}

func isLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// serveWeb takes WebSocket connections at any path.
func (l *listener) serveWeb(ctx context.Context, r *run, admit func(net.Conn, string)) error {
	const patience = 10 * time.Second
	// Closing the server does not wait for its handlers, and none may admit a client after the return.
	var open sync.RWMutex
	closed := false
	server := &http.Server{
		ReadHeaderTimeout: patience, IdleTimeout: patience, MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			socket, err := websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}, OriginPatterns: l.origins})
			if err != nil {
				return // it has answered with the reason
			}
			open.RLock()
			defer open.RUnlock()
			if closed {
				_ = socket.CloseNow()
				return
			}
			admit(webConn{websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), socket}, request.RemoteAddr)
		}),
	}
	err := errors.Join(server.Serve(l.socket), server.Close())
	open.Lock()
	defer open.Unlock()
	closed = true
	return err
}

// webConn closes without waiting for the client's answer, since MQTT has said all that there is to say.
type webConn struct {
	net.Conn
	socket *websocket.Conn
}

func (c webConn) Close() error {
	err := c.socket.CloseNow()
	_ = c.Conn.Close() // only stops its timers
	return err
}
