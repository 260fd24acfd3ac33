//go:build cgo

package kafka_test

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink"
	"penstock/pkg/sink/internal/sinktest"
)

// The linker checks only the name.
func TestEventPollIsAsDeclared(t *testing.T) {
	entry := reflect.ValueOf(ck.NewProducer).Pointer()
	file, _ := runtime.FuncForPC(entry).FileLine(entry)
	source, err := os.ReadFile(filepath.Join(filepath.Dir(file), "event.go"))
	const want = "func (h *handle) eventPoll(channel chan Event, timeoutMs int, maxEvents int, termChan chan bool) (Event, bool) {"
	if !strings.Contains(string(source), want) {
		t.Fatalf("the library lacks %s (%v)", want, err)
	}
}

// It counts goroutines, so it is not parallel.
func TestAProducerThatHasSentDoesNotPoll(t *testing.T) {
	polling := func() int {
		var stacks strings.Builder
		must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		return strings.Count(stacks.String(), "/v2/kafka.poller(")
	}
	address := startMock(t, "plant").BootstrapServers()
	before := polling()
	bare, err := ck.NewProducer(&ck.ConfigMap{"log_level": 0})
	must(t, err)
	defer bare.Close()
	sinktest.Deliver(t, open(t, config(address, "plant")), sink.Batch{Messages: make([]sink.Message, 1)})
	sinktest.Eventually(t, "only the bare producer to poll", func() bool { return polling() == before+1 })
}
