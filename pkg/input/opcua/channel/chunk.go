package channel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"
)

// A chunk has a header in the clear. Its sequence number, request id, body, padding and signature follow.
const (
	openType    = uasc.MessageTypeOpenSecureChannel
	messageType = uasc.MessageTypeMessage
	closeType   = uasc.MessageTypeCloseSecureChannel

	// overhead is more than any policy adds to the body of a chunk that has a token.
	overhead = 128
	// Sequence numbers start over after lastSequence.
	lastSequence = math.MaxUint32 - 1023
)

func (c *Channel) send(typ string, id uint32, req ua.Request, session *ua.NodeID, timeout time.Duration) error {
	req.SetHeader(&ua.RequestHeader{
		AuthenticationToken: cmp.Or(session, ua.NewTwoByteNodeID(0)), Timestamp: time.Now(), RequestHandle: id, TimeoutHint: uint32(timeout.Milliseconds()),
	})
	body := ua.NewBuffer(nil)
	body.WriteStruct(ua.NewFourByteExpandedNodeID(0, ua.ServiceTypeID(req)))
	if body.WriteStruct(req); body.Error() != nil {
		return body.Error()
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	t, err := c.token(), c.conn.SetWriteDeadline(time.Now().Add(timeout))
	for rest := body.Bytes(); len(rest) > 0 && err == nil; {
		part := rest[:min(len(rest), int(c.conn.SendBufSize())-overhead)]
		rest = rest[len(part):]
		err = c.sendChunk(typ, t, id, part, len(rest) == 0)
	}
	if err == nil {
		return nil
	}
	c.fail(err)
	return context.Cause(c.alive)
}

func (c *Channel) sendChunk(typ string, t token, id uint32, body []byte, final bool) error {
	header, plain, keys := ua.NewBuffer(nil), ua.NewBuffer(nil), t.keys
	if final {
		header.WriteStruct(uasc.NewHeader(typ, uasc.ChunkTypeFinal, t.channel))
	} else {
		header.WriteStruct(uasc.NewHeader(typ, uasc.ChunkTypeIntermediate, t.channel))
	}
	if typ == openType {
		keys = c.asymmetric
		header.WriteStruct(uasc.NewAsymmetricSecurityHeader(c.config.SecurityPolicyURI, c.config.Certificate, c.config.Thumbprint))
	} else {
		header.WriteUint32(t.id)
	}
	c.sequence = c.sequence%lastSequence + 1
	plain.WriteUint32(c.sequence)
	plain.WriteUint32(id)
	plain.Write(body)
	chunk, err := seal(keys, c.encrypts(typ), header.Bytes(), plain.Bytes())
	if err == nil {
		_, err = c.conn.Write(chunk)
	}
	return err
}

func (c *Channel) encrypts(typ string) bool {
	return c.config.SecurityMode == ua.MessageSecurityModeSignAndEncrypt || c.secure() && typ == openType
}

// paddingField gives the bytes that state the padding's length, for what is encrypted to a key of that size.
func paddingField(keySize int) int {
	if keySize > 256 {
		return 2
	}
	return 1
}

// seal signs a chunk, which with the policy None adds nothing, and may encrypt it.
func seal(keys *uapolicy.EncryptionAlgorithm, encrypt bool, header, plain []byte) ([]byte, error) {
	size := len(plain) + keys.SignatureLength()
	if encrypt {
		block, field := keys.PlaintextBlockSize(), paddingField(keys.RemoteSignatureLength())
		padding := (block - (size+field)%block) % block
		if plain = append(plain, bytes.Repeat([]byte{byte(padding)}, 1+padding)...); field == 2 {
			plain = append(plain, byte(padding>>8))
		}
		size = (size + field + padding) / block * keys.BlockSize()
	}
	binary.LittleEndian.PutUint32(header[4:], uint32(len(header)+size))
	signature, err := keys.Signature(slices.Concat(header, plain))
	if plain = append(plain, signature...); encrypt && err == nil {
		plain, err = keys.Encrypt(plain)
	}
	return append(header, plain...), err
}

// unseal undoes seal.
func unseal(keys *uapolicy.EncryptionAlgorithm, encrypted bool, header, plain []byte) (_ []byte, err error) {
	if encrypted {
		plain, err = keys.Decrypt(plain)
	}
	end, field := len(plain)-keys.RemoteSignatureLength(), paddingField(keys.SignatureLength())
	if err != nil || end < field || keys.VerifySignature(slices.Concat(header, plain[:end]), plain[end:]) != nil {
		return nil, ua.StatusBadSecurityChecksFailed
	}
	if encrypted {
		padding := int(plain[end-field])
		if field == 2 {
			padding |= int(plain[end-1]) << 8
		}
		if end -= field + padding; end < 0 {
			return nil, ua.StatusBadSecurityChecksFailed
		}
	}
	return plain[:end], nil
}

// receive gives the fault that ends the channel.
func (c *Channel) receive() error {
	for {
		chunk, err := c.conn.Receive()
		if refusal, ok := errors.AsType[*uacp.Error](err); ok {
			return ua.StatusCode(refusal.ErrorCode)
		} else if err == nil {
			err = c.take(chunk)
		}
		if err != nil {
			return err
		}
	}
}

func (c *Channel) take(chunk []byte) error {
	var header uasc.Header
	b, keys := ua.NewBuffer(chunk), c.asymmetric
	switch b.ReadStruct(&header); header.MessageType {
	case openType: // the certificate that counts is the one that was trusted, not the one in here
		b.ReadStruct(new(uasc.AsymmetricSecurityHeader))
	case messageType:
		keys = c.keysOf(b.ReadUint32())
	default:
		return io.EOF
	}
	if b.Error() != nil || keys == nil {
		return ua.StatusBadSecureChannelTokenUnknown
	}
	plain, err := unseal(keys, c.encrypts(header.MessageType), chunk[:b.Pos()], b.Bytes())
	if err != nil {
		return err
	}
	b = ua.NewBuffer(plain)
	sequence, id := b.ReadUint32(), b.ReadUint32()
	c.mu.Lock()
	e := c.pending[id]
	c.mu.Unlock()
	switch {
	case b.Error() != nil:
		return ua.StatusBadDecodingError
	case e == nil: // its caller has given up
		return nil
	case e.body != nil && sequence <= e.sequence && e.sequence < lastSequence:
		return ua.StatusBadSequenceNumberInvalid
	case header.ChunkType == uasc.ChunkTypeError:
		e.err = ua.StatusCode(b.ReadUint32())
	case len(e.body)+b.Len() > int(c.conn.MaxMessageSize()):
		e.err = fmt.Errorf("it has more than %d bytes", c.conn.MaxMessageSize())
	default:
		if e.body, e.sequence = append(e.body, b.Bytes()...), sequence; header.ChunkType == uasc.ChunkTypeIntermediate {
			return nil
		} else if header.MessageType == openType {
			e.err = c.adopt(e.body)
		}
	}
	c.forget(id)
	close(e.done)
	return nil
}

func (c *Channel) keysOf(id uint32) *uapolicy.EncryptionAlgorithm {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch id {
	case c.current.id:
		return c.current.keys
	case c.previous.id:
		return c.previous.keys
	}
	return nil
}
