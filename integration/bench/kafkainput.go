package main

import (
	"errors"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"penstock/pkg/kind"
)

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
	count, err := awaitCount(r.progress, points)
	return []mark{{tally{Count: count}, time.Now()}}, err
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

// kafkaInputPipe is topic → connector's journal.
type kafkaInputPipe struct {
	*topicReader
	*inputPlant
}

func startKafkaInput(j *job) (pipe, error) {
	r, err := j.fillTopic()
	if err != nil {
		return nil, err
	}
	plant, err := startInput(j, object{"kind": "KafkaInput", "bootstrap_servers": r.broker.Address, "topic": r.name})
	r.progress = plant.points
	return kafkaInputPipe{r, plant}, err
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
