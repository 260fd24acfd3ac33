package main

import (
	"encoding/json"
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

const (
	mqttInputPath = connectorPath + "/FromMQTT"
	// mqttWindow is the input's default. Mosquitto is given it too, since a 3.1.1 client cannot ask for one.
	mqttWindow = 1024
)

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
	for deadline := time.Now().Add(5 * patience); ; time.Sleep(10 * time.Millisecond) {
		count, err := r.progress()
		switch {
		case err != nil:
			return nil, err
		case count >= r.job.total*r.job.perPush:
			return []mark{{at: time.Now()}}, nil
		case count >= points:
			return nil, r.fill()
		case time.Now().After(deadline):
			return nil, fmt.Errorf("got only %d of %d messages", count, points)
		}
	}
}

func (r *queueReader) fill() error {
	if err := r.leave(); err != nil {
		return err
	}
	_, err := r.job.flood(r.device, r.job.warm, r.job.total)
	return err
}

// mqttInputPipe is queue → connector's journal. The script that checks the points is enabled only afterwards.
type mqttInputPipe struct {
	*queueReader
	plant *penstockPipe
}

func startMQTTInput(j *job) (pipe, error) {
	r, err := j.newQueue()
	if err != nil {
		return nil, err
	}
	p := &mqttInputPipe{queueReader: r}
	if p.plant, err = (plant{script: "read"}).build(j, 10*patience); err != nil {
		return nil, err
	}
	r.join, r.leave = func() error { return p.turn("enable", true) }, func() error { return p.turn("disable", false) }
	r.progress = func() (int, error) {
		status, err := p.plant.status(p.plant.connector, mqttInputPath)
		if err == nil && status.LastError != "" {
			err = errors.New(status.LastError)
		}
		return int(status.GetInput().GetPoints()), err
	}
	if _, err := p.plant.site.Ctl("disable", bufferPath); err != nil {
		return nil, err
	}
	model, _ := json.Marshal(object{"objects": []object{{ // it has only plain fields
		"path": mqttInputPath, "kind": "MqttInput", "broker": r.broker.URL, "topic": mqttTopic, "strip_prefix": connectorPath,
	}}})
	if err := p.plant.site.Apply(string(model)); err != nil {
		return nil, err
	}
	return p, r.join()
}

func (p *mqttInputPipe) turn(command string, connected bool) error {
	if _, err := p.plant.site.Ctl(command, mqttInputPath); err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if status, err := p.plant.status(p.plant.connector, mqttInputPath); err != nil || status.GetInput().GetConnected() == connected {
			return err
		}
	}
	return fmt.Errorf("the input did not %s", command)
}

func (p *mqttInputPipe) processes() map[string]int { return p.plant.processes() }

func (p *mqttInputPipe) received() (tally, error) {
	if _, err := p.plant.site.Ctl("enable", bufferPath); err != nil {
		return tally{}, err
	}
	if _, err := p.plant.await(p.job.total * p.job.perPush); err != nil {
		return tally{}, err
	}
	return p.plant.received()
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
