package service

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// Token returns an unsigned JSON Web Token for Username, which Kafka's secure
// listener takes for as long as it lasts.
func Token(lasting time.Duration) string {
	encode, now := base64.RawURLEncoding.EncodeToString, time.Now()
	claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, Username, now.Add(-time.Hour).Unix(), now.Add(lasting).Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

// StartOIDC starts a mock token endpoint and returns its URL. It grants a Token
// to the client Username, whose secret is Password, for the given scope.
func StartOIDC(tb testing.TB, scope string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, secret, _ := r.BasicAuth()
		if id != Username || secret != Password || r.PostFormValue("grant_type") != "client_credentials" || r.PostFormValue("scope") != scope {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, Token(time.Hour))
	}))
	tb.Cleanup(server.Close)
	return server.URL + "/token"
}
