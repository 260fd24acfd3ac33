package packet

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"strings"

	v5 "github.com/eclipse/paho.golang/packets"
	v3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// Forever is the session expiry of a session that has none.
const Forever = math.MaxUint32

// unpack has a codec read the body from an offset, which must leave nothing over.
func (f Frame) unpack(offset int, codec func(*bytes.Buffer) error) error {
	body := bytes.NewBuffer(f.Body[offset:])
	if err := codec(body); err != nil {
		return f.malformed(err)
	} else if body.Len() > 0 {
		return f.malformed("it has bytes after its end")
	}
	return nil
}

func (f Frame) unpackOld(p v3.ControlPacket) error {
	return f.unpack(0, func(b *bytes.Buffer) error { return p.Unpack(b) })
}

// DecodeConnect reads a client's first packet. Even with an error it gives the version in which to answer, or 0 for no answer.
func DecodeConnect(f Frame) (*v5.Connect, Version, error) {
	const name, oldName = "\x00\x04MQTT", "\x00\x06MQIsdp"
	switch {
	case f.Type != v5.CONNECT:
		return nil, 0, Faultf(ProtocolError, "the first packet is not CONNECT")
	case bytes.HasPrefix(f.Body, []byte(oldName)):
		return nil, V311, Faultf(UnsupportedVersion, "the client speaks MQTT 3.1: use 3.1.1 or 5.0")
	case !bytes.HasPrefix(f.Body, []byte(name)) || len(f.Body) < len(name)+2:
		return nil, 0, f.malformed("it does not name the protocol MQTT")
	}
	v, flags := Version(f.Body[len(name)]), f.Body[len(name)+1]
	c := &v5.Connect{Properties: &v5.Properties{}, WillProperties: &v5.Properties{}}
	var err error
	switch v {
	case V5:
		err = f.unpack(0, c.Unpack)
	case V311:
		var old v3.ConnectPacket
		err = f.unpackOld(&old)
		c.UnpackFlags(flags)
		c.ClientID, c.KeepAlive, c.Username, c.Password = old.ClientIdentifier, old.Keepalive, old.Username, old.Password
		if c.WillTopic, c.WillMessage = old.WillTopic, old.WillMessage; !c.CleanStart {
			c.Properties.SessionExpiryInterval = new(uint32(Forever))
		}
	default:
		return nil, V311, Faultf(UnsupportedVersion, "the client speaks MQTT of level %d: use 3.1.1 or 5.0", v)
	}
	switch p := c.Properties; {
	case err != nil:
	case flags&1 != 0 || c.WillQOS == 3 || !c.WillFlag && (c.WillQOS > 0 || c.WillRetain) || v == V311 && c.PasswordFlag && !c.UsernameFlag:
		err = f.malformed("its flags contradict each other")
	case !isText(c.ClientID, c.Username):
		err = f.malformed("its client id or user name is not valid UTF-8")
	case p.ReceiveMaximum != nil && *p.ReceiveMaximum == 0, p.MaximumPacketSize != nil && *p.MaximumPacketSize == 0:
		err = Faultf(ProtocolError, "the client's receive maximum or maximum packet size is 0")
	case p.AuthMethod != "":
		err = Faultf(BadAuthMethod, "this broker has no authentication method %.64q: log in with a user's name and token", p.AuthMethod)
	case v == V311 && c.ClientID == "" && !c.CleanStart:
		err = Faultf(BadClientID, "a session that is kept needs a client id")
	case c.WillFlag:
		err = checkTopic(c.WillTopic)
	}
	return c, v, err
}

// DecodeSubscribe reads a SUBSCRIBE. It leaves the filters' syntax unchecked.
func DecodeSubscribe(v Version, f Frame) (*v5.Subscribe, error) {
	s := &v5.Subscribe{Properties: &v5.Properties{}}
	var err error
	reserved := byte(0xc0)
	if v == V5 {
		err = f.unpack(0, s.Unpack)
	} else {
		old := v3.SubscribePacket{FixedHeader: v3.FixedHeader{RemainingLength: len(f.Body)}}
		err, reserved = f.unpackOld(&old), 0xfc
		s.PacketID = old.MessageID
		for i, qos := range old.Qoss {
			s.Subscriptions = append(s.Subscriptions, v5.SubOptions{Topic: old.Topics[i], QoS: qos})
		}
	}
	if id := s.Properties.SubscriptionIdentifier; err != nil || s.PacketID == 0 || len(s.Subscriptions) == 0 || id != nil && *id == 0 {
		return nil, cmp.Or(err, f.malformed("it has no filter, or an id of 0"))
	}
	// The codec of 5.0 drops the reserved bits, which are in each filter's last byte.
	for i, end := len(s.Subscriptions)-1, len(f.Body); i >= 0; i-- {
		o := s.Subscriptions[i]
		if f.Body[end-1]&reserved != 0 || o.QoS == 3 || o.RetainHandling == 3 || !isText(o.Topic) {
			return nil, f.malformed("a filter is not valid UTF-8, or its options are unknown")
		}
		end -= 3 + len(o.Topic)
	}
	return s, nil
}

