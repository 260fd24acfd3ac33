// Package packet reads and writes what an MQTT 3.1.1 or 5.0 server does, as the packets of 5.0.
//
// Paho's codecs do the work, once a packet's length is bounded. PUBLISH and its acknowledgements,
// of which there is one for each message, are handled in place, since the codecs copy each several times.
package packet

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	v5 "github.com/eclipse/paho.golang/packets"
)

// Version is a protocol level.
type Version byte

// The versions.
const (
	V311 Version = 4
	V5   Version = 5
)

// Code is a reason code of MQTT 5.
type Code byte

// The reason codes in use.
const (
	Success               Code = 0x00
	NoSubscription        Code = 0x11
	Unspecified           Code = 0x80
	Malformed             Code = 0x81
	ProtocolError         Code = 0x82
	UnsupportedVersion    Code = 0x84
	BadClientID           Code = 0x85
	BadLogin              Code = 0x86
	NotAuthorized         Code = 0x87
	Unavailable           Code = 0x88
	ShuttingDown          Code = 0x8b
	BadAuthMethod         Code = 0x8c
	KeepAliveTimeout      Code = 0x8d
	TakenOver             Code = 0x8e
	BadFilter             Code = 0x8f
	BadTopic              Code = 0x90
	IDNotFound            Code = 0x92
	BadTopicAlias         Code = 0x94
	TooLarge              Code = 0x95
	QuotaExceeded         Code = 0x97
	NoSharedSubscriptions Code = 0x9e
)

// Fault is why a client is refused or cut off.
type Fault struct {
	Code   Code
	Reason string
}

func (f *Fault) Error() string { return f.Reason }

// Faultf makes a Fault.
func Faultf(code Code, format string, args ...any) error {
	return &Fault{code, fmt.Sprintf(format, args...)}
}

// Frame is a packet that is not yet decoded. Its body is valid until the reader's next Fill.
type Frame struct {
	Type, Flags byte
	Body        []byte
}

func (f Frame) malformed(cause any) error {
	return Faultf(Malformed, "malformed %s: %v", (&v5.ControlPacket{FixedHeader: v5.FixedHeader{Type: f.Type}}).PacketType(), cause)
}

// A reader's buffer is small while its client is quiet.
const leastBuffer, busyBuffer = 512, 64 << 10

// Reader cuts a stream into frames. Its memory follows what has arrived, not what a packet declares.
type Reader struct {
	// Limit is the size of the largest packet.
	Limit int

	source io.Reader
	buffer []byte
	start  int
	last   int // the size of the last read
	filled bool
}

// NewReader reads packets of up to limit bytes.
func NewReader(source io.Reader, limit int) *Reader { return &Reader{Limit: limit, source: source} }

// Fill waits for more bytes.
func (r *Reader) Fill() error {
	rest, size := r.buffer[r.start:], cap(r.buffer)
	switch {
	case len(rest) == size || r.filled && size < busyBuffer:
		size = max(leastBuffer, min(4*size, r.Limit+busyBuffer))
	case len(rest) == 0 && r.last < size/8:
		size = max(leastBuffer, min(size/2, busyBuffer))
	}
	if size != cap(r.buffer) {
		r.buffer = append(make([]byte, 0, size), rest...)
	} else if r.start > 0 {
		r.buffer = append(r.buffer[:0], rest...)
	}
	n, err := r.source.Read(r.buffer[len(rest):size])
	r.buffer, r.start, r.last, r.filled = r.buffer[:len(rest)+n], 0, n, len(rest)+n == size
	if n > 0 {
		return nil
	}
	return err
}

// Next gives the next frame, if all of it has arrived.
func (r *Reader) Next() (f Frame, whole bool, err error) {
	rest := r.buffer[r.start:]
	if len(rest) == 0 {
		return f, false, nil
	}
	f.Type, f.Flags = rest[0]>>4, rest[0]&0xf
	if f.Type == 0 || f.Type != v5.PUBLISH && f.Flags != flagsOf(f.Type) {
		return f, false, Faultf(Malformed, "no MQTT packet starts with the byte %#02x", rest[0])
	}
	length, n := varint(rest[1:])
	switch size := 1 + n + length; {
	case n < 0:
		return f, false, f.malformed("its length has more than 4 bytes")
	case n > 0 && size > r.Limit:
		return f, false, Faultf(TooLarge, "a packet of %d bytes is over the limit of %d", size, r.Limit)
	case n == 0 || size > len(rest):
		return f, false, nil
	default:
		f.Body, r.start = rest[1+n:size:size], r.start+size
		return f, true, nil
	}
}

func flagsOf(packetType byte) byte {
	if packetType == v5.PUBREL || packetType == v5.SUBSCRIBE || packetType == v5.UNSUBSCRIBE {
		return 2
	}
	return 0
}

// varint reads a variable byte integer. It gives n = 0 if bytes are missing, and -1 if there are too many.
func varint(b []byte) (value, n int) {
	v, n := binary.Uvarint(b[:min(len(b), 4)])
	if n == 0 && len(b) >= 4 {
		n = -1
	}
	return int(v), n
}

func varintSize(value int) int {
	var b [binary.MaxVarintLen64]byte
	return binary.PutUvarint(b[:], uint64(value))
}

// isText reports whether MQTT allows the strings.
func isText(texts ...string) bool {
	return !slices.ContainsFunc(texts, func(s string) bool { return !utf8.ValidString(s) || strings.ContainsRune(s, 0) })
}
