package kind

import (
	"errors"
	"net/url"
)

// SchemaRegistry is the Confluent Schema Registry of one Kafka cluster. The ids
// that it issues mean nothing on another cluster.
type SchemaRegistry struct {
	URL      string `json:"url" required:"true" doc:"Address of the registry, such as https://registry:8081."`
	Username string `json:"username" doc:"Name or API key to log in with."`
	Password string `json:"password" secret:"true" doc:"Password or API secret to log in with."`
	TLS      *TLS   `json:"tls" doc:"Certificates for an https:// registry."`
}

// Validate refuses a bad address, and settings that it would ignore.
func (r SchemaRegistry) Validate() error {
	if err := checkURL("url", r.URL); err != nil {
		return err
	}
	address, _ := url.Parse(r.URL)
	switch {
	case r.TLS != nil && address.Scheme != "https":
		return errors.New("tls needs a url that starts with https://")
	case r.Password != "" && r.Username == "":
		return errors.New("password needs a username")
	}
	return nil
}

// checkURL never quotes the text, which may hold a password.
func checkURL(property, text string) error {
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "":
		return errors.New(property + " must be an address that starts with http:// or https://")
	case address.User != nil:
		return errors.New(property + " must not hold a login, which would show in reads and logs")
	}
	return nil
}
