package opcua

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uapolicy"
	"github.com/gopcua/opcua/uasc"

	"penstock/pkg/input/opcua/channel"
)

const (
	maxMessageSize  = 16 << 20
	channelLifetime = time.Hour
	// closePatience is for the goodbye that frees the session on the server.
	closePatience = time.Second
)

// session is a secure channel, with a session on it once it has a token. It is safe for concurrent use.
type session struct {
	conn    *uacp.Conn
	channel *channel.Channel
	timeout time.Duration
	token   *ua.NodeID
	// lifetime is how long the server keeps the session without a request.
	lifetime   time.Duration
	namespaces []string
	limits     limits
}

// dial opens a secure channel.
func (s *source) dial(ctx context.Context, config *uasc.Config) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, s.spec.Timeout)
	defer cancel()
	address, err := url.Parse(s.spec.Endpoint)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "4840")))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the server: %w", err)
	}
	keep := context.AfterFunc(ctx, func() { _ = socket.Close() }) // on any failure, and to end a handshake that hangs
	limits := uacp.Acknowledge{ReceiveBufSize: uacp.DefaultReceiveBufSize, SendBufSize: uacp.DefaultSendBufSize, MaxMessageSize: maxMessageSize}
	greeted, err := uacp.NewConn(socket.(*net.TCPConn), new(limits))
	if err == nil {
		err = greeted.Handshake(ctx, s.spec.Endpoint)
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not answer as an OPC UA server: %w", address.Host, cmp.Or(ctx.Err(), err))
	}
	// The library would take the server's limits on what it receives for ours.
	const leastChunk = 8192
	limits.SendBufSize = min(limits.SendBufSize, max(greeted.ReceiveBufSize(), leastChunk))
	ss := &session{timeout: s.spec.Timeout}
	config.Lifetime, config.RequestTimeout = uint32(channelLifetime.Milliseconds()), s.spec.Timeout
	if ss.conn, err = uacp.NewConn(greeted.TCPConn, &limits); err == nil {
		ss.channel, err = channel.Open(ctx, ss.conn, config)
	}
	if err != nil {
		return nil, fmt.Errorf("opening a channel: %w", explain(cmp.Or(ctx.Err(), err)))
	}
	keep()
	return ss, nil
}

var errGarbled = errors.New("an answer cannot be decoded")

// statusError is a status code, told by its name.
type statusError struct{ ua.StatusCode }

func (e statusError) Error() string { return statusName(e.StatusCode) }
func (e statusError) Unwrap() error { return e.StatusCode }

func statusName(code ua.StatusCode) string {
	const infoBits = 0xffff
	if known, ok := ua.StatusCodes[code&^infoBits]; ok {
		return strings.NewReplacer("Status", "", "ID", "Id", "URI", "Uri", "URL", "Url", "TCP", "Tcp").Replace(known.Name) // as the specification spells it
	}
	return fmt.Sprintf("status 0x%08X", uint32(code))
}

func isBad(code ua.StatusCode) bool { return code&ua.StatusBad != 0 }

func isOneOf(err error, codes ...ua.StatusCode) bool {
	var code ua.StatusCode
	return errors.As(err, &code) && slices.Contains(codes, code)
}

func explain(err error) error {
	var code ua.StatusCode
	switch {
	case errors.Is(err, channel.ErrClosed) && errors.As(err, &code): // which is no verdict on the request
		return fmt.Errorf("%w (%s)", channel.ErrClosed, statusName(code))
	case errors.Is(err, channel.ErrClosed):
		return err
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, ua.StatusBadTimeout):
		return fmt.Errorf("the server did not answer in time (%w)", statusError{ua.StatusBadTimeout})
	case errors.As(err, &code) && code != ua.StatusBadEncodingLimitsExceeded:
		return statusError{code}
	case err == nil, errors.Is(err, context.Canceled):
		return err
	}
	return fmt.Errorf("%w: %w", errGarbled, err)
}

// call sends a request and waits for its answer, for extra more than the timeout.
func call[Answer ua.Response](ctx context.Context, s *session, req ua.Request, extra time.Duration) (Answer, error) {
	given, err := s.channel.Call(ctx, req, s.token, s.timeout+extra)
	answer, ok := given.(Answer)
	if err == nil && !ok {
		err = fmt.Errorf("the server answered with a %T", given)
	}
	return answer, explain(err)
}

func (s *session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	// A failure leaves the session to time out, and the socket is closed in any case.
	context.AfterFunc(ctx, func() { _ = s.conn.Close() })
	if s.token != nil {
		_, _ = call[*ua.CloseSessionResponse](ctx, s, &ua.CloseSessionRequest{DeleteSubscriptions: true}, 0)
	}
	s.channel.Close()
}

func unsecured() *uasc.Config {
	return &uasc.Config{SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone}
}

