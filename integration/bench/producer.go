package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/sink"
)

// producerPipe is a bare producer of messages that are already formatted.
type producerPipe struct {
	reader
	topic    *topic
	producer *kafka.Producer
	pushes   [][]sink.Message
	// reports gives the outcome of the warm-up, and then of the rest.
	reports chan report
}

type report struct {
	mark
	err error
}

// producers send what a publisher with the format would, or with none what a script does: plain, and compressed as ours is.
func (f *format) producers() (sides []side) {
	for _, codec := range []string{"none", "snappy"} {
		start := func(j *job) (pipe, error) { return f.startProducer(j, codec) }
		sides = append(sides, side{name: "bare producer, " + codec, peer: true, pushes: 1500, start: start})
	}
	return sides
}

func (f *format) startProducer(j *job, codec string) (_ pipe, err error) {
	p := &producerPipe{reports: make(chan report, 2)}
	if f == nil {
		p.pushes = records(j)
	} else if p.pushes, err = f.messages(j); err != nil {
		return nil, err
	}
	if p.topic, err = j.newTopic(); err != nil {
		return nil, err
	}
	p.reader = reader{p.topic, f}
	// The sink's guarantees, with the client's known costs turned off.
	p.producer, err = kafka.NewProducer(&kafka.ConfigMap{
		"bootstrap.servers": p.topic.broker.Address, "enable.idempotence": true, "socket.nagle.disable": true, "log_level": 3, "compression.codec": codec,
		"go.delivery.report.fields": "none", "go.events.channel.size": 1 << 16, "go.produce.channel.size": 0,
	})
	if err != nil {
		return nil, err
	}
	counted := make(chan struct{})
	go func() {
		defer close(counted)
		p.count(j.warm*j.perPush, j.total*j.perPush)
	}()
	j.atEnd(func() {
		p.producer.Close()
		<-counted
	})
	return p, nil
}

// records prepares what scripts/format.lua sends, with ids laid out as the model's are.
func records(j *job) (pushes [][]sink.Message) {
	var b []byte
	key := []byte(connectorPath)
	for points := range j.pushes(j.total) {
		push := make([]sink.Message, len(points))
		for i, p := range points {
			b = p.appendJSON(strconv.AppendInt(append(b[:0], `{"id":`...), 1<<32+int64(p.item)<<16+1, 10))
			push[i] = sink.Message{Payload: slices.Clone(b), Key: key}
		}
		pushes = append(pushes, push)
	}
	return pushes
}

func (p *producerPipe) count(warm, total int) {
	var r report
	for event := range p.producer.Events() {
		m, ok := event.(*kafka.Message)
		if !ok {
			continue
		}
		if r.err == nil {
			r.err = m.TopicPartition.Error
		}
		if r.Count++; r.Count == warm || r.Count == total {
			r.at = time.Now()
			p.reports <- r
		}
	}
}

func (p *producerPipe) processes() map[string]int { return map[string]int{driver: os.Getpid()} }

func (p *producerPipe) send(push int) error {
	m := kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &p.topic.name, Partition: kafka.PartitionAny}}
	for _, record := range p.pushes[push] {
		m.Key, m.Value = record.Key, record.Payload
		for {
			err := p.producer.Produce(&m, nil)
			if err == nil {
				break
			}
			if cause, ok := errors.AsType[kafka.Error](err); !ok || cause.Code() != kafka.ErrQueueFull {
				return err
			}
			time.Sleep(time.Millisecond)
		}
	}
	return nil
}

func (p *producerPipe) await(points int) ([]mark, error) {
	select {
	case r := <-p.reports:
		return []mark{r.mark}, r.err
	case <-time.After(patience):
		return nil, fmt.Errorf("the broker did not confirm all %d messages", points)
	}
}
