package kind

import (
	"errors"
	"fmt"
	"strings"
)

// Sink is a store's connection to Kafka or to an MQTT broker.
//
// Each destination embeds a connection struct, which holds all that several
// objects could share, and is taken whole from one place: mixing one object's
// address with another's login would send the secret where its owner did not.
type Sink struct {
	Kafka *Kafka `json:"kafka" doc:"Sends messages to a Kafka cluster."`
	MQTT  *MQTT  `json:"mqtt" doc:"Sends messages to an MQTT broker."`
}

// HasBroker reports whether a sink, which may be nil, names anywhere to send to.
func (s *Sink) HasBroker() bool { return s != nil && (s.Kafka != nil || s.MQTT != nil) }

// Validate refuses a sink with two destinations.
func (s Sink) Validate() error {
	if s.Kafka != nil && s.MQTT != nil {
		return errors.New("set kafka or mqtt, not both")
	}
	return nil
}

// TLS holds a client's certificates, each as text or as a file on the machine
// that runs the object.
type TLS struct {
	CA               string `json:"ca" doc:"Certificates to trust, as PEM; the system's when neither this nor ca_file is set."`
	CAFile           string `json:"ca_file" doc:"PEM file of certificates to trust."`
	CRL              string `json:"crl" doc:"Revocation lists, as PEM; one must come from the issuer of the server's certificate."`
	CRLFile          string `json:"crl_file" doc:"PEM file of revocation lists."`
	Cert             string `json:"cert" doc:"Client certificate, as PEM."`
	CertFile         string `json:"cert_file" doc:"PEM file of the client certificate."`
	Key              string `json:"key" secret:"true" doc:"Private key of the client certificate, as PEM."`
	KeyFile          string `json:"key_file" doc:"PEM file of the client certificate's private key."`
	KeyPassword      string `json:"key_password" secret:"true" doc:"Password of an encrypted private key."`
	Keystore         string `json:"keystore" secret:"true" doc:"Client certificate and key, as PKCS#12 in base64."`
	KeystoreFile     string `json:"keystore_file" doc:"PKCS#12 file of the client certificate and key."`
	KeystorePassword string `json:"keystore_password" secret:"true" doc:"Password of the keystore."`
}

// Validate refuses a part given twice, and one that lacks its counterpart.
func (t TLS) Validate() error {
	for _, part := range [][3]string{
		{"ca", t.CA, t.CAFile}, {"crl", t.CRL, t.CRLFile}, {"cert", t.Cert, t.CertFile},
		{"key", t.Key, t.KeyFile}, {"keystore", t.Keystore, t.KeystoreFile},
	} {
		if part[1] != "" && part[2] != "" {
			return fmt.Errorf("set %[1]s or %[1]s_file, not both", part[0])
		}
		if strings.Contains(part[2], "-----BEGIN") { // a file's name is no secret
			return fmt.Errorf("%[1]s_file names a file: PEM text belongs in %[1]s", part[0])
		}
	}
	cert, key, keystore := t.Cert+t.CertFile != "", t.Key+t.KeyFile != "", t.Keystore+t.KeystoreFile != ""
	switch {
	case cert != key:
		return errors.New("a client certificate and its key must be set together")
	case cert && keystore:
		return errors.New("set a keystore or a certificate and key, not both")
	case t.KeyPassword != "" && !key:
		return errors.New("key_password needs a key")
	case t.KeystorePassword != "" && !keystore:
		return errors.New("keystore_password needs a keystore")
	}
	return nil
}
