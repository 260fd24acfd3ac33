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

	"penstock/pkg/kind"
	"penstock/pkg/sink/certs"
	"penstock/pkg/wake"
)

// listener is one of a broker's ports. One that fails is tried again, and the others work meanwhile.
type listener struct {
	property, scheme, address string
	secure, web               bool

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
		{property: "listen_ws", scheme: "ws", address: spec.ListenWS, web: true},
		{property: "listen_wss", scheme: "wss", address: spec.ListenWSS, secure: true, web: true},
	}, func(l *listener) bool { return l.address == "" })
}

func (l *listener) open(r *run) {
	var config *tls.Config
	var err error
	if l.secure {
		config, err = r.serverTLS()
	}
	if err == nil {
		l.socket, err = net.Listen("tcp", l.address)
	}
	if err != nil {
		l.fail(r, err)
		return
	}
	if l.secure {
		l.socket = tls.NewListener(l.socket, config)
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

func (r *run) serverTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: r.env.Certificate}
	if r.spec.TLS == nil {
		return config, nil
	}
	// Files are read for each handshake, so that a renewed certificate needs no restart.
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certs.Identity(r.spec.TLS.Identity()) }
	_, err := config.GetCertificate(nil)
	if err != nil {
		return nil, fmt.Errorf("the broker's certificate: %w", cmp.Or(errors.Unwrap(err), err)) // certs speaks of a client's
	}
	return config, nil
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
		if wake.After(ctx, retryDelay); ctx.Err() != nil {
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
			socket, err := websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}, OriginPatterns: r.spec.Origins})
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
