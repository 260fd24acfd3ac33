package node

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"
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
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(n.http); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
