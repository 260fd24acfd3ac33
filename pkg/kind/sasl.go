package kind

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// The values of SASL.Mechanism that take no password.
const (
	OAuthBearer = "OAUTHBEARER"
	GSSAPI      = "GSSAPI"
)

// SASL is a login to Kafka.
type SASL struct {
	Mechanism string    `json:"mechanism" default:"PLAIN" enum:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI" doc:"How the client proves who it is; GSSAPI needs a dynamic build."`
	Username  string    `json:"username" doc:"Name to log in with, for PLAIN and SCRAM."`
	Password  string    `json:"password" secret:"true" doc:"Password to log in with, for PLAIN and SCRAM."`
	Token     string    `json:"token" secret:"true" doc:"A ready token, for OAUTHBEARER."`
	OIDC      *OIDC     `json:"oidc" doc:"Where to get and renew tokens, for OAUTHBEARER."`
	Unsecured string    `json:"oauthbearer_config" secret:"true" doc:"Claims of an unsigned token for a test cluster, such as principal=admin, for OAUTHBEARER."`
	Kerberos  *Kerberos `json:"kerberos" doc:"The identity for GSSAPI."`
}

// Validate refuses what the mechanism lacks or would ignore.
func (s SASL) Validate() error {
	var given []string
	for name, set := range map[string]bool{
		"username": s.Username != "", "password": s.Password != "", "token": s.Token != "",
		"oidc": s.OIDC != nil, "oauthbearer_config": s.Unsecured != "", "kerberos": s.Kerberos != nil,
	} {
		if set {
			given = append(given, name)
		}
	}
	slices.Sort(given)
	needs, choices := "username and password", []string{"password username"}
	switch s.Mechanism {
	case OAuthBearer:
		needs, choices = "one of oidc, token and oauthbearer_config", []string{"oidc", "token", "oauthbearer_config"}
	case GSSAPI:
		needs, choices = "kerberos", []string{"kerberos"}
	}
	if !slices.Contains(choices, strings.Join(given, " ")) {
		return fmt.Errorf("mechanism %s needs %s, and nothing else", s.Mechanism, needs)
	}
	return nil
}

// OIDC is a login to an OAuth 2 server by client credentials.
type OIDC struct {
	TokenURL     string `json:"token_url" required:"true" doc:"Address of the token endpoint."`
	ClientID     string `json:"client_id" required:"true" doc:"The client's id at that server."`
	ClientSecret string `json:"client_secret" required:"true" secret:"true" doc:"The client's secret."`
	Scope        string `json:"scope" doc:"Scope to ask for."`
	Extensions   string `json:"extensions" doc:"SASL extensions for the broker, as name=value separated by commas."`
}

// Validate refuses a bad address.
func (o OIDC) Validate() error { return checkURL("token_url", o.TokenURL) }

// Kerberos is a client's identity in a Kerberos realm.
type Kerberos struct {
	Principal   string `json:"principal" required:"true" doc:"The client's principal."`
	KeytabFile  string `json:"keytab_file" default:"/etc/krb5.keytab" doc:"Keytab with the principal's key."`
	ServiceName string `json:"service_name" default:"kafka" doc:"Name of the brokers' principal, without host and realm."`
}

// Validate keeps the texts plain, since librdkafka puts them in a shell command.
func (k Kerberos) Validate() error {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/@", r)
	}
	for _, text := range []string{k.Principal, k.KeytabFile, k.ServiceName} {
		if strings.HasPrefix(text, "-") || strings.ContainsFunc(text, special) {
			return errors.New("principal, keytab_file and service_name may hold only letters, digits and . _ - / @, and cannot start with -")
		}
	}
	return nil
}