// discover asks for the server's endpoints. Their addresses are not used: a server seldom knows the one that it is reached by.
func (s *source) discover(ctx context.Context) ([]*ua.EndpointDescription, error) {
	ss, err := s.dial(ctx, unsecured())
	if err != nil {
		return nil, err
	}
	defer ss.close()
	answer, err := call[*ua.GetEndpointsResponse](ctx, ss, &ua.GetEndpointsRequest{EndpointURL: s.spec.Endpoint}, 0)
	if err != nil {
		return nil, fmt.Errorf("asking for the server's endpoints: %w", err)
	}
	return answer.Endpoints, nil
}

func (s *source) connect(ctx context.Context) (*session, error) {
	offered, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	door, err := s.choose(offered)
	if err != nil {
		return nil, err
	}
	return s.login(ctx, door)
}

func (s *source) login(ctx context.Context, d door) (ss *session, err error) {
	config, server, application := unsecured(), &x509.Certificate{}, "urn:penstock"
	if d.needsTrust() {
		if server, err = s.checkServer(d.EndpointDescription); err != nil {
			return nil, err
		}
	}
	if d.secure() {
		self, err := s.identity()
		if err != nil {
			return nil, err
		}
		application, config = self.cert.URIs[0].String(), &uasc.Config{
			SecurityPolicyURI: d.SecurityPolicyURI, SecurityMode: d.SecurityMode, Certificate: slices.Clip(self.cert.Raw), LocalKey: self.key,
			RemoteCertificate: server.Raw, Thumbprint: uapolicy.Thumbprint(server.Raw),
		}
	}
	own := config.Certificate
	if ss, err = s.dial(ctx, config); err == nil {
		if err = s.openSession(ctx, ss, d, application, own, slices.Clip(server.Raw)); err != nil {
			ss.close()
		}
	}
	if d.secure() && (errors.Is(err, channel.ErrClosed) && ss == nil || isOneOf(err, ua.StatusBadSecurityChecksFailed, ua.StatusBadCertificateUntrusted, ua.StatusBadCertificateInvalid)) {
		err = fmt.Errorf("%w: the server may not trust this input's certificate, which `ctl certificate %s` exports", err, shellWord(s.object.Path))
	}
	return ss, err
}

// openSession goes by the certificate that was checked, never by the one in the server's answer.
func (s *source) openSession(ctx context.Context, ss *session, d door, application string, own, server []byte) error {
	nonce := make([]byte, 32)
	_, _ = rand.Read(nonce) // it never fails
	created, err := call[*ua.CreateSessionResponse](ctx, ss, &ua.CreateSessionRequest{
		ClientDescription: &ua.ApplicationDescription{
			ApplicationURI: application, ProductURI: "urn:penstock", ApplicationName: ua.NewLocalizedText("Penstock"), ApplicationType: ua.ApplicationTypeClient,
		},
		EndpointURL: s.spec.Endpoint, SessionName: s.object.Path, ClientNonce: nonce, ClientCertificate: own,
		RequestedSessionTimeout: milliseconds(max(time.Minute, 2*s.spec.Timeout)), MaxResponseMessageSize: maxMessageSize,
	}, 0)
	if err != nil {
		return fmt.Errorf("creating a session: %w", err)
	}
	ss.token, ss.lifetime = created.AuthenticationToken, duration(created.RevisedSessionTimeout)
	if d.secure() && (!bytes.HasPrefix(created.ServerCertificate, server) || ss.channel.VerifySessionSignature(server, nonce, created.ServerSignature.Signature) != nil) {
		return errors.New("the server did not prove that the trusted certificate is its own")
	}
	req := &ua.ActivateSessionRequest{
		ClientSignature: &ua.SignatureData{}, UserTokenSignature: &ua.SignatureData{},
		UserIdentityToken: ua.NewExtensionObject(&ua.AnonymousIdentityToken{PolicyID: d.token.PolicyID}),
	}
	req.ClientSignature.Signature, req.ClientSignature.Algorithm, err = ss.channel.NewSessionSignature(server, created.ServerNonce)
	if err == nil && s.spec.Username != "" {
		user := &ua.UserNameIdentityToken{PolicyID: d.token.PolicyID, UserName: s.spec.Username}
		user.Password, user.EncryptionAlgorithm, err = ss.channel.EncryptUserPassword(d.tokenPolicy(), s.spec.Password, server, created.ServerNonce)
		req.UserIdentityToken = ua.NewExtensionObject(user)
	}
	if err == nil {
		_, err = call[*ua.ActivateSessionResponse](ctx, ss, req, 0)
	}
	if isOneOf(err, ua.StatusBadUserAccessDenied, ua.StatusBadIdentityTokenRejected, ua.StatusBadIdentityTokenInvalid) {
		return fmt.Errorf("the server refused the login (%w): check username and password", err)
	} else if err != nil {
		return fmt.Errorf("logging in: %w", err)
	}
	return ss.learn(ctx)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func duration(milliseconds float64) time.Duration {
	const day = 24 * 3600 * 1000
	return time.Duration(min(max(milliseconds, 0), day) * float64(time.Millisecond))
}
