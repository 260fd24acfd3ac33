//go:build cgo

package service

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const kafkaVersion = "4.4.0" // also in fetch-services.sh

// Kafka is a one-node Apache Kafka cluster. It creates topics on first use,
// with one partition.
type Kafka struct {
	// Address takes plain connections with no login.
	Address string
	// TLSAddress presents Server, and takes clients that Certificate vouches for.
	TLSAddress string
	// SecureAddress is like TLSAddress, and also takes Username and Password by
	// SASL PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or a Token by OAUTHBEARER.
	SecureAddress string
	// RelayedAddress is like Address, but sends clients on to RelayAddress, where
	// nothing listens until StartRelay.
	RelayedAddress, RelayAddress string
	// Certificate has issued Server.
	Certificate, Server Certificate

	tb      testing.TB
	process *process
}

// StartKafka starts a cluster and waits until it serves. That takes seconds, so
// prefer SharedKafka. Settings are further lines of server.properties.
func StartKafka(tb testing.TB, settings ...string) *Kafka {
	tb.Helper()
	java := kafkaCommand(tb)
	k := &Kafka{
		Address: FreeAddress(tb), TLSAddress: FreeAddress(tb), SecureAddress: FreeAddress(tb),
		RelayedAddress: FreeAddress(tb), RelayAddress: FreeAddress(tb), Certificate: NewCertificate(tb), tb: tb,
	}
	k.Server = k.Certificate.Issue(tb)
	controller := FreeAddress(tb)
	dir := tb.TempDir()
	keys := writeFile(tb, dir, "keys.pem", k.Server.Key+k.Server.Cert)
	config := writeFile(tb, dir, "server.properties", fmt.Sprintf(kafkaConfig,
		k.Address, k.SecureAddress, controller, filepath.Join(dir, "data"),
		keys, k.Certificate.CertFile, Username, Password,
		k.TLSAddress, k.RelayedAddress, k.RelayAddress)+strings.Join(settings, "\n"))

	argv := java("kafka.tools.StorageTool", "format", "--config", config, "--cluster-id", "cGVuc3RvY2stdGVzdGluZw",
		"--add-scram", fmt.Sprintf("SCRAM-SHA-256=[name=%s,password=%s]", Username, Password),
		"--add-scram", fmt.Sprintf("SCRAM-SHA-512=[name=%s,password=%s]", Username, Password))
	if out, err := exec.CommandContext(tb.Context(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
		tb.Fatalf("format Kafka's storage: %v\n%s", err, out)
	}
	k.process = newProcess(tb, "Kafka", dir, java("kafka.Kafka", config)...)
	k.Start()
	return k
}

// kafkaCommand returns what makes the command line of one of Kafka's classes.
func kafkaCommand(tb testing.TB) func(args ...string) []string {
	tb.Helper()
	java, err := exec.LookPath("java")
	if err != nil {
		missing(tb, "Java", "install version 17 or later (Debian: default-jre-headless)")
	}
	cache, err := os.UserCacheDir()
	must(tb, err)
	jars := filepath.Join(cache, "penstock", "kafka-"+kafkaVersion)
	if _, err := os.Stat(jars); err != nil {
		missing(tb, "Kafka", "run integration/fetch-services.sh")
	}
	return func(args ...string) []string {
		return append([]string{
			java, "-Xms256m", "-Xmx512m",
			// These favour a fast start over peak speed.
			"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars, "*"),
		}, args...)
	}
}

// With returns the same cluster, reporting failures to a subtest.
func (k *Kafka) With(tb testing.TB) *Kafka {
	view := *k
	view.tb = tb
	return &view
}

// Start starts the cluster again, on the same ports and with the same data.
func (k *Kafka) Start() {
	k.tb.Helper()
	k.process.start(k.tb, k.serving)
}

// Stop shuts the cluster down cleanly.
func (k *Kafka) Stop() {
	k.tb.Helper()
	k.process.stop(k.tb, syscall.SIGTERM)
}

// Kill ends the cluster with SIGKILL.
func (k *Kafka) Kill() {
	k.tb.Helper()
	k.process.stop(k.tb, syscall.SIGKILL)
}

// A short broker session lets a killed node register again at once.
const kafkaConfig = `
process.roles=broker,controller
node.id=1
listeners=OPEN://%[1]s,SECURE://%[2]s,TLS://%[9]s,RELAYED://%[10]s,CONTROLLER://%[3]s
advertised.listeners=OPEN://%[1]s,SECURE://%[2]s,TLS://%[9]s,RELAYED://%[11]s
listener.security.protocol.map=OPEN:PLAINTEXT,SECURE:SASL_SSL,TLS:SSL,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=OPEN
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[3]s
log.dirs=%[4]s

authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
ssl.keystore.type=PEM
ssl.keystore.location=%[5]s
ssl.truststore.type=PEM
ssl.truststore.location=%[6]s
listener.name.tls.ssl.client.auth=required
listener.name.secure.ssl.client.auth=required
listener.name.secure.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.secure.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_%[7]s="%[8]s";
listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;

broker.heartbeat.interval.ms=250
broker.session.timeout.ms=3000
group.initial.rebalance.delay.ms=0
group.consumer.heartbeat.interval.ms=500
group.consumer.min.heartbeat.interval.ms=500
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
background.threads=2
`
