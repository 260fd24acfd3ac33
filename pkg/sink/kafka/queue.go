//go:build cgo

package kafka

/*
#include <stdint.h>
#include <stddef.h>

// From librdkafka's stable interface. The Go client links the library, but its header is out of reach.
typedef struct { int err; void *topic; int32_t partition; void *value; size_t value_size; void *key; size_t key_size; int64_t offset; void *own; } message;
void *rd_kafka_queue_new(void *client);
void *rd_kafka_queue_get_partition(void *client, const char *topic, int32_t partition);
void rd_kafka_queue_forward(void *from, void *to);
void rd_kafka_queue_destroy(void *queue);
message *rd_kafka_consume_queue(void *queue, int timeout);
int64_t rd_kafka_message_timestamp(const message *m, int *type);
int rd_kafka_message_headers(const message *m, void **headers);
int rd_kafka_header_get_all(const void *headers, size_t index, const char **name, const void **value, size_t *size);
const char *rd_kafka_message_errstr(const message *m);
void rd_kafka_message_destroy(message *m);

typedef struct { message *message; int64_t millis; void *headers; } fetched;
typedef struct { const char *name; const void *value; size_t size; } header;

// The library's own batch call would count the end of a partition as a record, and skip one after a pause.
static int fetch(void *queue, int timeout, fetched *into, int most, size_t room) {
	int count = 0;
	for (size_t size = 0; count < most && size < room; count++, timeout = 0) {
		message *m = rd_kafka_consume_queue(queue, timeout);
		if (!m) break;
		into[count] = (fetched){m, rd_kafka_message_timestamp(m, NULL), NULL};
		if (!m->err) rd_kafka_message_headers(m, &into[count].headers);
		size += m->key_size + m->value_size;
	}
	return count;
}

static header header_at(void *headers, size_t index) {
	header h = {0};
	rd_kafka_header_get_all(headers, index, &h.name, &h.value, &h.size);
	return h;
}

static void release(fetched *all, int count) {
	for (int i = 0; i < count; i++) rd_kafka_message_destroy(all[i].message);
}
*/
import "C"

import (
	"reflect"
	"unsafe"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink"
)

// One call of Fetch gives up to this many records, and stops once it has this many bytes.
const (
	fetchRecords = 1024
	fetchSize    = 256 << 10
)

// Fetched is a record, or with Err a partition's end or fault. The keys and values of one Fetch share their memory.
type Fetched struct {
	Key, Value []byte // nil if absent
	Headers    []sink.Header
	// Millis is the timestamp, which is negative if there is none.
	Offset, Millis int64
	Partition      int32
	Err            *ck.Error
}

// queue takes records from librdkafka many at a time. The Go client's Poll makes four calls into C
// and five allocations for each, which costs more than decoding and journaling it.
type queue struct {
	client, handle unsafe.Pointer
	fetched        []C.fetched
}

func newQueue(consumer *ck.Consumer) *queue {
	client := reflect.ValueOf(consumer).Elem().FieldByName("handle").FieldByName("rk").UnsafePointer() // which it does not export
	return &queue{client, C.rd_kafka_queue_new(client), make([]C.fetched, fetchRecords)}
}

// Divert makes a partition's records come through Fetch, and not through Poll. Call it before each assignment.
func (q *queue) Divert(topic string, partition int32) {
	name := append([]byte(topic), 0)
	if from := C.rd_kafka_queue_get_partition(q.client, (*C.char)(unsafe.Pointer(&name[0])), C.int32_t(partition)); from != nil {
		C.rd_kafka_queue_forward(from, q.handle)
		C.rd_kafka_queue_destroy(from)
	}
}

// Fetch waits up to timeout milliseconds, and gives what has arrived to take, which must not keep the pointer. Only the polling goroutine may call it.
func (q *queue) Fetch(timeout int, take func(*Fetched)) {
	count := C.fetch(q.handle, C.int(timeout), &q.fetched[0], fetchRecords, fetchSize)
	all, size := q.fetched[:count], 0
	for i := range all {
		size += int(all[i].message.key_size + all[i].message.value_size)
	}
	memory := make([]byte, 0, size)
	keep := func(data unsafe.Pointer, size C.size_t) []byte {
		if data == nil {
			return nil
		}
		from := len(memory)
		memory = append(memory, unsafe.Slice((*byte)(data), size)...)
		return memory[from:len(memory):len(memory)]
	}
	var f Fetched
	for i := range all {
		m := all[i].message
		f = Fetched{Offset: int64(m.offset), Millis: int64(all[i].millis), Partition: int32(m.partition)}
		if m.err != 0 {
			f.Err = new(ck.NewError(ck.ErrorCode(m.err), C.GoString(C.rd_kafka_message_errstr(m)), false))
		} else {
			f.Key, f.Value, f.Headers = keep(m.key, m.key_size), keep(m.value, m.value_size), copyHeaders(all[i].headers)
		}
		take(&f)
	}
	C.release(&q.fetched[0], count)
	clear(all)
}

func copyHeaders(list unsafe.Pointer) (headers []sink.Header) {
	for list != nil {
		h := C.header_at(list, C.size_t(len(headers)))
		if h.name == nil {
			break
		}
		header := sink.Header{Key: C.GoString(h.name)}
		if h.value != nil {
			header.Value = C.GoBytes(h.value, C.int(h.size))
		}
		headers = append(headers, header)
	}
	return headers
}

func (q *queue) destroy() { C.rd_kafka_queue_destroy(q.handle) }
