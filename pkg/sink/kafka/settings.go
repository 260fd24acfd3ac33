package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"penstock/pkg/kind"
	"penstock/pkg/sink/certs"
	"penstock/pkg/sink/template"
)

const defaultMessageMax = 1_000_000 // librdkafka's

// cluster is a sink's settings for one of its clusters.
type cluster struct {
	kind.Kafka
	props     map[string]string // librdkafka's, less what connect loads
	positions string            // a transactional sink's topic for them
}

// templates parses the sink's topic and key.
func templates(cfg kind.Kafka) (topic, key template.Template, err error) {
	if topic, err = template.Parse(cfg.Topic, template.KafkaTopic); err != nil {
		return topic, key, fmt.Errorf("topic: %w", err)
	}
	if key, err = template.Parse(cfg.Key, template.Key); err != nil {
		return topic, key, fmt.Errorf("key: %w", err)
	}
	return topic, key, nil
}

// clustersOf checks cfg, and returns the primary cluster and any failover.
func clustersOf(cfg kind.Kafka) ([]cluster, error) {
	if cfg.Timeout <= 0 {
		return nil, errors.New("timeout must be positive")
	}
	_, _, err := templates(cfg)
	if err := cmp.Or(err, cfg.Validate(), cfg.TopicCreation.Validate()); err != nil {
		return nil, err
	}
	primary, err := newCluster(cfg)
	if err != nil || cfg.Failover == nil {
		return []cluster{primary}, err
	}
	cfg.KafkaCluster = cfg.Failover.KafkaCluster
	second, err := newCluster(cfg)
	if err != nil {
		return nil, fmt.Errorf("failover: %w", err)
	}
	return []cluster{primary, second}, nil
}

func newCluster(cfg kind.Kafka) (cluster, error) {
	if err := checkCluster(cfg.KafkaCluster); err != nil {
		return cluster{}, err
	}
	creation := cfg.TopicCreation
	c := cluster{Kafka: cfg, props: map[string]string{
		// Idempotence makes retries neither repeat nor reorder, and the gapless
		// guarantee stops the producer rather than go on past a failed message.
		"enable.idempotence":       "true",
		"enable.gapless.guarantee": "true",
		"message.timeout.ms":       "0", // the sink keeps the time
		// Unlike murmur2_random, this also keeps keyless messages in order.
		"partitioner": "murmur2",
		// A topic that the broker creates unasked has the broker's defaults.
		"allow.auto.create.topics": strconv.FormatBool(creation.Enabled && creation.Partitions < 0 && creation.ReplicationFactor < 0),

		// The user may change the rest.
		"linger.ms":                         "0",
		"reconnect.backoff.max.ms":          "1000",
		"topic.metadata.propagation.max.ms": "3000", // until a missing topic is an error
		"socket.keepalive.enable":           "true",
		"socket.nagle.disable":              "true",
	}}
	named := tuning(cfg.KafkaTuning)
	maps.Copy(named, access(cfg.KafkaCluster))
	named["client.id"] = cfg.ClientID
	maps.DeleteFunc(named, func(_, value string) bool { return value == "" })
	maps.Copy(c.props, named)
	for _, given := range slices.Sorted(maps.Keys(cfg.Properties)) {
		name, value := canonical(given), cfg.Properties[given]
		why := refusal(name, value)
		if why == "" && named[name] != "" {
			why = "it is set twice, or follows from a property beside properties"
		}
		if why != "" {
			return cluster{}, fmt.Errorf("properties: %s is refused: %s", given, why)
		}
		c.props[name], named[name] = value, value
	}
	if queue, err := strconv.Atoi(c.props["queue.buffering.max.kbytes"]); err == nil && queue < (c.messageMax()+1023)/1024 {
		return cluster{}, errors.New("queue_buffering_max_size (queue.buffering.max.kbytes) is below message_max_bytes, so a large message would wait for ever")
	}
	return c, nil
}

