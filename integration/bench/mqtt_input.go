package main

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"sync/atomic"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"penstock/integration/service"
	"penstock/pkg/kind"
)

// mqttWindow is the input's default. Mosquitto is given it too, since a 3.1.1 client cannot ask for one.
const mqttWindow = 1024

// mqttInputWorkload has both sides take what Mosquitto queued while they were away, so that no publisher competes with them.
func mqttInputWorkload(standard load) workload {
	return workload{
		"mqtt-input", "an MQTT input journals a publisher's JSON from Mosquitto at QoS 1, one message a point", standard, method{measure: throughput},
		[]side{{name: "Penstock", pushes: 300, start: startMQTTInput}, {name: "bare paho", peer: true, pushes: 300, start: startSubscriber}},
		[]target{{Figure: rate, Ratio: true}},
	}
}

// queueReader is the part of a pipe that empties its session's queue. The clock starts with a full queue, and so the warm-up fills it.
type queueReader struct {
	broker *service.Mosquitto
	device *pahoPipe
	job    *job
	// join connects the subscriber and leave ends that. progress gives the number of messages so far.
	join, leave func() error
	progress    func() (int, error)
}

func (j *job) newQueue() (r *queueReader, err error) {
	defer catch(&err)
	r = &queueReader{job: j, broker: service.StartMosquitto(host{root: j.dir, cleanups: &j.cleanups}, fmt.Sprint("max_inflight_messages ", mqttWindow))}
	r.device, err = (&format{false, kind.EncodingJSON}).dialPaho(j, r.broker.URL)
	return r, err
}

func (r *queueReader) send(push int) error {
	if push < r.job.warm {
		return r.device.send(push)
	} else if push == r.job.warm {
		return r.join()
	}
	return nil
}

func (r *queueReader) await(points int) ([]mark, error) {
	if err := r.device.land(0); err != nil {
		return nil, err
	}
	count, err := awaitCount(r.progress, points)
	if err != nil || count >= r.job.total*r.job.perPush {
		return []mark{{at: time.Now()}}, err
	}
	return nil, r.fill()
}

func (r *queueReader) fill() error {
	if err := r.leave(); err != nil {
		return err
	}
	_, err := r.job.flood(r.device, r.job.warm, r.job.total)
	return err
}

// mqttInputPipe is queue → connector's journal.
type mqttInputPipe struct {
	*queueReader
	*inputPlant
}

func startMQTTInput(j *job) (pipe, error) {
	r, err := j.newQueue()
	if err != nil {
		return nil, err
	}
	plant, err := startInput(j, object{"kind": "MqttInput", "broker": r.broker.URL, "topic": mqttTopic})
	if err != nil {
		return nil, err
	}
	r.join, r.leave = func() error { return plant.turn("enable", true) }, func() error { return plant.turn("disable", false) }
	r.progress = plant.points
	return mqttInputPipe{r, plant}, r.join()
}

// subscriberPipe is a bare subscriber, which acknowledges at once, decodes nothing and only sums up the bytes.
type subscriberPipe struct {
	*queueReader
	count atomic.Int64
	sum   uint32 // final once all are counted
}

func startSubscriber(j *job) (pipe, error) {
	r, err := j.newQueue()
	if err != nil {
		return nil, err
	}
	p := &subscriberPipe{queueReader: r}
	options := paho.NewClientOptions().AddBroker(r.broker.URL).SetClientID("bare").SetCleanSession(false).SetAutoReconnect(false).
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) {
			if !m.Duplicate() { // paho may leave before its last acknowledgements are out
				p.sum = crc32.Update(p.sum, crc32.IEEETable, m.Payload())
				p.count.Add(1)
			}
		})
	var client paho.Client
	complete := func(token paho.Token) error {
		if !token.WaitTimeout(patience) {
			return fmt.Errorf("the broker did not answer within %v", patience)
		}
		return token.Error()
	}
	r.join = func() error { client = paho.NewClient(options); return complete(client.Connect()) }
	r.leave = func() error { client.Disconnect(1000); return nil }
	r.progress = func() (int, error) { return int(p.count.Load()), nil }
	if err := r.join(); err != nil {
		return nil, err
	}
	j.atEnd(func() { client.Disconnect(0) })
	return p, complete(client.Subscribe(mqttTopic, 1, nil))
}

func (p *subscriberPipe) processes() map[string]int { return map[string]int{driver: os.Getpid()} }

func (p *subscriberPipe) received() (tally, error) {
	var sum uint32
	var payloads [][]byte
	for _, push := range p.device.pushes {
		for _, m := range push {
			sum, payloads = crc32.Update(sum, crc32.IEEETable, m.Payload), append(payloads, m.Payload)
		}
	}
	if sum != p.sum {
		return tally{}, errors.New("the subscriber got other bytes than were published")
	}
	return p.device.format.tally(payloads)
}
