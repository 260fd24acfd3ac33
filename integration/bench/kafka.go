package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"penstock/integration/service"
)

// topic has one partition, on a real broker that lasts for the whole benchmark.
type topic struct {
	broker *service.Kafka
	name   string
}

func (j *job) newTopic() (t *topic, err error) {
	defer catch(&err)
	if j.kafka == nil {
		j.kafka = service.StartKafka(host{env: j.environment})
	}
	return &topic{j.kafka, j.kafka.NewTopic(1)}, nil
}

// received reads the topic back.
func (t *topic) received() (sum tally, err error) {
	defer catch(&err)
	for _, record := range t.broker.Consume(t.name) {
		var p jsonPoint[float64]
		if err := json.Unmarshal(record.Value, &p); err != nil {
			return sum, fmt.Errorf("the record %q: %w", record.Value, err)
		}
		sum.add(p.Value, p.Time)
	}
	return sum, nil
}

// host stands in for the test that package service expects. A failure unwinds to catch.
type host struct {
	testing.TB
	env *environment
}

type hostFailure struct{ error }

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case hostFailure:
		*err = cause.error
	default:
		panic(cause)
	}
}

func (host) Helper()                            {}
func (host) Failed() bool                       { return false }
func (host) Context() context.Context           { return context.Background() }
func (host) Fatalf(format string, args ...any)  { panic(hostFailure{fmt.Errorf(format, args...)}) }
func (h host) Fatal(args ...any)                { h.Fatalf("%s", fmt.Sprint(args...)) }
func (h host) Skipf(format string, args ...any) { h.Fatalf(format, args...) }
func (h host) Cleanup(f func())                 { h.env.lasting.add(f) }

func (h host) TempDir() string {
	dir, err := os.MkdirTemp(h.env.root, "kafka")
	if err != nil {
		h.Fatal(err)
	}
	return dir
}
