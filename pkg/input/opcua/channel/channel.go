// Package channel is a client's secure channel (OPC UA part 6, 6.7) over gopcua's transport, ciphers and codec.
// That library's own channel trusts the lengths that a server sends, on a goroutine where no caller can contain the crash.
package channel

import (
	"context"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"
)

// ErrClosed is wrapped in the error of each call once the channel has ended.
var ErrClosed = errors.New("the connection was closed")

// Proofs are the signatures and secrets that open a session.
type Proofs interface {
	NewSessionSignature(cert, nonce []byte) (signature []byte, algorithm string, err error)
	VerifySessionSignature(cert, nonce, signature []byte) error
	EncryptUserPassword(policy, password string, cert, nonce []byte) (secret []byte, algorithm string, err error)
}

// Channel is safe for concurrent use.
type Channel struct {
	Proofs
	conn       *uacp.Conn
	config     *uasc.Config
	asymmetric *uapolicy.EncryptionAlgorithm
	// alive ends with the channel's fault.
	alive   context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup

	renewing sync.Mutex
	// sending keeps the chunks in the order of their numbers.
	sending  sync.Mutex
	sequence uint32

	mu       sync.Mutex
	requests uint32
	pending  map[uint32]*exchange
	nonce    []byte // of the latest request for a token
	// A server goes on with the previous token until it has seen the current one.
	current, previous token
}

type token struct {
	channel, id uint32
	lifetime    time.Duration
	keys        *uapolicy.EncryptionAlgorithm
}

// exchange is a request that awaits its answer. Only the receiver touches it until done is closed.
type exchange struct {
	body     []byte
	sequence uint32
	err      error
	done     chan struct{}
}

// Open makes a channel on a connection that has had its handshake. It owns the connection, also if it fails.
func Open(ctx context.Context, conn *uacp.Conn, config *uasc.Config) (_ *Channel, err error) {
	c := &Channel{conn: conn, config: config, pending: map[uint32]*exchange{}}
	c.alive, c.end = context.WithCancelCause(context.WithoutCancel(ctx))
	if err = c.prepare(); err == nil {
		c.running.Go(func() { c.fail(c.receive()) })
		err = c.Renew(ctx)
	}
	if err != nil {
		c.fail(err)
		c.running.Wait()
		return nil, err
	}
	c.running.Go(func() { c.fail(c.keepRenewing()) })
	return c, nil
}

func (c *Channel) prepare() (err error) {
	var key *rsa.PublicKey
	if c.secure() {
		cert, err := x509.ParseCertificate(c.config.RemoteCertificate)
		if err != nil {
			return err
		}
		if key, _ = cert.PublicKey.(*rsa.PublicKey); key == nil {
			return ua.StatusBadCertificateInvalid
		}
	}
	if c.asymmetric, err = uapolicy.Asymmetric(c.config.SecurityPolicyURI, c.config.LocalKey, key); err == nil {
		c.Proofs, err = uasc.NewSecureChannel("", c.conn, c.config, make(chan error)) // which is never opened
	}
	return err
}

func (c *Channel) secure() bool { return c.config.SecurityMode != ua.MessageSecurityModeNone }

func (c *Channel) fail(cause error) {
	if errors.Is(cause, io.EOF) || errors.Is(cause, net.ErrClosed) {
		c.end(ErrClosed)
	} else {
		c.end(fmt.Errorf("%w: %w", ErrClosed, cause))
	}
	_ = c.conn.Close() // fails only the second time
}

// Close says goodbye, which closing the connection interrupts.
func (c *Channel) Close() {
	_ = c.send(closeType, c.enlist(nil), &ua.CloseSecureChannelRequest{}, nil, c.config.RequestTimeout) // the server also notices without it
	c.fail(io.EOF)
	c.running.Wait()
}

// Renew gets a new token, as the channel does by itself when one is due.
func (c *Channel) Renew(ctx context.Context) error {
	c.renewing.Lock()
	defer c.renewing.Unlock()
	nonce, err := c.asymmetric.MakeNonce()
	if err != nil {
		return err
	}
	req := &ua.OpenSecureChannelRequest{SecurityMode: c.config.SecurityMode, ClientNonce: nonce, RequestedLifetime: c.config.Lifetime}
	c.mu.Lock()
	if c.nonce = nonce; c.current.keys != nil {
		req.RequestType = ua.SecurityTokenRequestTypeRenew
	}
	c.mu.Unlock()
	_, err = c.exchange(ctx, openType, req, nil, c.config.RequestTimeout)
	return err
}

func (c *Channel) keepRenewing() error {
	for {
		select {
		case <-c.alive.Done():
			return io.EOF
		case <-time.After(max(c.token().lifetime*3/4, time.Second)):
		}
		if err := c.Renew(c.alive); err != nil {
			return err
		}
	}
}

func (c *Channel) token() token {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// adopt runs on the receiver, since the next chunk may need the new keys.
func (c *Channel) adopt(body []byte) error {
	answer, err := decode(body)
	if err != nil {
		return err
	}
	opened, ok := answer.(*ua.OpenSecureChannelResponse)
	if !ok {
		return fmt.Errorf("the server answered with a %T", answer)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	keys, err := uapolicy.Symmetric(c.config.SecurityPolicyURI, c.nonce, opened.ServerNonce)
	if given := opened.SecurityToken; err == nil {
		lifetime := time.Duration(min(given.RevisedLifetime, c.config.Lifetime)) * time.Millisecond
		c.previous, c.current = c.current, token{given.ChannelID, given.TokenID, lifetime, keys}
	}
	return err
}

// Call sends a request of the session with that token, or of none, and waits for the answer. A bad result is an error, of type ua.StatusCode.
// The answer to a read is a *Values, and that to a publish a *Message.
func (c *Channel) Call(ctx context.Context, req ua.Request, session *ua.NodeID, timeout time.Duration) (ua.Response, error) {
	body, err := c.exchange(ctx, messageType, req, session, timeout)
	if err != nil {
		return nil, err
	}
	return decode(body)
}

func (c *Channel) exchange(ctx context.Context, typ string, req ua.Request, session *ua.NodeID, timeout time.Duration) ([]byte, error) {
	e := &exchange{done: make(chan struct{})}
	id := c.enlist(e)
	defer c.forget(id)
	if err := c.send(typ, id, req, session, timeout); err != nil {
		return nil, err
	}
	const leniency = 250 * time.Millisecond // for the server's own word that the time is up
	select {
	case <-e.done:
		return e.body, e.err
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(timeout + leniency):
		return nil, ua.StatusBadTimeout
	case <-c.alive.Done():
	}
	select {
	case <-e.done: // a server may hang up right after its answer
		return e.body, e.err
	default:
		return nil, context.Cause(c.alive)
	}
}

// enlist gives a request its id. One that has no answer has no exchange.
func (c *Channel) enlist(e *exchange) uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests = max(c.requests+1, 1)
	c.pending[c.requests] = e
	return c.requests
}

func (c *Channel) forget(id uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, id)
}
