package main

import (
	"context"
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
		j.kafka = service.StartKafka(host{root: j.root, cleanups: &j.lasting})
	}
	return &topic{j.kafka, j.kafka.NewTopic(1)}, nil
}

func (t *topic) sink() object {
	return object{"kafka": object{"bootstrap_servers": t.broker.Address, "topic": t.name}}
}

func (t *topic) messages() (values [][]byte, err error) {
	defer catch(&err)
	for _, record := range t.broker.Consume(t.name) {
		values = append(values, record.Value)
	}
	return values, nil
}

// destination is where a run's messages go.
type destination interface {
	// sink gives the property that sends there.
	sink() object
	// messages reads all of them back.
	messages() ([][]byte, error)
}

// reader tallies what a destination has received.
type reader struct {
	destination
	format *format
}

func (r reader) received() (tally, error) {
	messages, err := r.messages()
	if err != nil {
		return tally{}, err
	}
	return r.format.tally(messages)
}

// host stands in for the test that package service expects. A failure unwinds to catch.
type host struct {
	testing.TB
	root     string
	cleanups *cleanups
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
func (h host) Cleanup(f func())                 { h.cleanups.add(f) }

func (h host) TempDir() string {
	dir, err := os.MkdirTemp(h.root, "broker")
	if err != nil {
		h.Fatal(err)
	}
	return dir
}
