package topic

import (
	"encoding/json"
	"log/slog"
	"sync"

	"penstock/pkg/actor"
	"penstock/pkg/kind"
	"penstock/pkg/model"
	"penstock/pkg/sink"
	"penstock/pkg/sink/mqtt"
)

// outlets lets the forwards to one broker share a connection, however many topics they are for.
type outlets struct {
	log  *slog.Logger
	mu   sync.Mutex
	open map[outletKey]*outlet
}

type outletKey struct {
	settings string // with their secrets, so that a new password makes a new connection
	qos      int
}

type outlet struct {
	sink.Sink
	users int
}

// settingsOf gives a connection's, with this host's secrets.
func settingsOf(connection *model.Object) (kind.MQTTConnection, error) {
	whole, err := actor.WithSecrets(connection)
	return *whole.Spec.(*kind.Connection).MQTT, err
}

// take gives a sink, and the function that gives it back.
func (o *outlets) take(connection *model.Object, qos int) (_ sink.Sink, release func(), err error) {
	settings, err := settingsOf(connection)
	if err != nil {
		return nil, nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	text, _ := json.Marshal(settings) // it has only strings and numbers
	key := outletKey{string(text), qos}
	shared := o.open[key]
	if shared == nil {
		shared = &outlet{}
		if shared.Sink, err = mqtt.New(kind.MQTT{MQTTConnection: settings, QoS: qos, CleanSession: true}, o.log); err != nil {
			return nil, nil, err
		}
		o.open[key] = shared
	}
	shared.users++
	return shared, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if shared.users--; shared.users == 0 {
			delete(o.open, key)
			_ = shared.Close() // no send is left to lose
		}
	}, nil
}
