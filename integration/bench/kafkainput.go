package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
)

const kafkaInputPath = connectorPath + "/FromKafka"

// kafkaInputWorkload has both sides read a topic that is full before they start, so that no producer competes with them.
func kafkaInputWorkload(standard load) workload {
	return workload{
		"13", "a Kafka input journals a publisher's JSON, one record a point", standard, method{measure: catchUp},
		[]side{{name: "Penstock", pushes: 2000, start: startKafkaInput}, {name: "bare consumer", peer: true, pushes: 2000, start: startConsumer}},
		[]target{{Figure: rate, Ratio: true, AtLeast: 0.6}},
	}
}

// topicReader is the part of a pipe that reads a full topic by itself.
type topicReader struct {
	*topic
	format *format
	// progress gives the number of records so far.
	progress func() (int, error)
}

func (j *job) fillTopic() (*topicReader, error) {
	f := &format{false, kind.EncodingJSON}
	p, err := f.startProducer(j, "snappy")
	if err != nil {
		return nil, err
	}
	if _, err = j.flood(p, 0, j.warm); err == nil {
		_, err = j.flood(p, j.warm, j.total)
	}
	producer := p.(*producerPipe)
	producer.pushes = nil // or the bare consumer's garbage collector would scan them
	return &topicReader{topic: producer.topic, format: f}, err
}

func (r *topicReader) send(int) error { return nil }

func (r *topicReader) await(points int) ([]mark, error) {
	for deadline := time.Now().Add(5 * patience); ; time.Sleep(10 * time.Millisecond) {
		count, err := r.progress()
		if err != nil || count >= points {
			return []mark{{tally{Count: count}, time.Now()}}, err
		} else if time.Now().After(deadline) {
			return nil, fmt.Errorf("read only %d of %d records", count, points)
		}
	}
}

// catchUp times what is left after the warm-up, which the reader does not stop at.
func catchUp(j *job, p pipe) (figures, error) {
	first, err := p.await(0)
	if err != nil {
		return nil, err
	}
	last, err := p.await(j.total * j.perPush)
	if err != nil {
		return nil, err
	} else if first[0].Count == last[0].Count {
		return nil, errors.New("the warm-up read the whole topic: raise -scale")
	}
	return figures{rate: float64(last[0].Count-first[0].Count) / last[0].at.Sub(first[0].at).Seconds()}, nil
}

// kafkaInputPipe is topic → connector's journal. The script that checks the points is enabled only afterwards.
type kafkaInputPipe struct {
	*topicReader
	plant  *penstockPipe
	points int
}

func startKafkaInput(j *job) (pipe, error) {
	r, err := j.fillTopic()
	if err != nil {
		return nil, err
	}
	p := &kafkaInputPipe{topicReader: r, points: j.total * j.perPush}
	if p.plant, err = (plant{script: "read"}).build(j, 10*patience); err != nil {
		return nil, err
	}
	r.progress = func() (int, error) {
		status, err := p.plant.status(p.plant.connector, kafkaInputPath)
		if err == nil && status.LastError != "" {
			err = errors.New(status.LastError)
		}
		return int(status.GetInput().GetPoints()), err
	}
	if _, err := p.plant.site.Ctl("disable", bufferPath); err != nil {
		return nil, err
	}
	model, _ := json.Marshal(object{"objects": []object{{ // it has only plain fields
		"path": kafkaInputPath, "kind": "KafkaInput", "bootstrap_servers": r.broker.Address, "topic": r.name, "strip_prefix": connectorPath,
	}}})
	return p, p.plant.site.Apply(string(model))
}

func (p *kafkaInputPipe) processes() map[string]int { return p.plant.processes() }

func (p *kafkaInputPipe) received() (tally, error) {
	if _, err := p.plant.site.Ctl("enable", bufferPath); err != nil {
		return tally{}, err
	}
	if _, err := p.plant.await(p.points); err != nil {
		return tally{}, err
	}
	return p.plant.received()
}

// consumerPipe is a bare consumer in a group, which decodes nothing and only sums up the bytes.
type consumerPipe struct {
	*topicReader
	count atomic.Int64
	sum   uint32 // final once all are counted
}

func startConsumer(j *job) (pipe, error) {
	r, err := j.fillTopic()
	if err != nil {
		return nil, err
	}
	// By default it would idle for a second each time that its queue is full.
	consumer, err := kafka.NewConsumer(&kafka.ConfigMap{
		"bootstrap.servers": r.broker.Address, "group.id": r.name, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 2, "log_level": 3,
	})
	if err != nil {
		return nil, err
	}
	p := &consumerPipe{topicReader: r}
	r.progress = func() (int, error) { return int(p.count.Load()), nil }
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !stopped.Load() {
			if m, ok := consumer.Poll(100).(*kafka.Message); ok {
				p.sum = crc32.Update(p.sum, crc32.IEEETable, m.Value)
				p.count.Add(1)
			}
		}
	}()
	j.atEnd(func() {
		stopped.Store(true)
		<-done
		consumer.Close()
	})
	return p, consumer.Subscribe(r.name, nil)
}

func (p *consumerPipe) processes() map[string]int { return map[string]int{driver: os.Getpid()} }

func (p *consumerPipe) received() (tally, error) {
	messages, err := p.messages()
	if err != nil {
		return tally{}, err
	}
	var sum uint32
	for _, message := range messages {
		sum = crc32.Update(sum, crc32.IEEETable, message)
	}
	if sum != p.sum {
		return tally{}, errors.New("the consumer read other bytes than the topic has")
	}
	return p.format.tally(messages)
}
