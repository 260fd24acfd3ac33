package kind

import (
	"errors"
	"time"
)

// MQTT is a sink that publishes to an MQTT broker. The client id stands outside
// the connection because a broker allows each id only once.
type MQTT struct {
	Connection     string `json:"connection" doc:"Path of a Connection that stands in for the properties from broker to timeout, which are then left out."`
	MQTTConnection `unless:"connection"`
	Topic          string `json:"topic" doc:"Topic for messages that name none; may hold placeholders such as {source}."`
	QoS            int    `json:"qos" default:"1" min:"0" max:"2" doc:"Quality of service; at 0 the broker confirms nothing, so messages can be lost."`
	Retain         bool   `json:"retain" doc:"Asks the broker to keep each topic's last message for new subscribers."`
	ClientID       string `json:"client_id" doc:"Client identifier, which must be unique on the broker; random when empty."`
	CleanSession   bool   `json:"clean_session" default:"true" doc:"When false, the broker keeps the client's session between connections."`
}

// Validate refuses a kept session that could not be found again, or could lose messages.
func (m MQTT) Validate() error {
	switch {
	case !m.CleanSession && m.ClientID == "":
		return errors.New("clean_session false needs a client_id")
	case !m.CleanSession && m.QoS == 2:
		return errors.New("qos 2 needs clean_session: a kept session could take a new message for a repeat and drop it")
	}
	return m.MQTTConnection.Validate()
}

// MQTTConnection says how to reach an MQTT broker.
type MQTTConnection struct {
	Broker            string        `json:"broker" required:"true" doc:"Address of the broker, as tcp://host:port or tls://host:port."`
	Protocol          string        `json:"protocol" default:"auto" enum:"auto,5,3.1.1" doc:"MQTT version; auto tries 5, which reports refused messages, and falls back to 3.1.1."`
	KeepAlive         time.Duration `json:"keep_alive" default:"30s" min:"1s" max:"18h" doc:"Idle time after which the connection is tested with a ping."`
	Username          string        `json:"username" doc:"Name to log in with."`
	Password          string        `json:"password" secret:"true" doc:"Password to log in with."`
	TLS               *TLS          `json:"tls" doc:"Certificates for a tls:// broker."`
	MaxPayload        Size          `json:"max_payload" default:"0" doc:"Size above which a message is set aside, for a broker that cannot report its own limit; 0 means none."`
	ReconnectInterval time.Duration `json:"reconnect_interval" default:"0s" min:"0s" doc:"Least wait after a failed try to connect; with 0s the next comes within seconds."`
	Timeout           time.Duration `json:"timeout" default:"30s" min:"100ms" doc:"How long a send may go without a confirmation before it fails."`
}

// Validate refuses a password that MQTT 3.1.1 could not send.
func (m MQTTConnection) Validate() error {
	if m.Password != "" && m.Username == "" {
		return errors.New("password needs a username")
	}
	return nil
}
