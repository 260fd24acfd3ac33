// Package opcuatest is an OPC UA server whose caller decides each notification,
// for what no real server does on demand, and for loads that none reaches. It has no security.
package opcuatest

import (
	"context"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
	"github.com/gopcua/opcua/uacp"
	"github.com/gopcua/opcua/uasc"
)

// Root is the id of the folder that holds the variables.
const Root = "ns=1;i=1"

// perBrowse keeps an answer within one chunk, which is all that the library's channel can send.
const perBrowse = 200

// Server is safe for concurrent use. It sends all notifications as those of subscription 1.
type Server struct {
	// Variables are the browse names, which are also the string ids.
	Variables []string
	// PerSubscription is the limit that it states, or 0.
	PerSubscription uint32
	// Intercept, unless nil, sees each request first, and may fail it with a status.
	Intercept func(ua.Request) ua.StatusCode

	// Start sets Endpoint. Messages takes one for each publish request.
	Endpoint string
	Messages chan *ua.NotificationMessage

	mu      sync.Mutex
	handles map[string]uint32
	made    uint32 // subscriptions
}

// Start listens on loopback until stop is called.
func (s *Server) Start() (stop func(), err error) {
	ctx, cancel := context.WithCancel(context.Background())
	listener, err := uacp.Listen(ctx, "opc.tcp://127.0.0.1:0", nil)
	if err != nil {
		cancel()
		return nil, err
	}
	s.Endpoint, s.Messages, s.handles = "opc.tcp://"+listener.Addr().String(), make(chan *ua.NotificationMessage), map[string]uint32{}
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(ctx); err == nil {
				running.Go(func() { s.serve(ctx, conn) })
			}
		}
	})
	return func() {
		cancel()
		_ = listener.Close() // which ends Accept
		running.Wait()
	}, nil
}

// Handle gives what the client knows a variable by, if it has subscribed to it.
func (s *Server) Handle(variable string) (handle uint32, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	handle, ok = s.handles[variable]
	return handle, ok
}

func (s *Server) serve(ctx context.Context, conn *uacp.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	config := &uasc.Config{SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone}
	channel, err := uasc.NewServerSecureChannel(s.Endpoint, conn, config, make(chan error, 1), 1, 1, 1)
	if err != nil {
		return
	}
	defer channel.Close()
	for {
		message := channel.Receive(ctx)
		if message.Err == io.EOF || ctx.Err() != nil { //nolint:errorlint // the channel gives it bare
			return
		}
		req := message.Request()
		if req == nil {
			continue
		}
		respond := func() {
			header := &ua.ResponseHeader{RequestHandle: req.Header().RequestHandle, ServiceDiagnostics: &ua.DiagnosticInfo{}}
			if s.Intercept != nil {
				header.ServiceResult = s.Intercept(req)
			}
			var answer ua.Response = &ua.ServiceFault{}
			if header.ServiceResult == ua.StatusOK {
				answer = s.answer(ctx, req)
			}
			answer.SetHeader(header)
			_ = channel.SendResponseWithContext(ctx, message.RequestID, answer) // the client has left
		}
		// The library's channel races when it renews during an answer, so only those that may wait run beside it.
		if _, waits := req.(*ua.PublishRequest); waits || s.Intercept != nil {
			go respond()
		} else {
			respond()
		}
	}
}

func (s *Server) answer(ctx context.Context, req ua.Request) ua.Response {
	switch req := req.(type) {
	case *ua.GetEndpointsRequest:
		return &ua.GetEndpointsResponse{Endpoints: []*ua.EndpointDescription{{
			Server: &ua.ApplicationDescription{ApplicationName: &ua.LocalizedText{}}, UserIdentityTokens: []*ua.UserTokenPolicy{{}},
			SecurityPolicyURI: ua.SecurityPolicyURINone, SecurityMode: ua.MessageSecurityModeNone,
		}}}
	case *ua.CreateSessionRequest:
		token := ua.NewNumericNodeID(1, 2)
		return &ua.CreateSessionResponse{
			SessionID: token, AuthenticationToken: token, RevisedSessionTimeout: req.RequestedSessionTimeout, ServerSignature: &ua.SignatureData{},
		}
	case *ua.ActivateSessionRequest:
		return &ua.ActivateSessionResponse{}
	case *ua.ReadRequest:
		return s.read(req)
	case *ua.BrowseRequest:
		answer := &ua.BrowseResponse{}
		for _, node := range req.NodesToBrowse {
			result := &ua.BrowseResult{}
			if node.NodeID.String() == Root {
				result = s.list(0)
			}
			answer.Results = append(answer.Results, result)
		}
		return answer
	case *ua.BrowseNextRequest:
		from, _ := strconv.Atoi(string(req.ContinuationPoints[0])) // list wrote it
		return &ua.BrowseNextResponse{Results: []*ua.BrowseResult{s.list(from)}}
	case *ua.CreateSubscriptionRequest:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.made++
		return &ua.CreateSubscriptionResponse{
			SubscriptionID: s.made, RevisedPublishingInterval: req.RequestedPublishingInterval, RevisedMaxKeepAliveCount: req.RequestedMaxKeepAliveCount,
		}
	case *ua.CreateMonitoredItemsRequest:
		return s.monitor(req)
	case *ua.PublishRequest:
		answer := &ua.PublishResponse{SubscriptionID: 1, NotificationMessage: &ua.NotificationMessage{}}
		select {
		case answer.NotificationMessage = <-s.Messages:
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond): // a keep-alive
		}
		return answer
	}
	return &ua.CloseSessionResponse{}
}

func (s *Server) read(req *ua.ReadRequest) *ua.ReadResponse {
	answer := &ua.ReadResponse{}
	for _, node := range req.NodesToRead {
		v := &ua.DataValue{}
		switch node.NodeID.IntID() {
		case id.Server_NamespaceArray:
			v.Value = ua.MustVariant([]string{"http://opcfoundation.org/UA/", "urn:opcuatest"})
		case id.Server_ServerCapabilities_MaxMonitoredItemsPerSubscription:
			v.Value = ua.MustVariant(s.PerSubscription)
		}
		v.UpdateMask()
		answer.Results = append(answer.Results, v)
	}
	return answer
}

func (s *Server) list(from int) *ua.BrowseResult {
	result, to := &ua.BrowseResult{}, min(from+perBrowse, len(s.Variables))
	for _, name := range s.Variables[from:to] {
		result.References = append(result.References, &ua.ReferenceDescription{
			ReferenceTypeID: ua.NewNumericNodeID(0, id.Organizes), IsForward: true, NodeID: ua.NewStringExpandedNodeID(1, name), NodeClass: ua.NodeClassVariable,
			BrowseName: &ua.QualifiedName{Name: name}, DisplayName: &ua.LocalizedText{}, TypeDefinition: ua.NewTwoByteExpandedNodeID(0),
		})
	}
	if to < len(s.Variables) {
		result.ContinuationPoint = []byte(strconv.Itoa(to))
	}
	return result
}

func (s *Server) monitor(req *ua.CreateMonitoredItemsRequest) *ua.CreateMonitoredItemsResponse {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := &ua.CreateMonitoredItemsResponse{}
	for _, item := range req.ItemsToCreate {
		s.handles[item.ItemToMonitor.NodeID.StringID()] = item.RequestedParameters.ClientHandle
		answer.Results = append(answer.Results, &ua.MonitoredItemCreateResult{RevisedQueueSize: item.RequestedParameters.QueueSize})
	}
	return answer
}
