package main

import (
	"fmt"
	"os"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"penstock/integration/service"
	"penstock/pkg/sink"
)

const mqttTopic = "plant"

// mailbox is a fresh Mosquitto. It keeps the messages for a subscriber that is away, and so takes no CPU during the run.
type mailbox struct {
	broker     *service.Mosquitto
	subscriber *service.Subscriber
}

func (j *job) newMailbox() (m *mailbox, err error) {
	defer catch(&err)
	broker := service.StartMosquitto(host{root: j.dir, cleanups: &j.cleanups})
	m = &mailbox{broker, broker.Subscribe(mqttTopic)}
	m.subscriber.Leave()
	return m, nil
}

func (m *mailbox) sink() object {
	return object{"mqtt": object{"broker": m.broker.URL, "topic": mqttTopic}}
}

func (m *mailbox) messages() (payloads [][]byte, err error) {
	defer catch(&err)
	m.subscriber.Return()
	for _, message := range m.subscriber.Messages() {
		payloads = append(payloads, message.Payload)
	}
	return payloads, nil
}

// pahoPipe is a bare client that publishes messages which are already formatted.
type pahoPipe struct {
	reader
	client paho.Client
	pushes [][]sink.Message
	flying []paho.Token
}

func (f *format) startPaho(j *job) (_ pipe, err error) {
	box, err := j.newMailbox()
	if err != nil {
		return nil, err
	}
	p, err := f.dialPaho(j, box.broker.URL)
	if err != nil {
		return nil, err
	}
	p.destination = box
	return p, nil
}

func (f *format) dialPaho(j *job, broker string) (_ *pahoPipe, err error) {
	p := &pahoPipe{reader: reader{format: f}, client: paho.NewClient(paho.NewClientOptions().AddBroker(broker))}
	if p.pushes, err = f.messages(j); err != nil {
		return nil, err
	}
	j.atEnd(func() { p.client.Disconnect(0) })
	p.flying = append(p.flying, p.client.Connect())
	return p, p.land(0)
}

func (p *pahoPipe) processes() map[string]int { return map[string]int{driver: os.Getpid()} }

func (p *pahoPipe) send(push int) error {
	const window = 256 // the sink's
	for _, m := range p.pushes[push] {
		if err := p.land(window - 1); err != nil {
			return err
		}
		p.flying = append(p.flying, p.client.Publish(mqttTopic, 1, false, m.Payload))
	}
	return nil
}

// land waits until no more than that many are unanswered.
func (p *pahoPipe) land(left int) error {
	for ; len(p.flying) > left; p.flying = p.flying[1:] {
		select {
		case <-p.flying[0].Done(): // spares most messages a timer
		default:
			if !p.flying[0].WaitTimeout(patience) {
				return fmt.Errorf("the broker did not answer within %v", patience)
			}
		}
		if err := p.flying[0].Error(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pahoPipe) await(int) ([]mark, error) {
	err := p.land(0)
	return []mark{{at: time.Now()}}, err
}
