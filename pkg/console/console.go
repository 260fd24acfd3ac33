// Package console is the web console: its pages, its logins, and a bridge from JSON to the gRPC API.
//
// It is a client of that API like any other. Each call carries the user's token, so the
// node's guards decide what it may do, and the console adds no right of its own.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"time"

	"google.golang.org/grpc"
)

// Prefix starts the path of all that the console serves.
const Prefix = "/console/"

// policy lets a page load only the console's own files, and never turn text into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed web
var embedded embed.FS

type console struct {
	node     grpc.ClientConnInterface
	sessions *sessions
}

// New serves the console below Prefix. The caller must refuse other sites' requests, as http.CrossOriginProtection does.
func New(node grpc.ClientConnInterface, now func() time.Time) http.Handler {
	c := &console{node: node, sessions: newSessions(now)}
	files, _ := fs.Sub(embedded, "web") // fails only for a malformed name
	mux := http.NewServeMux()
	mux.Handle("GET "+Prefix, http.StripPrefix(Prefix, http.FileServerFS(files)))
	mux.Handle("POST "+Prefix+"login", answering(c.logIn))
	mux.Handle("POST "+Prefix+"logout", answering(c.logOut))
	mux.Handle("POST "+Prefix+"session", answering(c.describe))
	mux.Handle("POST "+Prefix+"call/{service}/{method}", answering(c.bridge))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		mux.ServeHTTP(w, r)
	})
}
