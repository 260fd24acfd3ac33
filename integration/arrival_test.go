//go:build cgo

package integration_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"penstock/integration/service"
	"penstock/pkg/client"
)

// firstTime is that of reading 0, in milliseconds. Each next one is a second later.
const firstTime = 1_700_000_000_000

// reading makes point number n. Its value has seven random digits, so no codec
// can fit it in less than two bytes.
func reading(n int) client.Point {
	value := float64(rand.New(rand.NewPCG(uint64(n), 0)).IntN(10_000_000)) / 100_000
	return client.Point{Item: "temperature", Value: value, Time: time.UnixMilli(firstTime + int64(n)*1000)}
}

func readings(from, to int) (points []client.Point) {
	for n := from; n < to; n++ {
		points = append(points, reading(n))
	}
	return points
}

// outlet is a buffer, with a way to read all that its broker holds.
type outlet struct {
	buffer
	read func() []string
}

func kafkaOutlet(host string, k *service.Kafka, topic string) outlet {
	return outlet{kafkaBuffer(host, k, topic), func() (messages []string) {
		for _, r := range k.Consume(topic) {
			messages = append(messages, string(r.Value))
		}
		return messages
	}}
}

func mqttOutlet(host string, m *service.Mosquitto, topic string) outlet {
	subscriber := m.Subscribe(topic)
	return outlet{mqttBuffer(host, m, topic), func() (messages []string) {
		for _, message := range subscriber.Messages() {
			messages = append(messages, string(message.Payload))
		}
		return messages
	}}
}

// arrivals counts the readings at the broker, and lists those that came again. It
// fails the test unless they run from 0 with no gap and with exact values, and
// each repeat is within the window and has the ids of its first arrival.
func (o outlet) arrivals(t *testing.T) (distinct int, repeats []int) {
	t.Helper()
	var firsts []string
	for _, message := range o.read() {
		n, err := readingNumber(message)
		switch next := len(firsts); {
		case err != nil:
			t.Fatalf("%s sent %.200q: %v", o.path, message, err)
		case n == next:
			firsts = append(firsts, message)
		case n > next || n < max(0, next-window):
			t.Fatalf("%s sent reading %d when %d was due", o.path, n, next)
		case message != firsts[n]:
			t.Fatalf("%s sent %q again as %q", o.path, firsts[n], message)
		default:
			repeats = append(repeats, n)
		}
	}
	return len(firsts), repeats
}

// wantOnce checks that the broker holds so many readings, each of them once.
func (o outlet) wantOnce(t *testing.T, count int) {
	t.Helper()
	if distinct, repeats := o.arrivals(t); distinct != count || len(repeats) > 0 {
		t.Errorf("%s sent %d readings and %d repeats, want %d and none", o.path, distinct, len(repeats), count)
	}
}

// readingNumber says which reading a message of testdata/forward.lua holds.
func readingNumber(message string) (int, error) {
	fields := strings.Fields(message)
	if len(fields) != 5 {
		return 0, fmt.Errorf("it has %d fields", len(fields))
	}
	milliseconds, err := strconv.ParseInt(fields[3], 10, 64)
	if err != nil {
		return 0, err
	}
	n := int(milliseconds-firstTime) / 1000
	want := reading(n)
	if value, err := strconv.ParseFloat(fields[4], 64); err != nil || value != want.Value || milliseconds != want.Time.UnixMilli() {
		return 0, fmt.Errorf("want %v at %d", want.Value, want.Time.UnixMilli())
	}
	return n, nil
}
