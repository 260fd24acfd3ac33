package node_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"penstock/pkg/client"
	"penstock/pkg/datafolder"
	"penstock/pkg/identity"
	"penstock/pkg/node"
	nodev1 "penstock/proto/penstock/node/v1"
	api "penstock/proto/penstock/v1"
)

const (
	neighbour = plant + "/Neighbour"
	oneDay    = 24 * time.Hour
)

// clockedSite is a site whose nodes share a clock that the test can set ahead.
type clockedSite struct {
	*site
	ahead   atomic.Int64
	running map[string]*node.Node
}

func newClockedSite(t *testing.T) *clockedSite {
	s := &clockedSite{site: newSite(t, logEach), running: map[string]*node.Node{}}
	for _, path := range []string{master, plant, line} {
		s.nodes[path].Now = func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) }
		s.restart(path)
	}
	s.awaitState(line, "good")
	return s
}

// restart keeps the node in running.
func (s *clockedSite) restart(path string, beforeRun ...func(*node.Node)) {
	s.stop(path)
	p, stopped := s.nodes[path], make(chan error)
	n, err := node.New(s.t.Context(), p.Options)
	s.check(err)
	for _, prepare := range beforeRun {
		prepare(n)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() { stopped <- n.Run(ctx) }()
	s.running[path], p.stop = n, func() error {
		cancel()
		p.stop = nil
		return <-stopped
	}
}

// office opens a port for the server that nodes otherwise reach only through their links.
func (s *clockedSite) office() (address string, server *grpc.Server) {
	await(s.site, "there being an office", true, func() bool { _, server = s.running[master].Servers(); return server != nil })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	go func() { _ = server.Serve(listener) }() // until the node stops
	return listener.Addr().String(), server
}

func (s *site) addUser(name string, flags ...string) (token string) {
	s.t.Helper()
	return strings.Fields(s.ctl(append([]string{"user", "add", name}, flags...)...))[0]
}

func (s *site) selfOf(path string) (self datafolder.Self) {
	content, err := os.ReadFile(filepath.Join(s.nodes[path].Data, "node.json"))
	s.check(errors.Join(err, json.Unmarshal(content, &self)))
	return self
}

func (s *site) idOf(path string) uint64 {
	var object struct{ ID uint64 }
	s.check(json.Unmarshal([]byte(s.ctl("get", path, "-o", "json")), &object))
	return object.ID
}

// dialAs shows the certificate of a component, or none for "".
func (s *site) dialAs(component, address string) *grpc.ClientConn {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: client.ServerName}
	config.RootCAs.AppendCertsFromPEM([]byte(s.context.CA))
	if component != "" {
		self := s.selfOf(component)
		pair, err := tls.X509KeyPair([]byte(self.Certificate), []byte(self.Key))
		s.check(err)
		config.Certificates = []tls.Certificate{pair}
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	s.check(err)
	s.t.Cleanup(func() { s.check(conn.Close()) })
	return conn
}

// callOnce makes a call of any shape, as far as its first answer.
func callOnce(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(request), stream.CloseSend() // receiving gives the cause
	if err := stream.RecvMsg(&emptypb.Empty{}); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func TestEveryCallAdmitsOnlyThoseWithTheRight(t *testing.T) {
	s, store := newClockedSite(t), line+"/Store"
	s.ctl("create", "Connector", neighbour)
	s.join(neighbour)
	s.addBuffer(store, logEach)
	s.ctl("create", "Publisher", line+"/Out", "enable_tag="+line+"/flow")
	s.push(line, 1, 1)
	tokens := map[string]string{
		"wrong": "wrong", "root": s.context.Token,
		"expired": s.addUser("expired", "--role=admin", "--expires=1d"), "revoked": s.addUser("revoked", "--role=admin"),
	}
	for _, role := range []string{"admin", "viewer", "pusher"} {
		tokens[role] = s.addUser(role+"-in", "--role", role, "--under", line)
		tokens["outside-"+role] = s.addUser(role+"-out", "--role", role, "--under", neighbour)
	}
	s.addUser("managed", "--role=viewer", "--under", line)
	s.ctl("user", "revoke", "revoked")
	s.ahead.Store(int64(2 * oneDay))

	// Each request is about something of the connector, whose own certificate is "own". "owner" is the same, at the connector alone.
	const (
		open    = "anyone"
		editors = "root admin"
		viewers = "root admin viewer"
		nodes   = "own neighbour"
	)
	none, storeID, publisherID := &emptypb.Empty{}, s.idOf(store), s.idOf(line+"/Out")
	push, attachment := &api.PushRequest{Points: []*api.Point{row(line+"/flow", 1)}}, &api.AttachmentRequest{Path: line, Name: "a"}
	rows := map[string]struct {
		request proto.Message
		allowed string
	}{
		"Health/Check":                          {none, open},
		"Health/List":                           {none, open},
		"Health/Watch":                          {none, open},
		"ServerReflection/ServerReflectionInfo": {none, open},

		"PointService/Push":         {push, "root admin pusher owner"},
		"PointService/PushStream":   {push, "root admin pusher owner"},
		"PointService/Read":         {&api.ReadRequest{Path: line + "/flow"}, viewers + " owner"},
		"PointService/Tail":         {&api.TailRequest{Path: line}, viewers},
		"SessionService/EndSession": {&api.EndSessionRequest{Session: "old", Names: []string{line + "/flow"}}, "root admin pusher owner"},
		"StatusService/Status":      {&api.StatusRequest{Path: line}, viewers + " own"},
		"StatusService/Locate":      {&api.LocateRequest{Names: []string{line + "/flow"}}, "root admin pusher"},
		"StatusService/WatchNodes":  {none, "root admin viewer pusher outside-admin outside-viewer outside-pusher"},
		"StatusService/Logs":        {&api.LogsRequest{Path: store}, viewers},
		"StatusService/ListAside":   {&api.ListAsideRequest{Path: store}, viewers},
		"StatusService/ReplayAside": {&api.ReplayAsideRequest{Path: store}, editors},
		"StatusService/PurgeAside":  {&api.PurgeAsideRequest{Path: store}, editors},
		"StatusService/SkipPoint":   {&api.SkipPointRequest{Path: store}, editors},
		"CheckService/Check":        {&api.CheckRequest{Path: store}, editors},
		"PublisherService/Preview":  {&api.PreviewRequest{Path: line + "/Out", Item: line + "/flow"}, viewers},
		"TopicService/ListTopics":   {&api.ListTopicsRequest{Broker: store}, viewers},
		"TopicService/ReadTopic":    {&api.ReadTopicRequest{Broker: store}, viewers},
		"TopicService/PurgeTopic":   {&api.PurgeTopicRequest{Broker: store}, editors},
		"PublishService/Publish":    {&nodev1.PublishRequest{Broker: store}, ""}, // only the hosts of a broker's stores
		"PublisherService/Schema":   {&api.SchemaRequest{Path: line + "/Out"}, viewers},

		"OpcUaService/Browse":            {&api.BrowseRequest{Path: store}, editors},
		"OpcUaService/ClientCertificate": {&api.ClientCertificateRequest{Path: store}, editors},

		"ConsoleService/Introduce": {none, viewers + " outside-admin outside-viewer"},
		"ConsoleService/Explore":   {&api.ExploreRequest{Path: line}, viewers},
		"ConsoleService/TryScript": {&api.TryScriptRequest{Path: store}, editors},

		"HistoryService/Raw":       {&api.RawRequest{Span: &api.Span{Path: line + "/flow"}}, viewers + " own"},
		"HistoryService/Aggregate": {&api.AggregateRequest{Span: &api.Span{Path: line + "/flow"}}, viewers + " own"},
		"CatalogService/Locate":    {&nodev1.LocateRequest{Path: line + "/flow"}, viewers + " own"},
		"MirrorService/Promise":    {none, ""},
		"MirrorService/Stock":      {none, ""},
		"MirrorService/ReadPiece":  {none, ""},
		"MirrorService/WritePiece": {none, ""},
		"MirrorService/Adopt":      {none, ""},

		"ModelService/List":            {&api.ListRequest{Path: line}, viewers},
		"ModelService/ListChanges":     {&api.LogRequest{Path: line}, viewers},
		"ModelService/Change":          {&api.ChangeRequest{Edits: []*api.Edit{{Operation: api.Operation_OPERATION_SET, Path: line}}}, editors},
		"ModelService/CreateJoinToken": {&api.CreateJoinTokenRequest{Path: line}, "root"},
		"ModelService/AddUser":         {&api.AddUserRequest{Name: "managed", Role: "viewer", Under: line}, editors},
		"ModelService/ListUsers":       {none, editors + " outside-admin"},
		"ModelService/RenewUser":       {&api.RenewUserRequest{Name: "managed"}, editors},
		"ModelService/RevokeUser":      {&api.RevokeUserRequest{Name: "managed"}, editors},
		"AttachmentService/Put":        {attachment, editors},
		"AttachmentService/Delete":     {attachment, editors},
		"AttachmentService/Get":        {attachment, viewers},
		"AttachmentService/List":       {attachment, viewers},
		"ClusterService/Backup":        {none, "root"},
		"ClusterService/HandOver":      {none, "root"},
		"ClusterService/RemoveNode":    {none, "root"},

		"JoinService/Join":           {&nodev1.JoinRequest{Component: s.idOf(line)}, ""}, // only a join token counts
		"LinkService/Link":           {none, ""},                                         // neither is a child of these servers
		"MasterService/Announce":     {&nodev1.AnnounceRequest{Address: s.nodes[line].Listen}, nodes},
		"MasterService/WatchModel":   {none, nodes},
		"MasterService/Register":     {&nodev1.RegisterRequest{Items: []*nodev1.NewItem{{Id: s.idOf(line) + 1<<16, Path: "flow"}}}, "own"},
		"MasterService/SetCustom":    {&nodev1.SetCustomRequest{Path: line, Patch: `{"custom": {"string": "a"}}`}, "own"},
		"MasterService/RecoverAdmin": {none, ""},

		"ContentService/Keep":         {none, ""},
		"ContentService/Fetch":        {none, ""},
		"ContentService/CountMissing": {none, ""},

		"PeerService/AwaitModel": {none, nodes},
		"PeerService/Identify":   {none, nodes},
		"PeerService/Inspect":    {none, nodes},
		"PeerService/Lookup":     {none, nodes},
		"PeerService/ListShelf":  {&nodev1.ListShelfRequest{Store: storeID}, "own"},
		"PeerService/ClearShelf": {&nodev1.ClearShelfRequest{Store: storeID}, "own"},
		"SourceService/Pending":  {&nodev1.PendingRequest{Store: publisherID}, "own"},
		"SourceService/Release":  {&nodev1.ReleaseRequest{Store: publisherID}, "own"},
		"SourceService/Current":  {&nodev1.CurrentRequest{Items: &nodev1.CurrentRequest_Store{Store: publisherID}}, "own"},
		"SourceService/Watch":    {&nodev1.WatchRequest{Store: publisherID, Path: line + "/flow"}, "own"},
	}

	officeAddress, office := s.office()
	masterPort, _ := s.running[master].Servers()
	linePort, _ := s.running[line].Servers()
	for address, server := range map[string]*grpc.Server{s.nodes[master].Listen: masterPort, officeAddress: office, s.nodes[line].Listen: linePort} {
		plain := s.dialAs("", address)
		callers := map[string]*grpc.ClientConn{"nobody": plain, "own": s.dialAs(line, address), "neighbour": s.dialAs(neighbour, address)}
		for name := range tokens {
			callers[name] = plain
		}
		for service, info := range server.GetServiceInfo() {
			for _, method := range info.Methods {
				name := service[strings.LastIndexByte(service, '.')+1:] + "/" + method.Name
				row, listed := rows[name]
				if !listed {
					t.Errorf("%s has no row that says who may call it", name)
					continue
				}
				allowed := strings.Fields(row.allowed)
				for caller, conn := range callers {
					ctx := t.Context()
					if token := tokens[caller]; token != "" {
						ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
					}
					want := codes.PermissionDenied
					switch {
					case row.allowed == open, slices.Contains(allowed, caller), caller == "own" && server == linePort && slices.Contains(allowed, "owner"):
						want = codes.OK
					case name != "JoinService/Join" && slices.Contains([]string{"nobody", "wrong", "expired", "revoked"}, caller):
						want = codes.Unauthenticated
					}
					if err := callOnce(ctx, conn, "/"+service+"/"+method.Name, row.request); verdict(err) != want {
						t.Errorf("%s by %s at %s gave %v, want %s", name, caller, address, err, want)
					}
				}
			}
		}
	}
}

// verdict takes a complaint about the request for what it is: a call that was let in.
func verdict(err error) codes.Code {
	switch code := status.Code(err); {
	case slices.Contains([]codes.Code{codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition}, code):
		return codes.OK
	case code == codes.Unavailable && strings.Contains(err.Error(), "differ on who owns"):
		return codes.PermissionDenied
	default:
		return code
	}
}

func TestAComponentSpeaksOnlyForItself(t *testing.T) {
	s := newClockedSite(t)
	s.ctl("create", "Connector", neighbour)
	s.join(neighbour)
	s.ctl("create", "Item", line+"/flow")
	s.ctl("set", buffer, "sink.mqtt.broker=tcp://127.0.0.1:1", "sink.mqtt.username=u", "sink.mqtt.password=hunter2", "enabled=false")
	office, _ := s.office()
	atOffice, points := s.dialAs(neighbour, office), api.NewPointServiceClient(s.dialAs(neighbour, s.nodes[line].Listen))
	write := func(req *api.PushRequest) error {
		req.Points = []*api.Point{row(line+"/flow", 1)}
		_, err := points.Push(t.Context(), req)
		return err
	}
	found := func() bool {
		lookup, err := nodev1.NewPeerServiceClient(atOffice).Lookup(t.Context(), &nodev1.LookupRequest{Object: &nodev1.LookupRequest_Path{Path: line + "/flow"}})
		s.check(err)
		answer, _ := lookup.Recv()
		return len(answer.GetObjects()) > 0
	}
	s.contains(status.Convert(write(&api.PushRequest{Via: []uint64{s.idOf(buffer)}})).Message(), "runs the buffer")
	expect(s.site, "finding another's item", found(), false)
	watch, err := nodev1.NewMasterServiceClient(atOffice).WatchModel(t.Context(), &nodev1.WatchModelRequest{})
	s.check(err)
	slice, err := watch.Recv()
	s.check(err)
	expect(s.site, "the slice's holding a secret", strings.Contains(slice.String(), "hunter2") || strings.Contains(slice.String(), "PRIVATE KEY"), false)

	// A script lets it write, but not under a user's session.
	s.addBuffer(neighbour+"/Script", logEach)
	s.check(write(&api.PushRequest{Via: []uint64{s.idOf(neighbour + "/Script")}, Session: "admin/s", Batch: 9}))
	_, err = api.NewPointServiceClient(s.client(line).Conn()).Push(t.Context(), &api.PushRequest{Points: []*api.Point{row("flow", 2)}, Session: "s", Batch: 1})
	s.check(err)
	expect(s.site, "the value", s.value(line+"/flow"), "2")
	expect(s.site, "finding an item that its script may", found(), true)

	// A used token and the public key do not fetch a component's slice.
	token, err := identity.ParseJoinToken(s.nodes[line].Join)
	s.check(err)
	key, err := identity.PublicKey(s.selfOf(line).Key)
	s.check(err)
	err = callOnce(t.Context(), atOffice, nodev1.JoinService_Join_FullMethodName, &nodev1.JoinRequest{Component: token.Component, Secret: token.Secret, PublicKey: key})
	s.contains(status.Convert(err).Message(), "not signed")

	s.ctl("rm", "--force", neighbour)
	expect(s.site, "the code for a removed component", status.Code(write(&api.PushRequest{})), codes.Unauthenticated)
}
