//go:build cgo

package node_test

import (
	"strings"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/payload/registry/registrytest"
)

func TestAConfinedScriptKeepsToTheSubjectOfALentRegistry(t *testing.T) {
	const far = master + "/Kafka"
	s, schemas := newSite(t, logEach), registrytest.Start(t, registrytest.Options{})
	kafka, err := ck.NewMockCluster(1)
	s.check(err)
	defer kafka.Close()
	s.check(kafka.CreateTopic("plant", 1, 1))
	s.ctl("create", "Connection", far, "kafka.bootstrap_servers="+kafka.BootstrapServers(), "kafka.schema_registry.url="+schemas.Settings().URL)
	s.ctl("set", buffer, "sink.kafka.connection="+far, "sink.kafka.topic=plant")
	s.ctl("--token="+s.addUser("local", "--role=admin", "--under", plant), "set", buffer, `script=local iter = ...
		for id in iter() do
			for _, subject in ipairs{"", "plant-value", "plant", "other-value"} do
				print((pcall(iter.encode, iter, {encoding = "registry", subject = subject})))
			end
			iter:ack(id)
		end`)
	s.push(line, 1, 1)
	s.awaitPrinted(buffer, "true", "true", "false", "false")
	expect(s, "the subjects", strings.Join(schemas.Subjects(), " "), "plant-value")
}
