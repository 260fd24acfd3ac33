//go:build cgo

package kafka

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
	"penstock/pkg/sink/certs"
)

func (c cluster) name() string { return "kafka " + c.BootstrapServers }

// with returns the cluster with a property changed, or removed if value is "".
func (c cluster) with(name, value string) cluster {
	c.props = maps.Clone(c.props)
	if c.props[name] = value; value == "" {
		delete(c.props, name)
	}
	return c
}

func (c cluster) partitionOf(topic string) int32 {
	if topic == c.positions {
		return 0
	}
	return c.Partition
}

// connect makes a producer or a consumer, with own over the cluster's
// properties. It reads the files each time, so a renewal needs no restart.
func connect[H ck.Handle](to cluster, create func(*ck.ConfigMap) (H, error), own ck.ConfigMap) (none H, err error) {
	conf := ck.ConfigMap{}
	for name, value := range to.props {
		conf[name] = value
	}
	maps.Copy(conf, own)
	if t := to.TLS; t != nil {
		if err := addIdentity(conf, *t); err != nil {
			return none, fmt.Errorf("tls: %w", err)
		}
		if t.CRL != "" { // librdkafka takes only a file, and reads it at once
			file, err := temporary(t.CRL)
			if err != nil {
				return none, fmt.Errorf("tls: crl: %w", err)
			}
			defer os.Remove(file)
			conf["ssl.crl.location"] = file
		}
	}
	handle, err := create(&conf)
	if err != nil {
		return none, fmt.Errorf("configure the client: %w", err)
	}
	if to.SASL != nil && to.SASL.Token != "" {
		// There is no other token to change to, so only the broker judges expiry.
		token := ck.OAuthBearerToken{TokenValue: to.SASL.Token, Principal: "penstock", Expiration: time.Now().AddDate(10, 0, 0)}
		if err := handle.SetOAuthBearerToken(token); err != nil {
			_ = handle.SetOAuthBearerTokenFailure(err.Error()) // the client then reports a failed login
		}
	}
	return handle, nil
}

// addIdentity passes every form of client certificate as plain PEM, which keeps
// keys off the disk and opens the old keystores that OpenSSL 3 refuses.
func addIdentity(conf ck.ConfigMap, t kind.TLS) error {
	identity, err := certs.Identity(t)
	if identity == nil {
		return err
	}
	chain, key, err := certs.PEM(identity)
	conf["ssl.certificate.pem"], conf["ssl.key.pem"] = string(chain), string(key)
	return err
}

func temporary(text string) (path string, err error) {
	file, err := os.CreateTemp("", "penstock")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
	}
	return file.Name(), err
}
