package registry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"penstock/integration/service"
	"penstock/pkg/kind"
	"penstock/pkg/payload/registry"
	"penstock/pkg/payload/registry/registrytest"
)

func connect(t *testing.T, settings kind.SchemaRegistry) *registry.Client {
	t.Helper()
	c, err := registry.New(settings)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func wantID(t *testing.T, c *registry.Client, subject, schema string, want uint32) {
	t.Helper()
	if id, err := c.ID(t.Context(), subject, schema); err != nil || id != want {
		t.Errorf("%s under %s: id %d, %v; want %d", schema, subject, id, err, want)
	}
}

func wantError(t *testing.T, c *registry.Client, subject, schema, want string) {
	t.Helper()
	if _, err := c.ID(t.Context(), subject, schema); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v; want %q, and no password", err, want)
	}
}

func TestRegistersAndRefuses(t *testing.T) {
	server := registrytest.Start(t, registrytest.Options{Username: "key", Password: "s3cret", FirstID: 7})
	c := connect(t, server.Settings())
	const odd = "a/b ?#%2F-value"
	wantID(t, c, odd, `"int"`, 7)
	wantID(t, c, odd, `"long"`, 8)
	wantID(t, c, "other", `"int"`, 7)
	if got := server.Subjects(); !slices.Equal(got, []string{odd, "other"}) {
		t.Errorf("subjects %q", got)
	}
	wantError(t, c, odd, `"string"`, "incompatible")
	wantError(t, c, odd, `"nonsense"`, "rejected")

	server.SetReadOnly(true)
	wantID(t, c, odd, `"int"`, 7)
	wantError(t, c, "new", `"int"`, "lacks permission")

	if err := c.Probe(t.Context()); err != nil {
		t.Error(err)
	}
	stranger := connect(t, kind.SchemaRegistry{URL: server.URL + "/", Username: "key", Password: "not s3cret"})
	wantError(t, stranger, odd, `"int"`, "login was refused")
	if refusal, ok := errors.AsType[*registry.Refusal](stranger.Probe(t.Context())); !ok || refusal.Status != http.StatusUnauthorized {
		t.Errorf("the probe gave %v", refusal)
	}
}

func TestMutualTLS(t *testing.T) {
	cert := service.NewCertificate(t)
	pair, err := tls.X509KeyPair([]byte(cert.Cert), []byte(cert.Key))
	if err != nil {
		t.Fatal(err)
	}
	clients := x509.NewCertPool()
	clients.AddCert(pair.Leaf)
	server := registrytest.Start(t, registrytest.Options{TLS: &tls.Config{
		Certificates: []tls.Certificate{pair}, ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert,
	}})
	with := func(conf *kind.TLS) *registry.Client {
		return connect(t, kind.SchemaRegistry{URL: server.URL, TLS: conf})
	}
	wantID(t, with(&kind.TLS{CA: cert.Cert, CertFile: cert.CertFile, KeyFile: cert.KeyFile}), "s", `"int"`, 1)
	wantError(t, with(nil), "s", `"int"`, "certificate")
	wantError(t, with(&kind.TLS{CA: cert.Cert}), "s", `"int"`, server.URL)
}

func TestServersThatAreNoRegistry(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"not a schema registry's": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"has no id":               func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") },
		"HTTP 502":                func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "<html>", http.StatusBadGateway) },
		"HTTP 307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/login", http.StatusTemporaryRedirect)
		},
	} {
		server := httptest.NewServer(handler)
		wantError(t, connect(t, kind.SchemaRegistry{URL: server.URL}), "s", `"int"`, want)
		server.Close()
	}
}

func TestCancellationEndsAWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	answered := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { cancel(); <-answered }))
	defer server.Close()
	defer close(answered)
	if _, err := connect(t, kind.SchemaRegistry{URL: server.URL}).ID(ctx, "s", `"int"`); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
