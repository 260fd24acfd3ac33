// Package brokertest has MQTT clients for tests: one that sends and shows single packets, and a
// publisher and a subscriber that carry on through faults and leave a history to be checked.
package brokertest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// patience is long because tests share slow machines.
const patience = 90 * time.Second

// Client uses paho's codecs alone, and shows the packets of 3.1.1 as those of 5.0.
type Client struct {
	net.Conn
	old bool
	// In is closed when the connection has ended.
	In <-chan v5.Packet
}

// Connect sends a CONNECT, in MQTT 3.1.1 if its ProtocolVersion is 4 and else in 5.0, and gives the answer.
func Connect(conn net.Conn, hello v5.Connect) (*Client, *v5.Connack, error) {
	in := make(chan v5.Packet, 1<<14)
	c := &Client{Conn: conn, old: hello.ProtocolVersion == 4, In: in}
	go func() {
		defer close(in)
		r := bufio.NewReader(conn)
		for p, err := c.read(r); err == nil; p, err = c.read(r) {
			in <- p
		}
	}()
	hello.ProtocolName, hello.ProtocolVersion = "MQTT", 5
	hello.UsernameFlag, hello.PasswordFlag, hello.WillFlag = hello.Username != "", len(hello.Password) > 0, hello.WillTopic != ""
	if err := c.Send(&hello); err != nil {
		return c, nil, err
	}
	ack, err := Expect[*v5.Connack](c)
	return c, ack, err
}

// Expect waits for the next packet, which must be of a type. It gives io.EOF if the connection has ended.
func Expect[P v5.Packet](c *Client) (p P, err error) {
	select {
	case next, open := <-c.In:
		if p, ok := next.(P); ok {
			return p, nil
		} else if !open {
			return p, io.EOF
		}
		return p, fmt.Errorf("got %v in place of a %T", next, p)
	case <-time.After(patience):
		return p, fmt.Errorf("got no %T", p)
	}
}

// Send writes a packet.
func (c *Client) Send(p v5.Packet) error {
	var whole bytes.Buffer
	err := c.encode(&whole, p)
	if err == nil {
		_, err = c.Write(whole.Bytes())
	}
	return err
}

func (c *Client) encode(w io.Writer, p v5.Packet) error {
	if !c.old {
		_, err := p.WriteTo(w)
		return err
	}
	head := func(t byte) v3.FixedHeader { return v3.FixedHeader{MessageType: t} }
	var old v3.ControlPacket
	switch p := p.(type) {
	case *v5.Connect:
		old = &v3.ConnectPacket{
			FixedHeader: head(v3.Connect), ProtocolName: "MQTT", ProtocolVersion: 4, CleanSession: p.CleanStart, Keepalive: p.KeepAlive, ClientIdentifier: p.ClientID,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
			WillFlag: p.WillFlag, WillTopic: p.WillTopic, WillMessage: p.WillMessage, WillQos: p.WillQOS, WillRetain: p.WillRetain,
		}
	case *v5.Publish:
		old = &v3.PublishPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Publish, Qos: p.QoS, Dup: p.Duplicate, Retain: p.Retain}, TopicName: p.Topic, MessageID: p.PacketID, Payload: p.Payload}
	case *v5.Puback:
		old = &v3.PubackPacket{FixedHeader: head(v3.Puback), MessageID: p.PacketID}
	case *v5.Pubrec:
		old = &v3.PubrecPacket{FixedHeader: head(v3.Pubrec), MessageID: p.PacketID}
	case *v5.Pubrel:
		old = &v3.PubrelPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Pubrel, Qos: 1}, MessageID: p.PacketID}
	case *v5.Pubcomp:
		old = &v3.PubcompPacket{FixedHeader: head(v3.Pubcomp), MessageID: p.PacketID}
	case *v5.Subscribe:
		s := &v3.SubscribePacket{FixedHeader: v3.FixedHeader{MessageType: v3.Subscribe, Qos: 1}, MessageID: p.PacketID}
		for _, o := range p.Subscriptions {
			s.Topics, s.Qoss = append(s.Topics, o.Topic), append(s.Qoss, o.QoS)
		}
		old = s
	case *v5.Unsubscribe:
		old = &v3.UnsubscribePacket{FixedHeader: v3.FixedHeader{MessageType: v3.Unsubscribe, Qos: 1}, MessageID: p.PacketID, Topics: p.Topics}
	case *v5.Pingreq:
		old = &v3.PingreqPacket{FixedHeader: head(v3.Pingreq)}
	default:
		old = &v3.DisconnectPacket{FixedHeader: head(v3.Disconnect)}
	}
	return old.Write(w)
}

func (c *Client) read(r io.Reader) (v5.Packet, error) {
	if !c.old {
		p, err := v5.ReadPacket(r)
		if err != nil {
			return nil, err
		}
		return p.Content, nil
	}
	old, err := v3.ReadPacket(r)
	switch p := old.(type) {
	case *v3.ConnackPacket:
		return &v5.Connack{SessionPresent: p.SessionPresent, ReasonCode: p.ReturnCode}, err
	case *v3.PublishPacket:
		return &v5.Publish{Topic: p.TopicName, Payload: p.Payload, PacketID: p.MessageID, QoS: p.Qos, Duplicate: p.Dup, Retain: p.Retain}, err
	case *v3.PubackPacket:
		return &v5.Puback{PacketID: p.MessageID}, err
	case *v3.PubrecPacket:
		return &v5.Pubrec{PacketID: p.MessageID}, err
	case *v3.PubrelPacket:
		return &v5.Pubrel{PacketID: p.MessageID}, err
	case *v3.PubcompPacket:
		return &v5.Pubcomp{PacketID: p.MessageID}, err
	case *v3.SubackPacket:
		return &v5.Suback{PacketID: p.MessageID, Reasons: p.ReturnCodes}, err
	case *v3.UnsubackPacket:
		return &v5.Unsuback{PacketID: p.MessageID}, err
	case *v3.PingrespPacket:
		return &v5.Pingresp{}, err
	}
	return nil, errors.Join(err, fmt.Errorf("a broker sent %v", old))
}

// Lasting gives the CONNECT of a session that is kept, in MQTT 3.1.1 for version 4.
func Lasting(id string, version byte) v5.Connect {
	return v5.Connect{ClientID: id, ProtocolVersion: version, Properties: &v5.Properties{SessionExpiryInterval: new(uint32(1<<32 - 1))}}
}

// Subscribe waits for the SUBACK, and gives its codes.
func (c *Client) Subscribe(options ...v5.SubOptions) ([]byte, error) {
	if err := c.Send(&v5.Subscribe{PacketID: 1, Subscriptions: options}); err != nil {
		return nil, err
	}
	ack, err := Expect[*v5.Suback](c)
	if err != nil {
		return nil, err
	}
	return ack.Reasons, nil
}
