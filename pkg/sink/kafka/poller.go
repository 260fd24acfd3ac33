//go:build cgo

package kafka

// void rd_kafka_queue_yield(void *queue); // of librdkafka's stable interface
import "C"

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// eventPoll is the Go client's own step from librdkafka's queue to a channel. A test holds it to this signature.
//
//go:linkname eventPoll github.com/confluentinc/confluent-kafka-go/v2/kafka.(*handle).eventPoll
func eventPoll(handle unsafe.Pointer, events chan ck.Event, timeoutMs, maxEvents int, stop chan bool) (ck.Event, bool)

// poller stands in for the Go client's goroutine that calls eventPoll. That one returns from C every 100 ms to see
// whether it should stop, which is nine tenths of an idle producer's cost. This one is woken instead.
type poller struct {
	queue    unsafe.Pointer // nil until it has taken over
	stopping atomic.Bool
	running  sync.WaitGroup
}

// takeOver acts once, and must come before the first message: the goroutine that it stops may drop an event as it goes.
// Once the cluster has answered, that can only be an error that does not matter or that the next call gives too.
func (p *poller) takeOver(producer *ck.Producer) {
	if p.queue != nil || producer.Logs() != nil { // the log's goroutine polls too, and could take the other's signal
		return
	}
	const forever, burst = -1, 1000
	private := reflect.ValueOf(producer).Elem()
	handle, stop := private.FieldByName("handle"), *(*chan bool)(private.FieldByName("pollerTermChan").Addr().UnsafePointer())
	p.queue = handle.FieldByName("rkq").UnsafePointer()
	C.rd_kafka_queue_yield(p.queue)
	stop <- true // Close will close it
	p.running.Go(func() {
		for !p.stopping.Load() {
			eventPoll(handle.Addr().UnsafePointer(), producer.Events(), forever, burst, nil)
		}
	})
}

// close comes before the producer's, while its events are still drained.
func (p *poller) close() {
	if p.stopping.Store(true); p.queue != nil {
		C.rd_kafka_queue_yield(p.queue) // which holds for the next poll if none is waiting
		p.running.Wait()
	}
}
