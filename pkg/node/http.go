package node

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"penstock/pkg/api"
)

// HTTPAddress is where the node serves HTTP, or "".
func (n *Node) HTTPAddress() string {
	if n.http == nil {
		return ""
	}
	return n.http.Addr().String()
}

func (n *Node) serveHTTP(ctx context.Context) error {
	if n.http == nil {
		return nil
	}
	listener := n.http
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		config := n.keyring.ServerTLS()
		config.ClientAuth = tls.NoClientCert // which browsers would ask their users for
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{
		Handler: api.NewHandler(n.api(n.stage)), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(n.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