func checkCluster(c kind.KafkaCluster) error {
	switch {
	case len(servers(c)) == 0:
		return errors.New("bootstrap_servers names no broker")
	case strings.Contains(c.BootstrapServers, "@"): // errors and logs show the addresses
		return errors.New("bootstrap_servers must not hold a login: use the sasl section")
	}
	if s := c.SASL; s != nil {
		err := s.Validate()
		if err == nil && s.Kerberos != nil {
			err = s.Kerberos.Validate()
		}
		if err != nil {
			return fmt.Errorf("sasl: %w", err)
		}
	}
	return cmp.Or(certs.Check(c.TLS), c.Validate())
}

func servers(c kind.KafkaCluster) []string {
	return strings.Fields(strings.ReplaceAll(c.BootstrapServers, ",", " "))
}

// tuning translates the properties, giving "" for those that are not set.
func tuning(t kind.KafkaTuning) map[string]string {
	count := func(n, unit int64) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt((n+unit-1)/unit, 10)
	}
	ms := func(d time.Duration) string { return count(int64(d), int64(time.Millisecond)) }
	props := map[string]string{
		"compression.codec":                  t.Compression,
		"linger.ms":                          ms(t.Linger),
		"batch.num.messages":                 count(int64(t.BatchNumMessages), 1),
		"batch.size":                         count(int64(t.BatchSize), 1),
		"max.in.flight":                      count(int64(t.MaxInFlight), 1),
		"message.max.bytes":                  count(int64(t.MessageMaxBytes), 1),
		"queue.buffering.max.messages":       count(int64(t.QueueBufferingMaxMessages), 1),
		"queue.buffering.max.kbytes":         count(int64(t.QueueBufferingMaxSize), 1024),
		"request.timeout.ms":                 ms(t.RequestTimeout),
		"socket.connection.setup.timeout.ms": ms(t.SocketConnectionTimeout),
		"socket.timeout.ms":                  ms(t.SocketTimeout),
	}
	if !t.SocketKeepalive {
		props["socket.keepalive.enable"] = "false"
	}
	if acks := map[string]string{"leader": "1", "none": "0"}[t.Acks]; acks != "" {
		props["acks"], props["enable.idempotence"], props["enable.gapless.guarantee"] = acks, "false", "false"
		props["max.in.flight"] = cmp.Or(props["max.in.flight"], "1") // or a retry could be overtaken
	}
	return props
}

// access translates a cluster's address and security, giving "" for what is not set.
func access(c kind.KafkaCluster) map[string]string {
	props := map[string]string{"bootstrap.servers": c.BootstrapServers, "security.protocol": c.SecurityProtocol}
	if t := c.TLS; t != nil {
		props["ssl.ca.pem"], props["ssl.ca.location"], props["ssl.crl.location"] = t.CA, t.CAFile, t.CRLFile
	}
	login := c.SASL
	if login == nil {
		return props
	}
	props["sasl.mechanisms"], props["sasl.username"], props["sasl.password"] = login.Mechanism, login.Username, login.Password
	if o := login.OIDC; o != nil {
		props["sasl.oauthbearer.method"], props["sasl.oauthbearer.token.endpoint.url"] = "oidc", o.TokenURL
		props["sasl.oauthbearer.client.id"], props["sasl.oauthbearer.client.secret"] = o.ClientID, o.ClientSecret
		props["sasl.oauthbearer.scope"], props["sasl.oauthbearer.extensions"] = o.Scope, o.Extensions
	}
	if login.Unsecured != "" {
		props["enable.sasl.oauthbearer.unsecure.jwt"], props["sasl.oauthbearer.config"] = "true", login.Unsecured
	}
	if k := login.Kerberos; k != nil {
		props["sasl.kerberos.principal"], props["sasl.kerberos.keytab"] = k.Principal, k.KeytabFile
		props["sasl.kerberos.service.name"] = k.ServiceName
	}
	return props
}

// messageMax is the client's limit on a record.
func (c cluster) messageMax() int {
	limit, _ := strconv.ParseInt(c.props["message.max.bytes"], 0, 0) // librdkafka refuses a bad one
	return cmp.Or(int(limit), defaultMessageMax)
}