// DecodeUnsubscribe reads an UNSUBSCRIBE.
func DecodeUnsubscribe(v Version, f Frame) (*v5.Unsubscribe, error) {
	u := &v5.Unsubscribe{Properties: &v5.Properties{}}
	var err error
	if v == V5 {
		err = f.unpack(0, u.Unpack)
	} else {
		var old v3.UnsubscribePacket
		err = f.unpackOld(&old)
		u.PacketID, u.Topics = old.MessageID, old.Topics
	}
	if err == nil && (u.PacketID == 0 || len(u.Topics) == 0 || !isText(u.Topics...)) {
		err = f.malformed("it has no valid filter, or an id of 0")
	}
	return u, err
}

// DecodeDisconnect reads a DISCONNECT.
func DecodeDisconnect(v Version, f Frame) (*v5.Disconnect, error) {
	d := &v5.Disconnect{Properties: &v5.Properties{}}
	switch {
	case len(f.Body) == 0:
		return d, nil
	case v < V5:
		return nil, f.malformed("it has a body")
	}
	return d, f.unpack(0, d.Unpack)
}

func appendPacket(dst []byte, write func(io.Writer) error) []byte {
	b := bytes.NewBuffer(dst)
	_ = write(b) // only a packet of over 256 MiB fails
	return b.Bytes()
}

func appendNew(dst []byte, p io.WriterTo) []byte {
	return appendPacket(dst, func(w io.Writer) error { _, err := p.WriteTo(w); return err })
}

// AppendConnack accepts a client.
func AppendConnack(dst []byte, v Version, present bool, properties *v5.Properties) []byte {
	if v == V5 {
		return appendNew(dst, &v5.Connack{SessionPresent: present, Properties: properties})
	}
	return appendPacket(dst, (&v3.ConnackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Connack}, SessionPresent: present}).Write)
}

// reason gives the fault's text, if that keeps the packet within the client's limit.
func (f *Fault) reason(limit int) *v5.Properties {
	const overhead, longest = 16, 1000
	if len(f.Reason) > min(longest, limit-overhead) {
		return &v5.Properties{}
	}
	return &v5.Properties{ReasonString: strings.ToValidUTF8(f.Reason, "?")}
}

// AppendRefusal adds the CONNACK for the fault, if the version has one.
func (f *Fault) AppendRefusal(dst []byte, v Version, limit int) []byte {
	if v == V5 {
		return appendNew(dst, &v5.Connack{ReasonCode: byte(f.Code), Properties: f.reason(limit)})
	}
	code, known := map[Code]byte{
		UnsupportedVersion: v3.ErrRefusedBadProtocolVersion, BadClientID: v3.ErrRefusedIDRejected,
		Unavailable: v3.ErrRefusedServerUnavailable, QuotaExceeded: v3.ErrRefusedServerUnavailable,
		BadLogin: v3.ErrRefusedBadUsernameOrPassword, NotAuthorized: v3.ErrRefusedNotAuthorised,
	}[f.Code]
	if v != V311 || !known {
		return dst
	}
	return appendPacket(dst, (&v3.ConnackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Connack}, ReturnCode: code}).Write)
}

// AppendDisconnect adds the DISCONNECT for the fault, if the version has one.
func (f *Fault) AppendDisconnect(dst []byte, v Version, limit int) []byte {
	if v < V5 {
		return dst
	}
	return appendNew(dst, &v5.Disconnect{ReasonCode: byte(f.Code), Properties: f.reason(limit)})
}

// AppendSuback gives for each filter its QoS or a Code.
func AppendSuback(dst []byte, v Version, id uint16, codes []byte) []byte {
	if v == V5 {
		return appendNew(dst, &v5.Suback{PacketID: id, Reasons: codes, Properties: &v5.Properties{}})
	}
	old := &v3.SubackPacket{FixedHeader: v3.FixedHeader{MessageType: v3.Suback}, MessageID: id}
	for _, code := range codes {
		old.ReturnCodes = append(old.ReturnCodes, min(code, byte(Unspecified)))
	}
	return appendPacket(dst, old.Write)
}

// AppendUnsuback gives for each filter a Code.
func AppendUnsuback(dst []byte, v Version, id uint16, codes []byte) []byte {
	if v == V5 {
		return appendNew(dst, &v5.Unsuback{PacketID: id, Reasons: codes, Properties: &v5.Properties{}})
	}
	return Ack{Type: v5.UNSUBACK, ID: id}.Append(dst, v)
}

// AppendPingresp answers a PINGREQ.
func AppendPingresp(dst []byte) []byte { return append(dst, v5.PINGRESP<<4, 0) }
